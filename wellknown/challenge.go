package wellknown

import (
	"fmt"
	"slices"
	"strings"
)

// The error codes of RFC 6750 section 3.1.
const (
	InvalidRequest    = "invalid_request"
	InvalidToken      = "invalid_token"
	InsufficientScope = "insufficient_scope"
)

// Problem is what a challenge tells the client. The zero value says that the
// request had no credential.
type Problem struct {
	// Code is one of the error codes above.
	Code string
	// Description is for the client's developer. Characters that RFC 6750
	// does not allow there become spaces.
	Description string
	// Scopes are all the scopes that the request needs. The default is the
	// resource's supported scopes.
	Scopes []string
}

// Challenge returns the WWW-Authenticate value for a refused request.
func (r *Resource) Challenge(p Problem) string {
	var b strings.Builder
	b.Grow(256)
	b.WriteString("Bearer")
	separator := " "
	param := func(name, value string) {
		if value == "" {
			return
		}
		for _, s := range [...]string{separator, name, `="`, strings.Map(quotable, value), `"`} {
			b.WriteString(s)
		}
		separator = ", "
	}
	if r.document != nil {
		param("resource_metadata", r.MetadataURL())
		param("scope", strings.Join(r.scopesToRequest(p.Scopes), " "))
	}
	param("error", p.Code)
	param("error_description", p.Description)
	return b.String()
}

// scopesToRequest spells scopes as the issuer wants them asked for. Entra puts
// "read" in a token that was requested with "api://app/read".
func (r *Resource) scopesToRequest(needed []string) []string {
	supported := r.metadata.ScopesSupported
	if len(needed) == 0 {
		return supported
	}
	var spelled []string
	for _, scope := range needed {
		if i := slices.IndexFunc(supported, func(s string) bool { return strings.HasSuffix(s, "/"+scope) }); i >= 0 && !slices.Contains(supported, scope) {
			scope = supported[i]
		}
		if !slices.Contains(spelled, scope) {
			spelled = append(spelled, scope)
		}
	}
	return spelled
}

// CheckScopes reports a scope that RFC 6749 section 3.3 does not allow.
func CheckScopes(scopes []string) error {
	for _, scope := range scopes {
		if scope == "" || strings.ContainsFunc(scope, notTokenChar) {
			return fmt.Errorf("%q is not a scope; list scopes one by one, in ASCII, without spaces, quotes or backslashes", scope)
		}
	}
	return nil
}

func notTokenChar(c rune) bool { return c <= ' ' || c > '~' || c == '"' || c == '\\' }

func quotable(c rune) rune {
	if notTokenChar(c) {
		return ' '
	}
	return c
}
