package interop

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/MicahParks/jwkset"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const (
	email        = "ada@example.com"
	clientSecret = "a secret: with+signs/to%encode"
	readScope    = "notes:read"
	writeScope   = "notes:write"
)

// issuerConfig is the argument of the issuers' scripts. A test sets the first group.
type issuerConfig struct {
	Resource string `json:"resource"`
	// FirstLifetime is the seconds of life of the token from a sign-in. A refreshed one has an hour.
	FirstLifetime int `json:"firstLifetime"`
	// For oidc-provider only: the format of its tokens, and its keys, of which the first signs.
	Opaque bool                `json:"opaque"`
	Keys   []jwkset.JWKMarshal `json:"keys,omitempty"`

	URL    string   `json:"url"`
	Port   string   `json:"port"`
	Email  string   `json:"email"`
	Secret string   `json:"secret"`
	Scopes []string `json:"scopes"`
}

// An issuer is a real one behind a proxy, which notes what it is asked and
// keeps its URL the same across restarts.
type issuer struct {
	URL    string
	script string

	mu      sync.Mutex
	backend string
	asked   []url.Values // the query and form of each request
}

func betterAuth(t *testing.T, cfg issuerConfig) *issuer {
	return startIssuer(t, "node/better-auth.js", "/api/auth", cfg)
}

func oidcProvider(t *testing.T, cfg issuerConfig) *issuer {
	if cfg.Keys == nil {
		cfg.Keys = append(cfg.Keys, newKey(t, "only"))
	}
	return startIssuer(t, "node/oidc-provider.js", "", cfg)
}

func newKey(t *testing.T, kid string) jwkset.JWKMarshal {
	t.Helper()
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	key, err := jwkset.NewJWKFromKey(private, jwkset.JWKOptions{
		Marshal:  jwkset.JWKMarshalOptions{Private: true},
		Metadata: jwkset.JWKMetadataOptions{KID: kid},
	})
	must(t, err)
	return key.Marshal()
}

func startIssuer(t *testing.T, script, path string, cfg issuerConfig) *issuer {
	t.Helper()
	i := &issuer{script: script}
	i.URL = "http://" + testbed.Serve(t, i) + path
	i.deploy(t, cfg)
	return i
}

// deploy starts a process of the issuer and sends all further requests there.
func (i *issuer) deploy(t *testing.T, cfg issuerConfig) {
	t.Helper()
	addr := testbed.Addr(t)
	cfg.URL, cfg.Port = i.URL, portOf(t, addr)
	cfg.Email, cfg.Secret, cfg.Scopes = email, clientSecret, []string{readScope, writeScope}
	serve(t, addr, node(t.Context(), t, i.script, toJSON(t, cfg)))
	i.mu.Lock()
	defer i.mu.Unlock()
	i.backend = addr
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	_ = r.ParseForm() // a bad form is for the issuer to refuse
	r.Body = io.NopCloser(bytes.NewReader(body))

	i.mu.Lock()
	i.asked = append(i.asked, r.Form)
	backend := &url.URL{Scheme: "http", Host: i.backend}
	i.mu.Unlock()
	r.Close = true // Node closes idle connections after seconds, and a POST is not retried
	httputil.NewSingleHostReverseProxy(backend).ServeHTTP(w, r)
}

// requests returns the parameters of each request so far that had name=value among them.
func (i *issuer) requests(name, value string) []url.Values {
	i.mu.Lock()
	defer i.mu.Unlock()
	var found []url.Values
	for _, params := range i.asked {
		if params.Get(name) == value {
			found = append(found, params)
		}
	}
	return found
}

// asRobot posts a form to oidc-provider as its client that acts for no person.
func (i *issuer) asRobot(t *testing.T, path string, form url.Values) *testbed.Response {
	t.Helper()
	req := testbed.NewRequest(t, "POST", i.URL+path, form.Encode(), "Content-Type: application/x-www-form-urlencoded")
	req.SetBasicAuth("robot", url.QueryEscape(clientSecret))
	return testbed.Send(t, req).Want(t, 200)
}

func (i *issuer) robotToken(t *testing.T, resource, scope string) string {
	t.Helper()
	var answer struct {
		Token string `json:"access_token"`
	}
	i.asRobot(t, "/token", url.Values{"grant_type": {"client_credentials"}, "resource": {resource}, "scope": {scope}}).Decode(t, &answer)
	return answer.Token
}

// block returns the issuer's part of a Caddyfile. The timeout is for a busy machine.
func (i *issuer) block(options ...string) string {
	return "issuer " + i.URL + " {\ntimeout 1m\n" + strings.Join(options, "\n") + "\n}"
}

func introspection(options ...string) string {
	return "introspection {\nclient_id gateway\nclient_secret \"" + clientSecret + "\"\n" + strings.Join(options, "\n") + "\n}"
}
