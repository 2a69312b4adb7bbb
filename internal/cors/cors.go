// Package cors decides which web origins may call, and writes the headers that
// let a browser read the answers.
package cors

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Any stands for every origin.
const Any = "*"

const (
	allowOrigin      = "Access-Control-Allow-Origin"
	allowCredentials = "Access-Control-Allow-Credentials"
	exposeHeaders    = "Access-Control-Expose-Headers"
	exposed          = "WWW-Authenticate, Mcp-Session-Id, MCP-Protocol-Version, Retry-After"
	allowedMethods   = "GET, POST, DELETE, OPTIONS"
)

// mcpHeaders are always allowed. CORS has no pattern for Mcp-Param-*, so those
// are allowed as a preflight asks for them.
var mcpHeaders = []string{
	"Authorization", "Content-Type", "Mcp-Session-Id", "MCP-Protocol-Version", "Mcp-Method", "Mcp-Name", "Last-Event-ID",
}

// Policy is a set of allowed origins.
type Policy struct {
	origins []string
}

// New returns the policy that allows the given origins.
func New(origins []string) (*Policy, error) {
	p := &Policy{}
	for _, origin := range origins {
		serialized, err := Serialize(origin)
		if err != nil {
			return nil, err
		}
		p.origins = append(p.origins, serialized)
	}
	return p, nil
}

// Serialize spells an origin as browsers send it (RFC 6454 section 6.2).
func Serialize(origin string) (string, error) {
	if origin == Any {
		return origin, nil
	}
	u, err := url.Parse(strings.ToLower(strings.TrimSuffix(origin, "/")))
	if err != nil || u.Scheme == "" || u.Host == "" || strings.ContainsAny(u.Host, "*,") || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
		return "", fmt.Errorf("%q is not an origin; write scheme://host[:port] without a path or wildcard, or * for any origin", origin)
	}
	if defaultPort, ok := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]; ok {
		u.Host = strings.TrimSuffix(u.Host, defaultPort)
	}
	return u.String(), nil
}

// Check returns the request's origin, "" if it has none, and whether the
// request may go on.
func (p *Policy) Check(request http.Header) (origin string, ok bool) {
	values := request["Origin"]
	if len(values) == 0 {
		return "", true
	}
	origin = values[0]
	return origin, len(values) == 1 && slices.ContainsFunc(p.origins, func(allowed string) bool {
		return allowed == Any || strings.EqualFold(allowed, origin)
	})
}

// Set makes an answer readable from origin, or from no origin when that is "".
// It replaces what an upstream said, since a browser rejects a repeated header.
func Set(answer http.Header, origin string) {
	delete(answer, allowCredentials)
	if origin == "" {
		delete(answer, allowOrigin)
		delete(answer, exposeHeaders)
		return
	}
	answer[allowOrigin] = []string{origin}
	answer[exposeHeaders] = []string{exposed}
	if origin != Any && !httpguts.HeaderValuesContainsToken(answer["Vary"], "Origin") {
		answer.Add("Vary", "Origin")
	}
}

// IsPreflight reports whether r is a browser's question before a request.
func IsPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

// Preflight answers a preflight, after [Set].
func Preflight(w http.ResponseWriter, r *http.Request) {
	allowed := slices.Clone(mcpHeaders)
	for name := range strings.SplitSeq(strings.Join(r.Header.Values("Access-Control-Request-Headers"), ","), ",") {
		name = strings.TrimSpace(name)
		known := slices.ContainsFunc(mcpHeaders, func(h string) bool { return strings.EqualFold(h, name) })
		if !known && httpguts.ValidHeaderFieldName(name) {
			allowed = append(allowed, name)
		}
	}
	h := w.Header()
	h.Set("Access-Control-Allow-Methods", allowedMethods)
	h.Set("Access-Control-Allow-Headers", strings.Join(allowed, ", "))
	h.Set("Access-Control-Max-Age", "7200") // The most that Chromium honours.
	h.Add("Vary", "Access-Control-Request-Headers")
	w.WriteHeader(http.StatusNoContent)
}
