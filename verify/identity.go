// Package verify turns a bearer token into an [Identity], or says why not.
//
// [JWT] checks the signed access tokens of one issuer (RFC 7519, RFC 9068),
// [Introspector] asks an issuer about opaque ones (RFC 7662), and [Issuers]
// combines them. A [Preset] adapts them to a product. [Static] matches tokens
// from a configuration. Decrypting tokens (JWE), HMAC signatures and
// sender-bound tokens (DPoP, mutual TLS) are not supported.
package verify

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"
)

// Values of [Identity.Via] that no static token may take as its name.
const (
	ViaOAuth         = "oauth"
	ViaTrustedHeader = "trusted_header"
)

// MaxTokenBytes is the length of the longest token that is accepted.
const MaxTokenBytes = 16 << 10

// Identity is a caller who has signed in. One value may be shared by requests
// with the same token, so neither it nor its slices may be changed.
type Identity struct {
	// Via is [ViaOAuth], [ViaTrustedHeader] or a static token's name.
	Via string
	// ID is the subject, else the client, or a static token's name. A subject may
	// be spelled like a client: to tell callers apart, use Subject as well.
	ID string
	// Subject is the "sub" claim; empty for a token that only names a client.
	Subject string
	// Issuer is the "iss" claim.
	Issuer string
	// Client is the OAuth client that the token was issued to.
	Client string
	// Email is empty if the issuer says that it has not verified the address.
	Email string
	// EmailVerified is true if the issuer vouches for Email, or is trusted to.
	EmailVerified bool

	// Static is true for a static token.
	Static bool
	// Write and Instances belong to a static token. The upstream gives them meaning.
	Write     bool
	Instances []string

	// Scopes and Groups are in the order in which the token lists them.
	Scopes []string
	Groups []string
	// GroupsUnknown is true if the issuer left the groups out, as Entra does past
	// 200. The caller may then be in any group, though Groups is empty.
	GroupsUnknown bool

	// Expires is the last instant at which the token is good, leeway included.
	// It is zero for a token that never expires, or whose issuer does not say when.
	Expires time.Time
	// Leeway is how much of that is past the token's own "exp".
	Leeway time.Duration

	// payload is the claims in base64url, sharing memory with the JWT.
	payload string
}

// MissingScopes returns those of required that the caller lacks, or nil.
func (id *Identity) MissingScopes(required []string) []string {
	var missing []string
	for _, scope := range required {
		if !slices.Contains(id.Scopes, scope) {
			missing = append(missing, scope)
		}
	}
	return missing
}

// RawClaims returns a copy of the token's claims as JSON, or nil if it has none.
// Those of an opaque token are the issuer's answer about it.
func (id *Identity) RawClaims() json.RawMessage {
	raw, err := base64.RawURLEncoding.DecodeString(id.payload)
	if err != nil || len(raw) == 0 {
		return nil
	}
	return raw
}

// Claims returns the token's claims, or nil if it has none. Each call decodes
// them anew, so the map is the caller's and a remembered token stays small.
func (id *Identity) Claims() map[string]any {
	var claims map[string]any
	if json.Unmarshal(id.RawClaims(), &claims) != nil {
		return nil
	}
	return claims
}
