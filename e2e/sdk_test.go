package e2e

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func callTool(t *testing.T, session *mcp.ClientSession, tool string, args demo.Numbers) string {
	t.Helper()
	params := &mcp.CallToolParams{Name: tool}
	if args != (demo.Numbers{}) {
		params.Arguments = args
	}
	result, err := session.CallTool(t.Context(), params)
	check(t, err)
	return demo.Text(result)
}

func TestTheOfficialClientSignsInAndCallsTools(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, protocol, directive string
		server                    demo.ServerConfig
	}{
		{"stateless JSON", "2026-07-28", "", demo.ServerConfig{Stateless: true, JSON: true}},
		{"stateless SSE with encode", "2026-07-28", encode, demo.ServerConfig{Stateless: true}},
		{"sessions and SSE", "2025-11-25", "", demo.ServerConfig{}},
		{"sessions and JSON with encode", "2025-06-18", encode, demo.ServerConfig{JSON: true}},
		{"the first streamable revision", "2025-03-26", "", demo.ServerConfig{}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.upstream.Otherwise(demo.NewServer(tc.server))
			r.start(t, withDirectives(testbed.Site(r.upstream.Addr, "issuer "+r.issuer.URL, "scopes calculate"), tc.directive))

			session, err := demo.Connect(t.Context(), r.Resource, demo.ClientConfig{Protocol: tc.protocol})
			check(t, err)
			equal(t, "revision", session.InitializeResult().ProtocolVersion, tc.protocol)
			list, err := session.ListTools(t.Context(), nil)
			check(t, err)
			equal(t, "tools listed", len(list.Tools), 3)
			equal(t, "sum", callTool(t, session, "add", demo.Numbers{A: 2, B: 3}), "5")
			equal(t, "failure", callTool(t, session, "divide", demo.Numbers{A: 1}), "cannot divide by zero")
			contains(t, "identity", callTool(t, session, "whoami", demo.Numbers{}), demo.Subject, demo.Email, "calculate")
			check(t, session.Close())

			r.wantNotLogged(t, "cannot divide")
			var logged []string
			for _, call := range r.Calls(t, 0) {
				logged = append(logged, strings.Join([]string{call.Tool, call.Outcome, call.Email}, " "))
			}
			equal(t, "call log", logged, []string{"add ok " + demo.Email, "divide tool_error " + demo.Email, "whoami ok " + demo.Email})
		})
	}
}

func TestTheHTTPAndSSETransportPassesThrough(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	r.upstream.Otherwise(mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return demo.Tools() }, nil))
	transport := &mcp.SSEClientTransport{
		Endpoint:   r.Resource,
		HTTPClient: oauth2.NewClient(t.Context(), oauth2.StaticTokenSource(&oauth2.Token{AccessToken: r.jwt})),
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "old"}, nil).
		Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: "2024-11-05"})
	check(t, err)
	defer session.Close()
	equal(t, "sum", callTool(t, session, "add", demo.Numbers{A: 2, B: 3}), "5")
	wantOutcome(t, r.CallTo(t, "add"), "unknown")
}

func TestSignInOverHTTPSAndHTTP2(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.upstream.Otherwise(demo.NewServer(demo.ServerConfig{}))
	r.start(t, strings.ReplaceAll(r.site(), "{{url}}", "https://{{addr}}"))
	resource := "https://" + r.Addr + "/mcp"

	// The certificate is from a CA that this Caddy made a moment ago, and comes a little later.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}}
	defer client.CloseIdleConnections()
	testbed.Eventually(t, "an answer over HTTP/2", func() bool {
		resp, err := client.Get(resource)
		return err == nil && resp.Body.Close() == nil && resp.ProtoMajor == 2
	})

	session, err := demo.Connect(t.Context(), resource, demo.ClientConfig{HTTPClient: client})
	check(t, err)
	defer session.Close()
	equal(t, "sum", callTool(t, session, "add", demo.Numbers{A: 2, B: 3}), "5")
	wantOutcome(t, r.CallTo(t, "add"), "ok")
}

// The SDK's server refuses a public Host on loopback, hence header_up in the examples.
func TestAPublicHostNameWorksWithHeaderUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.upstream.Otherwise(demo.NewServer(demo.ServerConfig{Stateless: true}))
	site := strings.Replace(r.site(), "{{url}}", "http://mcp.example.com:{{port}}", 1)
	r.start(t, site)
	r.Call(t, staticToken, "whoami", "Host: mcp.example.com").Want(t, 200, "X-Mcp-User-Via: ci")

	r.Reload(t, strings.Replace(site, "header_up Host {upstream_hostport}", "", 1))
	r.Call(t, staticToken, "whoami", "Host: mcp.example.com").Want(t, 403)
}
