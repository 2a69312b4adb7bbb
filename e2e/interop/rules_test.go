package interop

import (
	"slices"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestFilteredToolList(t *testing.T) {
	t.Parallel()
	const rules = `tool echo
		tool get-sum {
			scopes ` + writeScope + `
		}
		tool get-tiny-image {
			groups admins
		}`
	eachTransport(t, rules, func(t *testing.T, _ tsSDK, c *tsClient, caddy *testbed.Caddy) {
		// get-sum stays, since a step-up would let this caller use it.
		if got, want := c.tools(t), []string{"echo", "get-sum"}; !slices.Equal(got, want) {
			t.Errorf("the tools are %q, want %q", got, want)
		}
		if text, err := c.call(t, "get-tiny-image", `{}`); err == nil {
			t.Errorf("a hidden tool answered %q", text)
		}
		wantText(t, caddy.CallTo(t, "get-tiny-image").Outcome, "denied")
		wantText(t, mustCall(t, c, "echo", `{"message":"still connected"}`), "still connected")
	})
}

// Two limits of the peers shape this test. Version 1 of the TypeScript client
// steps up only while it has no refresh token, so offline_access is not
// advertised. And version 2 registers with its first scopes, to which
// oidc-provider, unlike Better Auth, holds it for good.
func TestStepUp(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]connector{
		"Go":           goSDK{}.connect,
		"TypeScript 1": tsSDK{Major: 1}.connect,
		"TypeScript 2": tsSDK{Major: 2}.connect,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr, upstream := testbed.Addr(t), testbed.NewUpstream(t)
			issuer := betterAuth(t, issuerConfig{Resource: "http://" + addr + "/mcp", FirstLifetime: 3600})
			upstream.Otherwise(demo.NewServer(demo.ServerConfig{}))
			caddy := testbed.Start(t, testbed.Site(upstream.Addr, issuer.block(),
				"scopes "+readScope, "tool add {", "scopes "+writeScope, "}", "tool *"), testbed.At(addr))

			c := connect(t, caddy.Resource)
			mustCall(t, c, "whoami", `{}`)
			wantText(t, mustCall(t, c, "add", `{"a":2,"b":3}`), "5")

			signIns := issuer.requests("grant_type", "authorization_code")
			if len(signIns) != 2 {
				t.Errorf("want two sign-ins, got %v", signIns)
			}
			if lines := caddy.Calls(t, 3); lines[1].Outcome != "denied" || lines[2].Outcome != "ok" {
				t.Errorf("want add to be denied and then to succeed, got:\n%s", &caddy.Stdout)
			}
		})
	}
}
