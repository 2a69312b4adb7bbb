package interop

import (
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestConformanceSuite(t *testing.T) {
	t.Parallel()
	upstream := conformanceServer(t, false)
	summary := func(endpoint string) string {
		report := output(t, node(patient(t), t, "node_modules/.bin/conformance", "server", "--url", endpoint))
		_, summary, _ := strings.Cut(report, "=== SUMMARY ===")
		return summary
	}
	direct := summary("http://" + upstream + "/mcp")
	wantText(t, direct, "Total: 40 passed, 0 failed")

	// The suite sends no token, so Caddy adds one. The site takes any Host, or
	// the suite's DNS rebinding check would never reach mcp_auth.
	issuer, addr := testbed.NewIssuer(t), testbed.Addr(t)
	token := issuer.Token(t, "http://"+addr+"/mcp", nil)
	site := strings.Replace(testbed.Site(upstream, "issuer "+issuer.URL), "{{url}} {",
		"http://:{{port}} {\n\trequest_header Authorization \"Bearer "+token+"\"", 1)
	caddy := testbed.Start(t, site, testbed.At(addr))
	if through := summary(caddy.Resource); through != direct {
		t.Errorf("through mcp_auth:%s\ndirectly:%s", through, direct)
	}
	wantText(t, caddy.CallTo(t, "test_simple_text").Outcome, "ok")
	wantText(t, caddy.CallTo(t, "test_error_handling").Outcome, "tool_error")
}

func TestInspectorWithAStaticToken(t *testing.T) {
	t.Parallel()
	const token = "a-static-token-for-the-test"
	upstream, _ := everythingServer(t, false)
	caddy := testbed.Start(t, testbed.Site(upstream, "token inspector "+token))
	result := output(t, node(patient(t), t, "node_modules/.bin/mcp-inspector", "--cli", caddy.Resource,
		"--header", testbed.Bearer(token), "--method", "tools/call", "--tool-name", "echo", "--tool-arg", "message=hello"))
	wantText(t, result, "Echo: hello")
	if line := caddy.CallTo(t, "echo"); line.Via != "inspector" || line.Outcome != "ok" {
		t.Errorf("want a good call via inspector, got %s", line.Raw)
	}
}

func TestCheckCommandAcceptsRealSoftware(t *testing.T) {
	t.Parallel()
	upstream, _ := everythingServer(t, false)
	t.Run("Better Auth", func(t *testing.T) {
		addr := testbed.Addr(t)
		issuer := betterAuth(t, issuerConfig{Resource: "http://" + addr + "/mcp"})
		caddy := testbed.Start(t, testbed.Site(upstream, issuer.block("preset mosaic")), testbed.At(addr))
		wantCheck(t, caddy, "", issuer.URL)
	})
	t.Run("oidc-provider", func(t *testing.T) {
		issuer := oidcProvider(t, issuerConfig{})
		caddy := testbed.Start(t, testbed.Site(upstream, issuer.block()))
		wantCheck(t, caddy, issuer.robotToken(t, caddy.Resource, readScope), "mcp-servers/everything")
	})
}

func wantCheck(t *testing.T, caddy *testbed.Caddy, token, part string) {
	t.Helper()
	result := testbed.Run(t, []string{"mcp-auth", "check", "--timeout", "1m", caddy.Resource}, testbed.Env("MCP_TOKEN="+token))
	if result.Code != 0 {
		t.Errorf("check exited with %d:\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
	wantText(t, result.Stdout, part)
}
