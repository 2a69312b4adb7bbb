package interop

import (
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// Each client gets from the first 401, through registration and PKCE, to a
// tool call, and keeps its session across a refresh.
func TestSignInAndRefresh(t *testing.T) {
	t.Parallel()
	issuers := []struct {
		name    string
		start   func(*testing.T, issuerConfig) *issuer
		opaque  bool
		options string
	}{
		{"Better Auth", betterAuth, false, "preset mosaic"},
		{"oidc-provider JWT", oidcProvider, false, ""},
		{"oidc-provider opaque", oidcProvider, true, introspection()},
	}
	clients := []struct {
		name     string
		connect  connector
		lifetime int
	}{
		{"Go", goSDK{}.connect, 12}, // it refreshes 10 s early
		{"TypeScript 1", tsSDK{Major: 1}.connect, 2},
		{"TypeScript 2", tsSDK{Major: 2}.connect, 2},
	}
	for _, with := range issuers {
		for _, by := range clients {
			t.Run(with.name+"/"+by.name, func(t *testing.T) {
				t.Parallel()
				addr := testbed.Addr(t)
				issuer := with.start(t, issuerConfig{Resource: "http://" + addr + "/mcp", FirstLifetime: by.lifetime, Opaque: with.opaque})
				upstream := testbed.NewUpstream(t)
				upstream.Otherwise(demo.NewServer(demo.ServerConfig{}))
				caddy := testbed.Start(t, testbed.Site(upstream.Addr,
					issuer.block(with.options, "leeway 1s"),
					"scopes "+readScope,
					// Version 1 of the TypeScript client asks for a refresh token only when told to.
					"scopes_supported "+readScope+" offline_access",
				), testbed.At(addr))

				c := by.connect(t, caddy.Resource)
				testbed.Eventually(t, "a refresh", func() bool {
					time.Sleep(250 * time.Millisecond)
					wantText(t, mustCall(t, c, "add", `{"a":2,"b":3}`), "5")
					return len(issuer.requests("grant_type", "refresh_token")) > 0
				})
				wantText(t, mustCall(t, c, "whoami", `{}`), email)

				exchanges := issuer.requests("grant_type", "authorization_code")
				if len(exchanges) != 1 || exchanges[0].Get("code_verifier") == "" || exchanges[0].Get("resource") != caddy.Resource {
					t.Fatalf("want one sign-in with PKCE for %s, got %v", caddy.Resource, exchanges)
				}
				line := caddy.CallTo(t, "whoami")
				if line.Outcome != "ok" || line.Email != email || line.Sub == "" || line.Azp != exchanges[0].Get("client_id") {
					t.Errorf("want a call by %s with client %s, got %s", email, exchanges[0].Get("client_id"), line.Raw)
				}
			})
		}
	}
}
