package frappe

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"regexp"
	"strings"
	"unicode"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// tokenShape stops short of 64 characters: on a site that stores SHA-256
// hashes, a stored hash would otherwise work as a token.
var tokenShape = regexp.MustCompile(`^[A-Za-z0-9]{20,63}$`)

// findBySecret returns the row whose field holds a token or code, in clear or
// hashed, or nil. stored reads that field from a row.
func findBySecret[R any](ctx context.Context, s *Site, doctype, field, secret string, fields []string, stored func(*R) string) (*R, error) {
	if !tokenShape.MatchString(secret) {
		return nil, nil
	}
	digest := sha256.Sum256([]byte(secret))
	hashed := hex.EncodeToString(digest[:])
	rows, err := list[R](ctx, s, doctype, fields, filter{field, "in", []string{secret, hashed}})
	for i := range rows {
		if got := stored(&rows[i]); sameSecret(got, secret) || sameSecret(got, hashed) {
			return &rows[i], nil
		}
	}
	return nil, err
}

// sameSecret takes a time that reveals neither the content nor the length.
func sameSecret(a, b string) bool {
	digestA, digestB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(digestA[:], digestB[:]) == 1
}

func splitScopes(scopes string) []string {
	return strings.FieldsFunc(scopes, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

type tokenRow struct {
	Token          string `json:"access_token"`
	Client         string `json:"client"`
	User           string `json:"user"`
	Scopes         string `json:"scopes"`
	Status         string `json:"status"`
	Expires        string `json:"expiration_time"`
	Resource       string `json:"custom_mcp_resource"`
	UserEnabled    int    `json:"user_enabled"`
	ClientResource string `json:"client_resource"`
}

var tokenFields = []string{
	"access_token", "client", "user", "scopes", "status", "expiration_time", resourceField,
	"user.enabled as user_enabled", "client." + resourceField + " as client_resource",
}

// lookUpToken reads the token, its user and its client in one call. Frappe's
// introspection endpoint would not do: it calls expired tokens active.
func (v *Verifier) lookUpToken(ctx context.Context, token, client string) (*verify.Identity, *Error) {
	row, err := findBySecret(ctx, v.site, docToken, "access_token", token, tokenFields, func(r *tokenRow) string { return r.Token })
	if err != nil {
		return nil, unavailable(err)
	}
	if row == nil || row.Status != "Active" {
		return nil, &Error{Reason: ReasonInactive}
	}
	who := v.identity(verify.ViaOAuth, User{Name: row.User, Email: row.User}) // Frappe names users after their address.
	who.Client, who.Scopes = row.Client, splitScopes(row.Scopes)
	if row.Expires != "" {
		if who.Expires, err = v.site.instant(ctx, row.Expires); err != nil {
			return nil, unavailable(err)
		}
	}
	switch {
	case v.expired(who):
		return nil, &Error{Reason: ReasonExp}
	case row.Client != client:
		return nil, &Error{Reason: ReasonClient, Got: row.Client, Want: client, Hint: "the MCP client must be given the client id; one that registers itself is never bound"}
	case !isResource(row.ClientResource, v.cfg.Resource):
		return nil, &Error{Reason: ReasonAud, Got: row.ClientResource, Want: v.cfg.Resource, Hint: "the OAuth Client's MCP Resource has changed"}
	case !isResource(row.Resource, v.cfg.Resource):
		return nil, &Error{Reason: ReasonAud, Got: row.Resource, Want: v.cfg.Resource, Hint: "only tokens issued through mcp_frappe_oauth or mcp_identity are bound"}
	case row.UserEnabled != 1 || row.User == "" || isBuiltIn(row.User):
		return nil, &Error{Reason: ReasonSub, Got: row.User, Hint: "the user is disabled, Guest or Administrator"}
	}
	return who, nil
}
