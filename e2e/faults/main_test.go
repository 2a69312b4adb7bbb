// Package faults tests a real Caddy while things around it go wrong: the
// servers that it depends on, its log, its config, and its callers.
//
// The floods of tokens are short by default. For a million of each kind:
//
//	go test ./e2e/faults -v -run Tokens -tokens 1000000 -timeout 1h
package faults

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	kib = 1 << 10
	mib = 1 << 20

	// resource is not Caddy's address, so tokens can be made before it starts.
	resource    = "https://mcp.example.com/mcp"
	staticToken = "static-secret-0123456789"
	// activePrefix begins the opaque tokens that the issuer calls active.
	activePrefix = "active-"
	toolsList    = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
)

// scene is Caddy between an issuer and an upstream, each behind a relay.
type scene struct {
	*testbed.Caddy
	client *http.Client

	signer           *testbed.Issuer
	issuer, upstream *relay
	relays           []*relay
	// routes are the upstream's. At /mcp it answers any call.
	routes *http.ServeMux

	mu      sync.Mutex
	reached map[string]int // how often each tool's name came to /mcp
	ledger  []entry
}

func newScene(t *testing.T) *scene {
	t.Helper()
	s := &scene{routes: http.NewServeMux(), reached: map[string]int{}}
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}
	t.Cleanup(s.client.CloseIdleConnections)

	s.routes.HandleFunc("POST /mcp", s.serveCall)
	s.upstream = s.relay(t, testbed.Serve(t, s.routes))

	endpoints := http.NewServeMux()
	s.issuer = s.relay(t, testbed.Serve(t, endpoints))
	issuer, err := demo.NewIssuer(s.issuer.url())
	check(t, err)
	s.signer = &testbed.Issuer{Issuer: issuer, URL: s.issuer.url()}
	endpoints.Handle("/", issuer)
	endpoints.HandleFunc("POST /introspect", serveIntrospection)
	return s
}

func (s *scene) relay(t *testing.T, target string) *relay {
	t.Helper()
	r := newRelay(t, target)
	s.relays = append(s.relays, r)
	return r
}

var toolName = regexp.MustCompile(`"name":"([^"]*)"`)

func (s *scene) serveCall(w http.ResponseWriter, r *http.Request) {
	start, _ := io.ReadAll(io.LimitReader(r.Body, kib))
	if name := toolName.FindSubmatch(start); name != nil {
		s.mu.Lock()
		s.reached[string(name[1])]++
		s.mu.Unlock()
	}
	_, _ = io.Copy(io.Discard, r.Body)
	testbed.JSON(200, testbed.ToolResult)(w, r)
}

func serveIntrospection(w http.ResponseWriter, r *http.Request) {
	token := r.PostFormValue("token")
	isJWT := strings.HasPrefix(token, "eyJ")
	_ = json.NewEncoder(w).Encode(testbed.Claims{
		"active": isJWT || strings.HasPrefix(token, activePrefix),
		"aud":    resource, "sub": "opaque-user", "exp": time.Now().Add(time.Hour).Unix(), "jti": token,
	})
}

// site is a Caddyfile with the static token and these options.
func (s *scene) site(options ...string) string {
	site := testbed.Site(s.upstream.addr, append(options, "token ci "+staticToken)...)
	return strings.Replace(site, "{{url}}/mcp", resource, 1)
}

func (s *scene) issuerBlock(options ...string) string {
	return block("issuer "+s.issuer.url(), options...)
}

func (s *scene) introspection(secret, cacheTTL string) string {
	return block("introspection "+s.issuer.url()+"/introspect", "client_id guard", "client_secret "+secret, "cache_ttl "+cacheTTL)
}

func block(head string, lines ...string) string {
	return fmt.Sprintf("%s {\n%s\n}", head, strings.Join(lines, "\n"))
}

// start runs Caddy with the issuer, the static token and further options.
func start(t *testing.T, options ...string) *scene {
	t.Helper()
	s := newScene(t)
	s.Caddy = testbed.Start(t, s.site(append(options, s.issuerBlock())...))
	return s
}

func (s *scene) jwt(t *testing.T, changes testbed.Claims) string {
	t.Helper()
	return s.signer.Token(t, resource, changes)
}

// forged returns a token with good claims and another token's signature.
func (s *scene) forged(t *testing.T) string {
	t.Helper()
	token, other := s.jwt(t, nil), s.jwt(t, nil)
	return token[:strings.LastIndex(token, ".")] + other[strings.LastIndex(other, "."):]
}

// open sends a request on a connection that is kept alive. It may be called from any goroutine.
func (s *scene) open(t *testing.T, method, path string, body io.Reader, headers ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, body)
	if err != nil {
		return nil, err
	}
	req.Header = testbed.NewRequest(t, method, s.URL, "{}", headers...).Header
	req.Close = req.Header.Get("Connection") == "close"
	return s.client.Do(req)
}

// post returns the status of an answer from /mcp that arrived whole, or 0.
func (s *scene) post(t *testing.T, body io.Reader, headers ...string) int {
	resp, err := s.open(t, "POST", "/mcp", body, headers...)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return 0
	}
	return resp.StatusCode
}

// together runs n functions at once, and waits for them.
func together(n int, do func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
