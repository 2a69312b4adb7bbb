package frappe

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"
)

// codeLife is the most that RFC 6749 section 4.1.2 recommends. Frappe's own codes never expire.
const codeLife = 10 * time.Minute

// grant is a row of OAuth Authorization Code or OAuth Bearer Token.
type grant struct {
	Name     string `json:"name"`
	Client   string `json:"client"`
	User     string `json:"user"`
	Created  string `json:"creation"`
	Modified string `json:"modified"`
	Resource string `json:"custom_mcp_resource"`

	Code            string `json:"authorization_code"`
	Validity        string `json:"validity"`
	Expires         string `json:"expiration_time"`
	Challenge       string `json:"code_challenge"`
	ChallengeMethod string `json:"code_challenge_method"`

	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token"`
	Status       string `json:"status"`
}

// grantKind says how to find a grant by one of its secrets.
type grantKind struct {
	doctype, field string
	fields         []string
	stored         func(*grant) string
}

var (
	codes = &grantKind{
		docCode, "authorization_code", []string{"validity", "expiration_time", "code_challenge", "code_challenge_method"},
		func(g *grant) string { return g.Code },
	}
	refreshTokens = &grantKind{docToken, "refresh_token", []string{"status"}, func(g *grant) string { return g.RefreshToken }}
	accessTokens  = &grantKind{docToken, "access_token", nil, func(g *grant) string { return g.AccessToken }}
)

func (k *grantKind) find(ctx context.Context, s *Site, secret string) (*grant, error) {
	fields := slices.Concat([]string{"name", "client", "user", "creation", "modified", resourceField, k.field}, k.fields)
	return findBySecret(ctx, s, k.doctype, k.field, secret, fields, k.stored)
}

// presented returns the grant that a token request presents; kind is nil for other grant types.
func (p params) presented() (kind *grantKind, secret string) {
	switch p.Get("grant_type") {
	case "authorization_code":
		return codes, p.Get("code")
	case "refresh_token":
		return refreshTokens, p.Get("refresh_token")
	}
	return nil, ""
}

var errSpent = refuse(invalidGrant, "the grant is unknown, used, expired or another client's")

// checkGrant returns the resource to which the token for a bound client's grant is to be bound.
func (b *Binder) checkGrant(ctx context.Context, p params, client *oauthClient, kind *grantKind, row *grant) (string, error) {
	if row == nil || row.Client != client.Name || row.Validity != "Valid" && row.Status != "Active" {
		return "", errSpent
	}
	if row.Resource == "" && row.Modified != row.Created { // It was bound, and has been claimed.
		return "", errSpent
	}
	if kind == codes {
		if err := b.checkAge(ctx, row); err != nil {
			return "", err
		}
	}
	resource, err := p.target(client)
	if err != nil {
		return "", err
	}
	if !isResource(row.Resource, resource) {
		return "", refuse(invalidTarget, "the grant is not bound to this resource")
	}
	if kind == codes && !provesChallenge(p.Get("code_verifier"), row) {
		return "", refuse(invalidGrant, "code_verifier does not match")
	}
	switch _, no := b.site.findUser(ctx, "name", row.User); {
	case no == nil:
		return resource, nil
	case no.Reason.Status() == http.StatusServiceUnavailable:
		return "", siteFailed(no.Err)
	}
	return "", refuse(invalidGrant, "the user is disabled, Guest or Administrator")
}

func (b *Binder) checkAge(ctx context.Context, code *grant) error {
	created, err := b.site.instant(ctx, code.Created)
	expires := created.Add(codeLife)
	if err == nil && code.Expires != "" {
		expires, err = b.site.instant(ctx, code.Expires)
	}
	if err != nil {
		return siteFailed(err)
	}
	if now := b.site.now(); !now.Before(expires) || now.Sub(created) >= codeLife {
		return errSpent
	}
	return nil
}

func provesChallenge(verifier string, code *grant) bool {
	digest := sha256.Sum256([]byte(verifier))
	return verifier != "" && strings.EqualFold(code.ChallengeMethod, "S256") &&
		sameSecret(base64.RawURLEncoding.EncodeToString(digest[:]), code.Challenge)
}
