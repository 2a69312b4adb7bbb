// Package e2e tests mcp_auth from outside: a real Caddy process, spoken to over
// HTTP, judged by its answers, its logs and what its upstream receives.
package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	// staticToken is the secret of the static token named ci.
	staticToken  = "static-secret-0123456789"
	metadataPath = "/.well-known/oauth-protected-resource"
	claude       = "https://claude.ai"
	progress     = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":1}}`
)

// rig is Caddy between an issuer and a recording upstream.
type rig struct {
	*testbed.Caddy
	issuer   *testbed.Issuer
	upstream *testbed.Upstream
	jwt      string // a good token for the resource
}

// newRig starts the parties around Caddy, for tests that write their own config.
func newRig(t *testing.T) *rig {
	t.Helper()
	return &rig{issuer: testbed.NewIssuer(t), upstream: testbed.NewUpstream(t)}
}

// site is a Caddyfile with the rig's issuer, the static token and further options.
func (r *rig) site(options ...string) string {
	return testbed.Site(r.upstream.Addr, append([]string{"issuer " + r.issuer.URL, "token ci " + staticToken}, options...)...)
}

func (r *rig) start(t *testing.T, config string, opts ...testbed.Option) *rig {
	t.Helper()
	r.Caddy = testbed.Start(t, config, opts...)
	r.jwt = r.token(t, nil)
	return r
}

// guarded starts the usual rig, with further options for mcp_auth.
func guarded(t *testing.T, options ...string) *rig {
	t.Helper()
	r := newRig(t)
	return r.start(t, r.site(options...))
}

// withDirectives adds lines to the first block of a Caddyfile.
func withDirectives(site string, directives ...string) string {
	return strings.Replace(site, " {\n", " {\n"+strings.Join(directives, "\n")+"\n", 1)
}

func (r *rig) token(t *testing.T, changes testbed.Claims) string {
	t.Helper()
	return r.issuer.Token(t, r.Resource, changes)
}

// refused sends a request that must get that status and must not reach the upstream.
func (r *rig) refused(t *testing.T, status int, method, path, body string, headers ...string) *testbed.Response {
	t.Helper()
	before := len(r.upstream.Requests())
	resp := r.Do(t, method, path, body, headers...).Want(t, status)
	if got := r.upstream.Requests()[before:]; len(got) > 0 {
		t.Errorf("the upstream received %s %s", got[0].Method, got[0].URI)
	}
	return resp
}

// wantNotLogged stops Caddy, so that its logs are complete, and searches them.
func (r *rig) wantNotLogged(t *testing.T, secrets ...string) {
	t.Helper()
	r.Stop(t)
	for _, secret := range secrets {
		for _, line := range append(r.Stdout.Lines(secret), r.Stderr.Lines(secret)...) {
			t.Errorf("%q is logged: %s", secret, line)
		}
	}
}

var challengeParam = regexp.MustCompile(`(\w+)="((?:[^"\\]|\\.)*)"`)

// challenge returns the parameters of the answer's one Bearer challenge.
func challenge(t *testing.T, resp *testbed.Response) map[string]string {
	t.Helper()
	values := resp.Header.Values("WWW-Authenticate")
	if len(values) != 1 || !strings.HasPrefix(values[0], "Bearer") {
		t.Fatalf("WWW-Authenticate: %q, want one Bearer challenge", values)
	}
	params := map[string]string{}
	for _, m := range challengeParam.FindAllStringSubmatch(values[0], -1) {
		params[m[1]] = m[2]
	}
	return params
}

// object is a JSON object, for comparing a whole document.
type object = map[string]any

func document(t *testing.T, resp *testbed.Response) object {
	t.Helper()
	var doc object
	resp.Decode(t, &doc)
	return doc
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q: %s", what, part, text)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// steps answers with one event per message sent on the channel, and ends when it is closed.
func steps(messages <-chan string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		testbed.WriteEvents(w)
		for {
			select {
			case message, open := <-messages:
				if !open {
					return
				}
				testbed.WriteEvents(w, message)
			case <-r.Context().Done():
				return
			}
		}
	}
}
