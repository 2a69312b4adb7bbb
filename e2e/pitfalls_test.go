package e2e

// Failures that people have reported of other MCP gateways and servers. The
// rest are in the files on metadata, CORS, keys, identity and query tokens.

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestAClientThatTakesUsForTheIssuerIsLogged(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	for path, method := range map[string]string{"/authorize": "GET", "/token": "POST", "/register": "POST"} {
		r.refused(t, 401, method, path, "")
		r.Stderr.Wait(t, `"warn"`, path, "discovery failed")
	}
}

func TestOfflineAccessIsAdvertisedOnlyWhenAskedAndNeverNeeded(t *testing.T) {
	t.Parallel()
	r := guarded(t, "scopes mcp:read", "scopes_supported mcp:read offline_access")
	equal(t, "scope", challenge(t, r.Get(t, "/mcp"))["scope"], "mcp:read offline_access")
	r.Get(t, metadataPath).Want(t, 200, `["mcp:read","offline_access"]`)
	r.Call(t, r.token(t, testbed.Claims{"scope": "mcp:read"}), "x").Want(t, 200)
	equal(t, "warnings", r.Stderr.Lines("move it to scopes_supported"), nil)

	r.Reload(t, r.site("scopes mcp:read"))
	r.Get(t, metadataPath).Want(t, 200, `["mcp:read"]`)

	r.Reload(t, r.site("scopes mcp:read offline_access"))
	r.Stderr.Wait(t, `"warn"`, "move it to scopes_supported")
}

func TestCognitosTokensWithoutAnAudience(t *testing.T) {
	t.Parallel()
	r := tuned(t, "clients c1")
	token := func(use, client string) string {
		return r.token(t, testbed.Claims{"aud": nil, "azp": nil, "token_use": use, "client_id": client})
	}
	r.refusedToken(t, 401, token("access", "c1"), "aud")

	r.Reload(t, testbed.Site(r.upstream.Addr, "issuer "+r.issuer.URL+" {\npreset cognito\nclients c1\n}"))
	r.Call(t, token("access", "c1"), "x").Want(t, 200)
	r.refusedToken(t, 401, token("access", "c2"), "client")
	r.refusedToken(t, 401, token("id", "c1"), "typ")
}

func TestAuth0sEncryptedTokenIsExplained(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	token := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"dir","enc":"A256GCM"}`)) + "..aXY.Y2lwaGVydGV4dA.dGFn"
	r.refusedToken(t, 401, token, "malformed", "encrypted", "Resource Parameter Compatibility Profile")
	r.wantNotLogged(t, "Y2lwaGVydGV4dA")
}

func TestAuth0sFinalSlash(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	bare := "http://" + testbed.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.RequestURI != "/.well-known/openid-configuration" { // so a doubled slash fails
			http.NotFound(w, req)
			return
		}
		fmt.Fprintf(w, `{"issuer":"http://%s/","jwks_uri":"%s/jwks"}`, req.Host, r.issuer.URL)
	}))
	site := func(url, option string) string {
		return testbed.Site(r.upstream.Addr, "issuer "+url+" {\npreset auth0\n"+option+"\n}")
	}
	r.start(t, site(bare, ""))
	token := r.token(t, testbed.Claims{"iss": bare + "/"})
	r.Stderr.Wait(t, `"warn"`, "ends in a slash")
	r.Get(t, metadataPath).Want(t, 200, `["`+bare+`"]`)
	r.refusedToken(t, 503, token, "jwks", bare+`/\"`, bare+`\"`)

	r.Reload(t, site(bare, "jwks_uri "+r.issuer.URL+"/jwks"))
	r.refusedToken(t, 401, token, "iss", `"got":"`+bare+`/"`, `"want":"`+bare+`"`, "final slash")

	r.Reload(t, site(bare+"/", ""))
	r.Get(t, metadataPath).Want(t, 200, `["`+bare+`/"]`)
	r.Call(t, token, "x").Want(t, 200)
}

func TestASharedClientIDDoesNotStandForAnAudience(t *testing.T) {
	t.Parallel()
	const client = "https://claude.ai/oauth/mcp-oauth-client-metadata"
	r := tuned(t, "preset keycloak\nclients "+client)
	r.Stderr.Wait(t, `"warn"`, client, "at every server")
	r.refusedToken(t, 401, r.token(t, testbed.Claims{"aud": nil, "azp": client}), "aud", "Audience mapper")
}

func TestActiveAloneIsNotEnough(t *testing.T) {
	t.Parallel()
	r, g := introspecting(t, "10s")
	r.refusedToken(t, 401, g.set("opaque-0123456789", object{"active": true}), "aud")
}

func TestTenantsThatShareAKeyDoNotShareTokens(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	tenant := func(name string) string {
		return fmt.Sprintf("issuer %[1]s/%[2]s {\njwks_uri %[1]s/jwks\naudience api-%[2]s\n}", r.issuer.URL, name)
	}
	r.start(t, testbed.Site(r.upstream.Addr, tenant("a"), tenant("b")))
	token := func(name, aud string) string {
		return r.token(t, testbed.Claims{"iss": r.issuer.URL + "/" + name, "aud": aud})
	}
	r.Call(t, token("a", "api-a"), "x").Want(t, 200)
	r.Call(t, token("b", "api-b"), "x").Want(t, 200)
	r.refusedToken(t, 401, token("b", "api-a"), "aud")
	r.refusedToken(t, 401, token("c", "api-a"), "iss")
}

func TestAThousandUnknownKeysCauseOneFetch(t *testing.T) {
	t.Parallel()
	r := tuned(t, "jwks_min_refresh 1h")
	r.Call(t, r.jwt, "x").Want(t, 200)
	_, rest, _ := strings.Cut(r.jwt, ".")
	for i := range 1000 {
		header := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"alg":"EdDSA","kid":"k%d"}`, i))
		r.Call(t, header+"."+rest, "x").Want(t, 401)
	}
	equal(t, "fetches", r.issuer.KeyFetches(), 2)
	r.Call(t, r.jwt, "x").Want(t, 200)
}

func TestEachStatusLetsTheClientRecover(t *testing.T) {
	t.Parallel()
	r, g := introspecting(t, "0")
	equal(t, "expired", challenge(t, r.refusedToken(t, 401, r.token(t, testbed.Claims{"exp": 1}), "exp"))["error"], "invalid_token")
	equal(t, "no token", challenge(t, r.refused(t, 401, "GET", "/mcp", ""))["error"], "")

	token := g.set("opaque-0123456789", r.activeAnswer("u1"))
	g.setDown(true)
	header := r.refusedToken(t, 503, token, "introspection").Header
	equal(t, "Retry-After and challenge", []string{header.Get("Retry-After"), header.Get("WWW-Authenticate")}, []string{"5", ""})
	g.setDown(false)
	r.Call(t, token, "x").Want(t, 200)
}

func TestTheUpstreamGetsItsOwnCredential(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := strings.Replace(r.site(), "header_up", "header_up Authorization \"Bearer upstream-secret\"\nheader_up", 1)
	r.start(t, withDirectives(site, "log"))
	r.Call(t, r.jwt, "x").Want(t, 200)
	equal(t, "Authorization", r.upstream.Last(t).Header.Values("Authorization"), []string{"Bearer upstream-secret"})
	r.Stderr.Wait(t, "handled request")
	r.wantNotLogged(t, r.jwt, "upstream-secret")
}
