// Package demo holds the parties around mcp_auth in the demo and in tests: an
// OAuth issuer, an MCP server and an MCP client.
//
// The issuer signs for anyone who asks. That is why it works on loopback only,
// and why nothing here may become a Caddy module.
package demo

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/maypok86/otter/v2"
)

// The one person whom the issuer signs in.
const (
	Subject = "demo-user"
	Email   = "demo@example.com"
)

const (
	tokenLife = time.Hour
	// maxEntries bounds each of the issuer's tables.
	maxEntries = 1000
	// maxRequest bounds a request's body, and separately its query.
	maxRequest = 16 << 10
)

// Issuer is an OAuth 2.1 authorization server that approves every request
// without showing a page. It keeps everything in memory.
type Issuer struct {
	url *url.URL
	mux *http.ServeMux

	redirects     *otter.Cache[string, []string] // by client id
	codes         *otter.Cache[string, grant]
	refreshTokens *otter.Cache[string, grant]

	mu   sync.Mutex
	keys []signingKey // all are published; the last one signs
}

type signingKey struct {
	id      string
	private ed25519.PrivateKey
}

// NewIssuer returns an issuer to be served at origin, which must be on loopback.
func NewIssuer(origin string) (*Issuer, error) {
	u, ok := loopbackURL(origin)
	if !ok || u.Path != "" {
		return nil, fmt.Errorf("the demo issuer needs a loopback origin, not %q", origin)
	}
	i := &Issuer{
		url:           u,
		mux:           http.NewServeMux(),
		redirects:     otter.Must(&otter.Options[string, []string]{MaximumSize: maxEntries}),
		codes:         otter.Must(&otter.Options[string, grant]{MaximumSize: maxEntries}),
		refreshTokens: otter.Must(&otter.Options[string, grant]{MaximumSize: maxEntries}),
	}
	i.Rotate()
	i.mux.HandleFunc("GET /.well-known/oauth-authorization-server", i.serveMetadata)
	i.mux.HandleFunc("GET /jwks", i.serveKeys)
	i.mux.HandleFunc("POST /register", i.serveRegister)
	i.mux.HandleFunc("GET /authorize", i.serveAuthorize)
	i.mux.HandleFunc("POST /token", i.serveToken)
	return i, nil
}

// ServeHTTP answers the issuer's endpoints. Pages on loopback, such as MCP
// Inspector's, may call them; pages from anywhere else may not.
func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A foreign Host is how DNS rebinding shows.
	if r.Host != i.url.Host {
		http.Error(w, "this issuer answers at "+i.url.String()+" only", http.StatusMisdirectedRequest)
		return
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		if _, ok := loopbackURL(origin); !ok {
			http.Error(w, "this issuer answers pages on loopback only", http.StatusForbidden)
			return
		}
		w.Header().Set("Access-Control-Allow-Origin", origin)
		w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	}
	w.Header().Set("Cache-Control", "no-store")
	switch {
	case r.Method == http.MethodOptions:
		w.WriteHeader(http.StatusNoContent)
	case len(r.URL.RawQuery) > maxRequest:
		http.Error(w, "the query is too long", http.StatusRequestURITooLong)
	default:
		http.MaxBytesHandler(i.mux, maxRequest).ServeHTTP(w, r)
	}
}

// Claims returns the claims of an access token for resource, good for an hour.
func (i *Issuer) Claims(resource, client, scope string) jwt.MapClaims {
	now := time.Now()
	claims := jwt.MapClaims{
		"iss": i.url.String(), "aud": resource, "azp": client,
		"sub": Subject, "email": Email, "email_verified": true,
		"iat": now.Unix(), "exp": now.Add(tokenLife).Unix(), "jti": rand.Text(),
	}
	if scope != "" {
		claims["scope"] = scope
	}
	return claims
}

// Sign returns a JWT with exactly these claims, signed by the newest key.
func (i *Issuer) Sign(claims jwt.MapClaims) (string, error) {
	keys := i.published()
	key := keys[len(keys)-1]
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims)
	token.Header["kid"] = key.id
	token.Header["typ"] = "at+jwt" // RFC 9068, section 2.1
	return token.SignedString(key.private)
}

// Rotate publishes a new key and signs with it from now on.
func (i *Issuer) Rotate() {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = append(i.keys, signingKey{id: rand.Text(), private: ed25519.NewKeyFromSeed(seed)})
}

// Retire withdraws every key but the newest.
func (i *Issuer) Retire() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = i.keys[len(i.keys)-1:]
}

func (i *Issuer) published() []signingKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.keys
}

// object is a JSON object on its way out.
type object = map[string]any

// serveMetadata follows RFC 8414, section 2.
func (i *Issuer) serveMetadata(w http.ResponseWriter, _ *http.Request) {
	origin := i.url.String()
	writeJSON(w, http.StatusOK, object{
		"issuer":                                         origin,
		"authorization_endpoint":                         origin + "/authorize",
		"token_endpoint":                                 origin + "/token",
		"registration_endpoint":                          origin + "/register",
		"jwks_uri":                                       origin + "/jwks",
		"response_types_supported":                       []string{"code"},
		"grant_types_supported":                          []string{"authorization_code", "refresh_token"},
		"code_challenge_methods_supported":               []string{"S256"},
		"token_endpoint_auth_methods_supported":          []string{"none"},
		"authorization_response_iss_parameter_supported": true,
	})
}

// serveKeys follows RFC 8037, section 2.
func (i *Issuer) serveKeys(w http.ResponseWriter, _ *http.Request) {
	var keys []object
	for _, key := range i.published() {
		keys = append(keys, object{
			"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": key.id,
			"x": base64.RawURLEncoding.EncodeToString(key.private.Public().(ed25519.PublicKey)),
		})
	}
	writeJSON(w, http.StatusOK, object{"keys": keys})
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has left
}

// loopbackURL parses s, and reports whether it is a web address on this machine.
func loopbackURL(s string) (*url.URL, bool) {
	u, err := url.Parse(s)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, false
	}
	addr, err := netip.ParseAddr(u.Hostname())
	return u, u.Hostname() == "localhost" || (err == nil && addr.IsLoopback())
}
