package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestCheckBrokenCaddyfiles(t *testing.T) {
	t.Parallel()
	issuer := testbed.NewIssuer(t)
	stateful := func() string { return testbed.Serve(t, demo.NewServer(demo.ServerConfig{})) }
	auth := func(options ...string) string {
		return "mcp_auth {\nresource {{url}}/mcp\nissuer ISSUER\n" + strings.Join(options, "\n") + "\n}\n"
	}
	proxy := func(upstream string, options ...string) string {
		return "reverse_proxy " + upstream + " {\n" + strings.Join(options, "\n") + "\n}\n"
	}
	upstream := stateful()
	good := proxy(upstream)
	const buffers, hurry = "response_buffers 1MiB", "--timeout=5s"

	for _, c := range []struct {
		name, site, path   string
		flags, want        []string
		failures, warnings int
	}{
		{name: "metadata hidden by a handle block", site: "handle /mcp* {\n" + auth() + good + "}", failures: 1,
			want: []string{"FAIL metadata", "an empty 200", "mcp_discovery"}},
		{name: "metadata answered by the site's app", site: "handle /mcp* {\n" + auth() + good + "}\nrespond <html>", failures: 1,
			want: []string{"FAIL metadata", "a web page", "mcp_discovery"}},
		{name: "no mcp_auth", site: good, failures: 1,
			want: []string{"FAIL challenge", "without any token", "mcp_auth {"}},
		{name: "no mcp_auth before a stateless server", site: proxy(testbed.Serve(t, demo.NewServer(demo.ServerConfig{Stateless: true}))), failures: 1,
			want: []string{"FAIL challenge", "without any token"}},
		{name: "a matcher that misses the final slash", site: "mcp_discovery\nhandle /mcp {\n" + auth() + good + "}\n" + good, failures: 1,
			want: []string{"FAIL guard", "/mcp/ answers without any token", "handle /mcp*"}},
		{name: "any token will do", site: "@anonymous not header Authorization *\nheader @anonymous WWW-Authenticate Bearer\nrespond @anonymous 401\n" + good, failures: 1, warnings: 1,
			want: []string{"FAIL guard", "made-up token is accepted"}},
		{name: "the Go SDK refuses the Host", site: auth() + proxy(upstream, "header_up Host mcp.example.com"), failures: 1,
			want: []string{"FAIL handshake", "Host header: 403", "header_up Host {upstream_hostport}"}},
		{name: "a 421 for the Host, as from the Python SDK", site: auth() + proxy(testbed.Serve(t, testbed.JSON(421, "Invalid Host header"))), failures: 1,
			want: []string{"FAIL handshake", "Host header: 421", "header_up Host {upstream_hostport}"}},
		{name: "upstream down", site: auth() + proxy(testbed.Addr(t)), failures: 1,
			want: []string{"FAIL handshake", "502", "reverse_proxy <host:port>"}},
		{name: "no reverse_proxy", site: auth(), failures: 1,
			want: []string{"FAIL handshake", "an empty 200", "reverse_proxy <host:port>"}},
		{name: "upstream has its endpoint elsewhere", site: auth() + proxy(testbed.Serve(t, http.NotFoundHandler())), failures: 1,
			want: []string{"FAIL handshake", "404", "No MCP server is at this path"}},
		{name: "upstream wants a token of its own", site: auth() + proxy(testbed.Serve(t, testbed.JSON(401, "who are you"))), failures: 1,
			want: []string{"FAIL token", "who are you", "header_up Authorization"}},
		{name: "sessions spread over two upstreams", site: auth() + proxy(upstream+" "+stateful(), "lb_policy round_robin"), failures: 1,
			want: []string{"FAIL session", "lb_policy"}},
		{name: "buffered stream", site: auth() + proxy(upstream, buffers), flags: []string{hurry}, failures: 1,
			want: []string{"FAIL stream", "response_buffers"}},
		{name: "buffered stateless stream", site: auth() + proxy(testbed.Serve(t, demo.NewServer(demo.ServerConfig{Stateless: true})), buffers), flags: []string{hurry}, failures: 1,
			want: []string{"FAIL stream", "response_buffers"}},
		{name: "buffered HTTP+SSE", site: auth() + proxy(testbed.Serve(t, checkSSE()), buffers), flags: []string{hurry}, failures: 1,
			want: []string{"FAIL handshake", "response_buffers"}},
		{name: "a login redirect in front", site: "redir * /login\n" + auth() + good, failures: 1,
			want: []string{"FAIL challenge", "302 redirect", "/login"}},
		{name: "basic_auth in front", site: "basic_auth {\nbob $2a$04$unused\n}\n" + auth() + good, failures: 1,
			want: []string{"FAIL challenge", "asks for Basic", "basic_auth"}},
		{name: "the challenge is dropped", site: "header -WWW-Authenticate\n" + auth() + good, warnings: 1,
			want: []string{"WARN challenge", "no WWW-Authenticate"}},
		{name: "URL with a final slash", site: auth() + good, path: "/", failures: 1,
			want: []string{"FAIL resource", "the final slash differs", "resource http"}},
		{name: "resource on another address", site: strings.Replace(auth(), "{{url}}", "http://"+testbed.Addr(t), 1) + good, failures: 3,
			want: []string{"FAIL metadata", "another address", "resource http"}},
		{name: "issuer with a final slash", site: strings.Replace(auth(), "ISSUER", "ISSUER/", 1) + good, failures: 2,
			want: []string{"FAIL issuer", "the final slash differs", "issuer " + issuer.URL}},
		{name: "issuer with a wrong path", site: strings.Replace(auth(), "ISSUER", "ISSUER/realms/x", 1) + good, failures: 2,
			want: []string{"FAIL issuer", "no metadata", "/authorize"}},
		{name: "wrong jwks_uri", site: strings.Replace(auth(), "ISSUER", "ISSUER {\njwks_uri ISSUER/nothing\n}", 1) + good, failures: 1,
			want: []string{"FAIL handshake", "503", "jwks_uri <url>"}},
		{name: "a scope that the token lacks", site: auth("scopes notes:read") + good, failures: 1,
			want: []string{"FAIL token", "lacks a scope", "scopes notes:read"}},
		{name: "origin not allowed", site: auth() + good, flags: []string{"--origin=http://localhost:6274"}, failures: 1,
			want: []string{"FAIL cors", "allowed_origins https://claude.ai http://localhost:6274"}},
		{name: "origin spelled as no browser does", site: auth() + good, flags: []string{"--origin=https://Claude.ai:443/"},
			want: []string{"ok cors", "https://claude.ai may"}},
		{name: "CORS header twice", site: "header {\n+Access-Control-Allow-Origin *\ndefer\n}\n" + auth() + good, warnings: 1,
			want: []string{"WARN cors", "2 times"}},
		{name: "CORS hides the challenge", site: "header -Access-Control-Expose-Headers\n" + auth() + good, warnings: 1,
			want: []string{"WARN cors", "does not expose WWW-Authenticate"}},
		{name: "CORS without the MCP headers", site: "header >Access-Control-Allow-Headers \"authorization, content-type\"\n" + auth() + good, warnings: 1,
			want: []string{"WARN cors", "mcp-protocol-version"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			caddy := testbed.Start(t, "{{url}} {\n"+strings.ReplaceAll(c.site, "ISSUER", issuer.URL)+"\n}")
			checkRun(t, caddy.Resource+c.path, issuer.Token(t, caddy.Resource, nil), c.flags...).ends(t, c.failures, c.warnings).has(t, c.want[0], c.want[1:]...)
		})
	}
}

func TestCheckBrokenIssuers(t *testing.T) {
	t.Parallel()
	issuer := testbed.NewIssuer(t)
	caddy := testbed.Start(t, testbed.Site(testbed.NewUpstream(t).Addr, "issuer "+issuer.URL, "scopes_supported notes:read"))
	const oauth, oidc = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	type fields = map[string]any
	type paths = map[string]http.HandlerFunc
	var healthy fields
	testbed.Send(t, testbed.NewRequest(t, "GET", issuer.URL+oauth, "")).Decode(t, &healthy)
	with := func(changes fields) http.HandlerFunc {
		doc := maps.Clone(healthy)
		maps.Copy(doc, changes)
		return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(doc) }
	}

	for _, c := range []struct {
		name               string
		answers            paths
		want               []string
		failures, warnings int
	}{
		{"only OpenID discovery", paths{oauth: http.NotFound, oidc: with(nil)}, []string{"note discovery", oauth + " answers 404"}, 0, 0},
		{"a web page for every path", paths{oauth: testbed.JSON(200, "<html>"), oidc: with(nil)}, []string{"WARN discovery", "a web page"}, 0, 1},
		{"dropped connections", paths{oauth: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }}, []string{"FAIL discovery", "closed"}, 1, 0},
		{"endless metadata", paths{oauth: testbed.JSON(200, strings.Repeat(" ", 2<<20))}, []string{"FAIL discovery", "too large"}, 1, 0},
		{"no PKCE", paths{oauth: with(fields{"code_challenge_methods_supported": nil})}, []string{"FAIL pkce", "pre-registered client", "facade"}, 1, 0},
		{"no registration", paths{oauth: with(fields{"registration_endpoint": nil, "client_id_metadata_document_supported": nil})}, []string{"WARN registration", "beforehand", "facade"}, 0, 1},
		{"Okta's registration", paths{oauth: with(fields{"registration_endpoint": issuer.URL + "/oauth2/v1/clients", "client_id_metadata_document_supported": nil})}, []string{"WARN registration", "API key"}, 0, 1},
		{"Frappe's registration", paths{oauth: with(fields{"token_endpoint": issuer.URL + "/api/method/frappe.integrations.oauth2.get_token", "client_id_metadata_document_supported": nil})}, []string{"WARN registration", "bound to no resource"}, 0, 1},
		{"no token endpoint", paths{oauth: with(fields{"token_endpoint": nil})}, []string{"FAIL issuer", "no token_endpoint"}, 1, 0},
		{"refresh needs offline_access", paths{oauth: with(fields{"scopes_supported": []string{"notes:read", "offline_access"}})}, []string{"note scopes", "scopes_supported notes:read offline_access"}, 0, 0},
		{"a scope that it does not know", paths{oauth: with(fields{"scopes_supported": []string{"openid"}})}, []string{"note scopes", "notes:read", "invalid_scope"}, 0, 0},
		{"keys missing", paths{"/jwks": http.NotFound}, []string{"FAIL keys", "404", "jwks_uri <url>"}, 1, 0},
		{"only a shared secret", paths{"/jwks": testbed.JSON(200, `{"keys":[{"kty":"oct","kid":"a","k":"AAAA"}]}`)}, []string{"FAIL keys", "no usable key"}, 1, 0},
		{"opaque tokens only", paths{oauth: with(fields{"jwks_uri": nil}), "/jwks": http.NotFound}, []string{"WARN keys", "introspection"}, 0, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			issuer.Fail(func(w http.ResponseWriter, r *http.Request) {
				if answer, ok := c.answers[r.URL.Path]; ok {
					answer(w, r)
					return
				}
				issuer.ServeHTTP(w, r)
			})
			checkRun(t, caddy.Resource, "").ends(t, c.failures, c.warnings).has(t, c.want[0], c.want[1:]...)
		})
	}
}

func TestCheckExplainsARefusedToken(t *testing.T) {
	t.Parallel()
	issuer := testbed.NewIssuer(t)
	caddy := testbed.Start(t, testbed.Site(testbed.Serve(t, demo.NewServer(demo.ServerConfig{})), "issuer "+issuer.URL))
	type claims = testbed.Claims
	token := func(changes claims) string { return issuer.Token(t, caddy.Resource, changes) }

	for name, c := range map[string]struct {
		token string
		want  []string
	}{
		"iss":           {token(claims{"iss": issuer.URL + "/"}), []string{"its iss is " + issuer.URL + "/, but the server names " + issuer.URL, "final slash"}},
		"aud":           {token(claims{"aud": []string{"api://notes"}}), []string{"its aud is api://notes, but the resource is " + caddy.Resource, "audience api://notes"}},
		"Keycloak":      {token(claims{"aud": "account"}), []string{"its aud is account", "Get a token for this resource"}},
		"exp":           {token(claims{"exp": 1000000000}), []string{"its exp was 2001-09-09T01:46:40Z"}},
		"no exp":        {token(claims{"exp": nil}), []string{"no exp"}},
		"nbf":           {token(claims{"nbf": time.Now().Add(time.Hour).Unix()}), []string{"its nbf"}},
		"Cognito":       {token(claims{"aud": nil, "azp": nil, "token_use": "access", "client_id": "c1"}), []string{"no aud", "preset cognito", "clients c1"}},
		"ID token":      {token(claims{"token_use": "id"}), []string{"an ID token"}},
		"sender-bound":  {token(claims{"cnf": claims{"jkt": "x"}}), []string{"bound to its sender", "names the remedy"}},
		"shared client": {token(claims{"aud": nil, "azp": "https://client.example/metadata"}), []string{"audience mapper", "no substitute"}},
		"encrypted":     {"eyJhbGciOiJkaXIifQ..aXY.Y2lwaGVy.dGFn", []string{"five parts", "Resource Parameter Compatibility Profile"}},
		"unknown key":   {testbed.NewIssuer(t).Token(t, caddy.Resource, claims{"iss": issuer.URL}), []string{"no EdDSA key with its kid"}},
	} {
		t.Run(name, func(t *testing.T) {
			checkRun(t, caddy.Resource, c.token).ends(t, 1, 0).has(t, "FAIL token refused", c.want...)
		})
	}
}
