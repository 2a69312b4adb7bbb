package interop

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/MicahParks/jwkset"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestTokenForAnotherResourceOrScope(t *testing.T) {
	t.Parallel()
	for format, options := range map[string]string{"JWT": "", "opaque": introspection()} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			issuer, upstream := oidcProvider(t, issuerConfig{Opaque: format == "opaque"}), testbed.NewUpstream(t)
			caddy := testbed.Start(t, testbed.Site(upstream.Addr, issuer.block(options), "scopes "+readScope))

			elsewhere := caddy.Call(t, issuer.robotToken(t, caddy.URL+"/other", readScope), "search").Want(t, 401)
			wantText(t, elsewhere.Header.Get("WWW-Authenticate"), "not meant for this resource")
			lacking := caddy.Call(t, issuer.robotToken(t, caddy.Resource, writeScope), "search").Want(t, 403)
			wantText(t, lacking.Header.Get("WWW-Authenticate"), "insufficient_scope")

			token := issuer.robotToken(t, caddy.Resource, readScope)
			if strings.Contains(token, ".") != (format == "JWT") {
				t.Errorf("the token is not %s: %s", format, token)
			}
			caddy.Call(t, token, "search").Want(t, 200)
			if got := upstream.Requests(); len(got) != 1 || got[0].Header.Get("X-MCP-User-Id") != "robot" {
				t.Errorf("want the upstream to get one request, from robot; got %+v", got)
			}
		})
	}
}

func TestKeyRotation(t *testing.T) {
	t.Parallel()
	oldKey, nextKey := newKey(t, "old"), newKey(t, "next")
	issuer := oidcProvider(t, issuerConfig{Keys: []jwkset.JWKMarshal{oldKey}})
	site := func(options ...string) *testbed.Caddy {
		return testbed.Start(t, testbed.Site(testbed.NewUpstream(t).Addr, issuer.block(append(options, "jwks_min_refresh 1ms")...)))
	}
	// One learns of new keys only from tokens, the other also as its keys grow old.
	caching, polling := site(), site("jwks_ttl 100ms")
	kept, doomed := issuer.robotToken(t, caching.Resource, readScope), issuer.robotToken(t, polling.Resource, readScope)
	caching.Call(t, kept, "search").Want(t, 200)
	polling.Call(t, doomed, "search").Want(t, 200)

	issuer.deploy(t, issuerConfig{Keys: []jwkset.JWKMarshal{nextKey, oldKey}})
	caching.Call(t, issuer.robotToken(t, caching.Resource, readScope), "search").Want(t, 200)
	caching.Call(t, kept, "search").Want(t, 200)

	issuer.deploy(t, issuerConfig{Keys: []jwkset.JWKMarshal{nextKey}})
	testbed.Eventually(t, "the withdrawn key to stop working", func() bool { return polling.Call(t, doomed, "search").Status == 401 })
	polling.Call(t, issuer.robotToken(t, polling.Resource, readScope), "search").Want(t, 200)
}

func TestRevocation(t *testing.T) {
	t.Parallel()
	issuer := oidcProvider(t, issuerConfig{Opaque: true})
	revoked := func(t *testing.T, cacheTTL string) (*testbed.Caddy, string) {
		caddy := testbed.Start(t, testbed.Site(testbed.NewUpstream(t).Addr, issuer.block(introspection("cache_ttl "+cacheTTL))))
		token := issuer.robotToken(t, caddy.Resource, readScope)
		caddy.Call(t, token, "search").Want(t, 200)
		issuer.asRobot(t, "/token/revocation", url.Values{"token": {token}})
		return caddy, token
	}
	t.Run("at once without a cache", func(t *testing.T) {
		caddy, token := revoked(t, "0")
		caddy.Call(t, token, "search").Want(t, 401)
	})
	t.Run("when the cached answer is old", func(t *testing.T) {
		caddy, token := revoked(t, "500ms")
		testbed.Eventually(t, "the token to stop working", func() bool { return caddy.Call(t, token, "search").Status == 401 })
	})
}

func TestSeveralIssuersOnOneURL(t *testing.T) {
	t.Parallel()
	const staticToken = "a-static-token-for-the-test"
	addr := testbed.Addr(t)
	people := betterAuth(t, issuerConfig{Resource: "http://" + addr + "/mcp", FirstLifetime: 3600})
	robots := oidcProvider(t, issuerConfig{Opaque: true})
	upstream := testbed.NewUpstream(t)
	upstream.Otherwise(demo.NewServer(demo.ServerConfig{Stateless: true}))
	caddy := testbed.Start(t, testbed.Site(upstream.Addr,
		people.block("preset mosaic"), robots.block(introspection()), "token cron "+staticToken, "scopes "+readScope,
	), testbed.At(addr))

	mustCall(t, goSDK{stateless: true}.connect(t, caddy.Resource), "whoami", `{}`)
	opaque := robots.robotToken(t, caddy.Resource, readScope)
	caddy.Call(t, opaque, "whoami").Want(t, 200)
	caddy.Call(t, staticToken, "whoami").Want(t, 200)

	if lines := caddy.Calls(t, 3); lines[0].Iss != people.URL || lines[1].Iss != robots.URL || lines[2].Via != "cron" {
		t.Errorf("want a call from each issuer and one from cron, got:\n%s", &caddy.Stdout)
	}
	if len(people.requests("token", opaque)) > 0 || len(robots.requests("token", staticToken)) > 0 {
		t.Error("an issuer was shown a token that is not its own")
	}
}

func TestJoseVerifiesTheAssertion(t *testing.T) {
	t.Parallel()
	issuer, upstream := testbed.NewIssuer(t), testbed.NewUpstream(t)
	caddy := testbed.Start(t, testbed.Site(upstream.Addr, "issuer "+issuer.URL, "assertion"))
	caddy.Call(t, issuer.Token(t, caddy.Resource, testbed.Claims{"scope": readScope}), "search").Want(t, 200)
	assertion := strings.TrimPrefix(upstream.Last(t).Header.Get("Authorization"), "Bearer ")

	type claims struct{ Sub, Email, Azp, Scope, Via, IDP string }
	var got claims
	verify := node(patient(t), t, "node/verify-assertion.js", caddy.URL+"/.well-known/mcp-auth", caddy.Resource, assertion)
	must(t, json.Unmarshal([]byte(output(t, verify)), &got))
	if want := (claims{demo.Subject, demo.Email, testbed.Client, readScope, "oauth", issuer.URL}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
