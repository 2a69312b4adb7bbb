package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestEveryPathAndMethodIsGuarded(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	for _, request := range []string{
		"POST /mcp", "GET /mcp", "DELETE /mcp", "PUT /mcp", "HEAD /mcp", "OPTIONS /mcp", "GET /", "POST /other",
		"POST /mcp/", "POST /MCP", "POST //mcp", "POST /mcp;a", "POST /mcp%2f", "POST /mcp/../x",
		// The public paths are compared exactly, and are public for reading only.
		"GET /health/", "GET /HEALTH", "GET //health", "GET /%68ealth", "GET /health/../mcp", "GET /x/../health", "POST /health",
	} {
		t.Run(request, func(t *testing.T) {
			method, path, _ := strings.Cut(request, " ")
			equal(t, "challenge", challenge(t, r.refused(t, 401, method, path, "")),
				map[string]string{"resource_metadata": r.URL + metadataPath + "/mcp"})
		})
	}
}

func TestBadTokensGetTheirReason(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// By default Caddy itself answers the oversized token, with 431.
	r.start(t, "{\nservers {\nmax_header_size 64KiB\n}\n}\n"+r.site())
	parts := strings.Split(r.jwt, ".")
	withHeader := func(header string) string {
		return base64.RawURLEncoding.EncodeToString([]byte(header)) + "." + parts[1] + "." + parts[2]
	}
	otherSignature := strings.Split(r.token(t, nil), ".")[2]
	ago := func(d time.Duration) int64 { return time.Now().Add(-d).Unix() }

	descriptions := map[string]string{}
	for _, tc := range []struct{ name, token, reason string }{
		{"three parts of nonsense", "a.b.c", "malformed"},
		{"over 16 KiB", r.token(t, testbed.Claims{"pad": strings.Repeat("x", 16<<10)}), ""},
		{"alg none", withHeader(`{"alg":"none","kid":"k"}`), "alg"},
		{"HMAC", withHeader(`{"alg":"HS256","kid":"k"}`), "alg"},
		{"unknown key", withHeader(`{"alg":"EdDSA","kid":"caller-text"}`), "kid"},
		{"another token's signature", parts[0] + "." + parts[1] + "." + otherSignature, "signature"},
		{"another issuer", r.token(t, testbed.Claims{"iss": "https://caller-text.example"}), "iss"},
		{"the issuer with a slash", r.token(t, testbed.Claims{"iss": r.issuer.URL + "/"}), "iss"},
		{"another audience", r.token(t, testbed.Claims{"aud": "https://caller-text.example"}), "aud"},
		{"no audience", r.token(t, testbed.Claims{"aud": nil}), "aud"},
		{"expired", r.token(t, testbed.Claims{"exp": ago(time.Hour)}), "exp"},
		{"no expiry", r.token(t, testbed.Claims{"exp": nil}), "exp"},
		{"not yet valid", r.token(t, testbed.Claims{"nbf": ago(-time.Hour)}), "nbf"},
		{"sender-bound", r.token(t, testbed.Claims{"cnf": object{"jkt": "thumbprint"}}), ""},
		{"neither subject nor client", r.token(t, testbed.Claims{"sub": nil, "azp": nil}), ""},
		{"almost the static token", staticToken + "x", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			resp := r.refused(t, 401, "POST", "/mcp", testbed.ToolCall("x"), testbed.Bearer(tc.token))
			params := challenge(t, resp)
			equal(t, "error", params["error"], "invalid_token")
			equal(t, "resource_metadata", params["resource_metadata"], r.URL+metadataPath+"/mcp")
			if answer := fmt.Sprint(resp); params["error_description"] == "" || strings.Contains(answer, "caller-text") {
				t.Errorf("want a description without the token's text: %s", answer)
			}
			if tc.reason == "" {
				return
			}
			r.Stderr.Wait(t, `"reason":"`+tc.reason+`"`)
			if earlier, ok := descriptions[tc.reason]; ok {
				equal(t, "description of the same reason", params["error_description"], earlier)
			}
			descriptions[tc.reason] = params["error_description"]
		})
	}
	r.wantNotLogged(t, parts[1], parts[2], staticToken)
	equal(t, "call log of callers who never signed in", r.Stdout.String(), "")
}

func TestAcceptedCredentials(t *testing.T) {
	t.Parallel()
	const hashed = "a-secret-known-by-its-digest"
	r := guarded(t, fmt.Sprintf("token hashed sha256:%x", sha256.Sum256([]byte(hashed))))
	for name, header := range map[string]string{
		"lower-case scheme":   "Authorization: bearer " + r.jwt,
		"upper-case scheme":   "Authorization: BEARER " + staticToken,
		"hashed static token": testbed.Bearer(hashed),
		"one audience of two": testbed.Bearer(r.token(t, testbed.Claims{"aud": []string{"other", r.Resource}})),
		"a client alone":      testbed.Bearer(r.token(t, testbed.Claims{"sub": nil, "email": nil})),
	} {
		t.Run(name, func(t *testing.T) { r.Post(t, "/mcp", testbed.ToolCall("x"), header).Want(t, 200, "done") })
	}
	r.Call(t, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(hashed))), "x").Want(t, 401)
}

func TestTwoCredentialsAreRefused(t *testing.T) {
	t.Parallel()
	r := guarded(t, "allow_query_token")
	for name, tc := range map[string]struct {
		path    string
		headers []string
	}{
		"two headers":      {"/mcp", []string{testbed.Bearer(r.jwt), testbed.Bearer(staticToken)}},
		"header and query": {"/mcp?token=" + staticToken, []string{testbed.Bearer(r.jwt)}},
		"two in the query": {"/mcp?token=" + staticToken + "&access_token=" + staticToken, nil},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "error", challenge(t, r.refused(t, 401, "GET", tc.path, "", tc.headers...))["error"], "invalid_request")
		})
	}
}

func TestRequiredScopes(t *testing.T) {
	t.Parallel()
	r := guarded(t, "scopes read write", "scopes_supported api://notes/read write extra")
	equal(t, "advertised", challenge(t, r.Get(t, "/mcp").Want(t, 401))["scope"], "api://notes/read write extra")

	short := testbed.Bearer(r.token(t, testbed.Claims{"scope": "write"}))
	params := challenge(t, r.refused(t, 403, "POST", "/mcp", testbed.ToolCall("x"), short))
	equal(t, "error", params["error"], "insufficient_scope")
	equal(t, "needed", params["scope"], "api://notes/read write")
	equal(t, "resource_metadata", params["resource_metadata"], r.URL+metadataPath+"/mcp")

	r.Call(t, r.token(t, testbed.Claims{"scope": "write other read"}), "x").Want(t, 200)
	r.Call(t, r.token(t, testbed.Claims{"scp": []string{"read", "write"}}), "x").Want(t, 200)
	r.Call(t, staticToken, "scopes are for people").Want(t, 200)
}

func TestStaticTokensAloneAdvertiseNothing(t *testing.T) {
	t.Parallel()
	c := testbed.Start(t, testbed.Site(testbed.NewUpstream(t).Addr, "token ci "+staticToken))
	equal(t, "challenge", c.Get(t, "/mcp").Want(t, 401).Header.Get("WWW-Authenticate"), "Bearer")
	c.Get(t, metadataPath+"/mcp").Want(t, 404)
	c.Call(t, staticToken, "x").Want(t, 200)
}

func TestARememberedTokenStillExpires(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, testbed.Site(r.upstream.Addr, "issuer "+r.issuer.URL+" {\nleeway 0s\n}"))
	var token string
	testbed.Eventually(t, "a short-lived token to be accepted", func() bool {
		token = r.token(t, testbed.Claims{"exp": time.Now().Unix() + 2})
		return r.Call(t, token, "x").Status == 200
	})
	testbed.Eventually(t, "the token to expire", func() bool { return r.Call(t, token, "x").Status == 401 })
}

func TestHandleErrorsCannotTurnARefusalIntoSuccess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, withDirectives(r.site(), "handle_errors {\nrespond sorry 200\n}"))
	challenge(t, r.refused(t, 401, "GET", "/mcp", ""))
	r.refused(t, 403, "GET", "/mcp", "", "Origin: https://other.example")
	r.refused(t, 400, "POST", "/mcp", "{", testbed.Bearer(r.jwt))
}

func TestSiteLevelGuardRunsBeforeHandleAndRouteBlocks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, withDirectives(r.site(), "handle /a {\nrespond inner\n}", "route /b {\nrespond inner\n}", "respond /c inner"))
	for _, path := range []string{"/a", "/b", "/c"} {
		r.Get(t, path).Want(t, 401)
		r.Get(t, path, testbed.Bearer(r.jwt)).Want(t, 200, "inner")
	}
}
