// Package credential finds the one credential that a request may carry, and
// takes it off the request.
package credential

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Source says where a request's credential was.
type Source int

// The sources. Another scheme than Bearer counts as None (RFC 6750 section 3.1).
const (
	None Source = iota
	Header
	Query
	Several
)

// Credential is what a request presented.
type Credential struct {
	Source Source
	Token  string
	// Email is whom the request claims to act for. Only a verifier that trusts
	// the holder of Token may believe it.
	Email []string
}

// TakeQuery removes the token parameters from r's query and returns their
// values. The other parameters stay byte for byte.
func TakeQuery(r *http.Request) []string {
	rest, tokens := SplitQuery(r.URL.RawQuery)
	if tokens != nil {
		r.URL.RawQuery = rest
		// reverse_proxy forwards the URL but logs RequestURI.
		r.RequestURI = r.URL.RequestURI()
	}
	return tokens
}

// SplitQuery separates the values of the token parameters from the rest of a
// raw query.
func SplitQuery(query string) (rest string, tokens []string) {
	return TakeParameters(query, "token", "access_token")
}

// TakeParameters separates the values of the named parameters from the rest of
// a raw query. It finds them however an upstream might: escaped, in any letter
// case, after a semicolon, or with brackets after the name.
func TakeParameters(query string, names ...string) (rest string, values []string) {
	if query == "" {
		return "", nil
	}
	var kept []string
	for field := range strings.SplitSeq(query, "&") {
		var others []string
		for pair := range strings.SplitSeq(field, ";") {
			name, value, _ := strings.Cut(pair, "=")
			name, _, _ = strings.Cut(unescape(name), "[")
			if slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) }) {
				values = append(values, unescape(value))
			} else {
				others = append(others, pair)
			}
		}
		if others != nil {
			kept = append(kept, strings.Join(others, ";"))
		}
	}
	return strings.Join(kept, "&"), values
}

// unescape leaves "+" alone: tokens hold no spaces, and people paste base64
// into URLs as it is.
func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

// Take removes Authorization from header and returns the request's
// credential, given the tokens from its query.
func Take(header http.Header, queryTokens []string) Credential {
	values := header["Authorization"]
	delete(header, "Authorization")
	switch {
	case len(values)+len(queryTokens) > 1:
		return Credential{Source: Several}
	case len(queryTokens) == 1:
		return Credential{Source: Query, Token: queryTokens[0]}
	case len(values) == 1:
		if scheme, token, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
			return Credential{Source: Header, Token: strings.TrimLeft(token, " ")}
		}
	}
	return Credential{}
}
