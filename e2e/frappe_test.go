package e2e

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const frappeSecret = "shared-0123456789abcdef0123456789"

// frappeRig is one of the examples, running between a fake site and an upstream.
type frappeRig struct {
	*testbed.Caddy
	site     *frappetest.Site
	upstream *testbed.Upstream
	config   string
	issuer   string // the site as clients reach it
}

// frappeExample returns an example without its log filter, so that the tests see
// what Caddy logs by default, and with access logs.
func frappeExample(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile("../examples/frappe-" + name + ".Caddyfile")
	check(t, err)
	_, sites, _ := strings.Cut(string(content), "\n}\n")
	return strings.ReplaceAll(sites, "\treverse_proxy", "\tlog\n\treverse_proxy")
}

func startFrappe(t *testing.T, example string, site *frappetest.Site, addr string, env ...string) *frappeRig {
	t.Helper()
	front := testbed.Addr(t)
	_, port, _ := net.SplitHostPort(addr)
	_, frontPort, _ := net.SplitHostPort(front)
	r := &frappeRig{site: site, upstream: testbed.NewUpstream(t), config: frappeExample(t, example), issuer: "http://" + front}
	r.Caddy = testbed.Start(t, r.config, testbed.At(addr), testbed.Env(append([]string{
		"PORT=" + port, "FRAPPE_PORT=" + frontPort, "MCP_UPSTREAM=" + r.upstream.Addr, "FRAPPE_UPSTREAM=" + site.Addr,
		"FRAPPE_URL=" + site.URL, "MCP_FRAPPE_SITE=" + frappetest.Name, "MCP_HTTP_SHARED_SECRET=" + frappeSecret,
		"FRAPPE_API_KEY=" + frappetest.VerifierKey, "FRAPPE_API_SECRET=" + frappetest.APISecret,
		"FRAPPE_BINDER_API_KEY=" + frappetest.BinderKey, "FRAPPE_BINDER_API_SECRET=" + frappetest.APISecret,
		"MCP_RESOURCE=http://" + addr + "/mcp", "MCP_OAUTH_RESOURCE_SERVER_URL=HTTP://" + addr + "/mcp/",
		"MCP_OAUTH_ISSUER_URL=" + r.issuer + "/", "MCP_OAUTH_REQUIRED_SCOPES=" + frappetest.Scope,
		"MCP_OAUTH_FRAPPE_CLIENT_ID=" + frappetest.Client,
	}, env...)...))
	return r
}

func startFrappeOAuth(t *testing.T, cfg frappetest.Config) *frappeRig {
	t.Helper()
	addr := testbed.Addr(t)
	return startFrappe(t, "oauth", frappetest.New(t, cfg).Bind(t, "http://"+addr+"/mcp"), addr)
}

func (r *frappeRig) wantNoSecretLogged(t *testing.T, secrets ...string) {
	t.Helper()
	r.Stop(t)
	for _, secret := range append(secrets, frappetest.APISecret, frappetest.ClientSecret, frappeSecret) {
		if strings.Contains(r.Stderr.String()+r.Stdout.String(), secret) {
			t.Errorf("%s was logged", secret)
		}
	}
}

func TestFrappeTrustedHeader(t *testing.T) {
	t.Parallel()
	site := frappetest.New(t, frappetest.Config{}).Bind(t, "https://mcp.example.com/mcp")
	r := startFrappe(t, "trusted-header", site, testbed.Addr(t))
	const as = "X-MCP-User-Email: "
	r.Call(t, frappeSecret, "search", as+"Alice@example.com").Want(t, 200)
	header := r.upstream.Last(t).Header
	equal(t, "identity", header.Get("X-MCP-User-Via")+" "+header.Get("X-MCP-User-Id")+header.Get("Authorization"), "trusted_header "+frappetest.Alice)
	equal(t, "address", header.Values("X-MCP-User-Email"), []string{frappetest.Alice})
	equal(t, "logged address", r.CallTo(t, "search").Email, frappetest.Alice)

	r.Post(t, "/mcp", testbed.ToolCall("search"), as+frappetest.Alice).Want(t, 401, "MCP_AUTHENTICATION_MISSING")
	r.Call(t, frappeSecret+"x", "search", as+frappetest.Alice).Want(t, 401, "MCP_AUTHENTICATION_INVALID")
	r.Call(t, frappeSecret, "search").Want(t, 403, "MCP_USER_IDENTITY_MISSING")
	r.Call(t, frappeSecret, "search", as+"guest@example.com").Want(t, 403, "MCP_USER_NOT_FOUND")
	r.Call(t, frappeSecret, "search", as+frappetest.Bob).Want(t, 403, "MCP_USER_DISABLED")
	r.Get(t, "/.well-known/oauth-protected-resource/mcp").Want(t, 404)

	site.Fail("", 401, `{"exc_type":"AuthenticationError"}`)
	down := r.Call(t, frappeSecret, "search", as+frappetest.Alice).Want(t, 503)
	equal(t, "Retry-After", down.Header.Get("Retry-After"), "5")
	r.Stderr.Wait(t, "check api_key")
	equal(t, "forwarded requests", len(r.upstream.Requests()), 1)
	r.wantNoSecretLogged(t)
}

func TestFrappeStartupChecks(t *testing.T) {
	t.Parallel()
	site := frappetest.New(t, frappetest.Config{})
	validated := testbed.Run(t, []string{"validate", "--adapter", "caddyfile", "--config", testbed.File(t, "Caddyfile",
		"http://localhost {\nmcp_auth {\nresource http://localhost/mcp\nfrappe "+site.URL+" {\napi_key a\napi_secret b\nshared_secret "+frappeSecret+"\n}\n}\n}")})
	equal(t, "status of validate and its calls", []int{validated.Code, site.Calls("")}, []int{0, 0})

	r := startFrappe(t, "oauth", site, testbed.Addr(t))
	r.Stderr.Wait(t, "start-up checks failed", "frappe setup")
	token := site.Token(r.Resource, nil)
	r.Call(t, token, "search").Want(t, 503)

	site.Bind(t, r.Resource)
	r.Stderr.Wait(t, "start-up checks passed")
	r.Call(t, token, "search").Want(t, 200)
	before := site.Calls("")
	r.Reload(t, r.config)
	r.Call(t, token, "search").Want(t, 200)
	equal(t, "calls after a reload", site.Calls("")-before, 1)

	r.Call(t, site.Token(r.Resource, frappetest.Row{"scopes": "all"}), "search").Want(t, 403, "insufficient_scope")
	r.Call(t, frappeSecret, "search", "X-MCP-User-Email: "+frappetest.Alice).Want(t, 401, "invalid_token")
}

// frappeBrowser follows redirects as Alice, until one leads back to the client.
func frappeBrowser(t *testing.T) auth.AuthorizationCodeFetcher {
	return func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		at, err := url.Parse(args.URL)
		for err == nil && !strings.HasPrefix(at.String(), frappetest.RedirectURI) {
			req := testbed.NewRequest(t, "GET", at.String(), "", "Cookie: "+frappetest.Session(frappetest.Alice))
			at, err = at.Parse(testbed.Send(t, req).Want(t, 302).Header.Get("Location"))
		}
		if err != nil {
			return nil, err
		}
		return &auth.AuthorizationResult{Code: at.Query().Get("code"), State: at.Query().Get("state")}, nil
	}
}

func TestFrappeSignInWithTheSDK(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		site   frappetest.Config
		secret *oauthex.ClientSecretAuth
	}{
		"v15 with a secret":   {frappetest.Config{Version: 15}, &oauthex.ClientSecretAuth{ClientSecret: frappetest.ClientSecret}},
		"v16 hashed, without": {frappetest.Config{Hashed: true, Zone: "Asia/Kolkata"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startFrappeOAuth(t, c.site)
			r.upstream.Otherwise(demo.NewServer(demo.ServerConfig{JSON: true}))
			var issued *oauth2.Token
			handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
				PreregisteredClient: &oauthex.ClientCredentials{ClientID: frappetest.Client, ClientSecretAuth: c.secret},
				RedirectURL:         frappetest.RedirectURI, AuthorizationCodeFetcher: frappeBrowser(t),
				// The first token counts as expired, so the SDK refreshes before its first call.
				NewTokenSource: func(ctx context.Context, cfg *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
					issued = token
					r.Call(t, token.AccessToken, "whoami")
					return cfg.TokenSource(ctx, &oauth2.Token{RefreshToken: token.RefreshToken}), nil
				},
			})
			check(t, err)
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(),
				&mcp.StreamableClientTransport{Endpoint: r.Resource, OAuthHandler: handler, DisableStandaloneSSE: true}, nil)
			check(t, err)
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "whoami"})
			check(t, err)
			contains(t, "whoami", demo.Text(result), frappetest.Alice)
			equal(t, "client of the first token", r.Calls(t, 2)[0].Azp, frappetest.Client)
			check(t, session.Close())

			source, err := handler.TokenSource(t.Context())
			check(t, err)
			refreshed, err := source.Token()
			check(t, err)
			r.Call(t, issued.AccessToken, "whoami").Want(t, 401)
			revoke := testbed.NewRequest(t, "POST", r.issuer+frappetest.Endpoint+"revoke_token", "token="+refreshed.RefreshToken,
				"Content-Type: application/x-www-form-urlencoded")
			revoke.SetBasicAuth(frappetest.Client, frappetest.ClientSecret)
			testbed.Send(t, revoke).Want(t, 200)
			r.Call(t, refreshed.AccessToken, "whoami").Want(t, 401)

			metadata := testbed.Send(t, testbed.NewRequest(t, "GET", r.issuer+"/.well-known/oauth-authorization-server", "")).Want(t, 200)
			equal(t, "offers registration", strings.Contains(metadata.Body, r.issuer+frappetest.Endpoint+"register_client"), c.site.Version != 15)
			equal(t, "offers introspection", strings.Contains(metadata.Body, "introspect"), false)
			r.wantNoSecretLogged(t, r.site.Rows(frappetest.Codes)[0]["name"].(string),
				issued.AccessToken, issued.RefreshToken, refreshed.AccessToken, refreshed.RefreshToken)
		})
	}
}

func TestFrappeOAuthFailuresLogNoSecret(t *testing.T) {
	t.Parallel()
	r := startFrappeOAuth(t, frappetest.Config{})
	const code = "c0deThatMustN0tBeL0ggedAnywhere"
	post := func(path string) *testbed.Response {
		return testbed.Send(t, testbed.NewRequest(t, "POST", r.issuer+path+"?code="+code, ""))
	}
	r.site.Intercept(func(string, http.ResponseWriter, func(http.ResponseWriter)) { panic(http.ErrAbortHandler) })
	post(frappetest.Endpoint+"get_token").Want(t, 502)
	post("/api/v2/method/frappe.integrations.oauth2.get_token").Want(t, 502)
	testbed.Send(t, testbed.NewRequest(t, "GET", r.issuer+frappetest.Endpoint+"authorize?client_id="+frappetest.Client, "")).Want(t, 503)
	r.Stderr.Wait(t, "handled OAuth request", "temporarily_unavailable")
	r.wantNoSecretLogged(t, code)
}

func TestFrappeConsumerGetsOnlyVerifiedAddresses(t *testing.T) {
	t.Parallel()
	issuer := testbed.NewIssuer(t)
	r := startFrappe(t, "consumer", frappetest.New(t, frappetest.Config{}), testbed.Addr(t), "OAUTH_ISSUER="+issuer.URL, "MCP_ALLOWED_EMAILS=*@example.com")
	as := func(verified any) string {
		return issuer.Token(t, r.Resource, testbed.Claims{"email": frappetest.Alice, "email_verified": verified})
	}
	r.Call(t, as(true), "search", "X-MCP-User-Email: "+frappetest.Bob).Want(t, 200)
	header := r.upstream.Last(t).Header
	equal(t, "what the server reads", append(header.Values("Authorization"), header.Values("X-MCP-User-Email")...), []string{"Bearer " + frappeSecret, frappetest.Alice})
	r.Call(t, as(false), "search").Want(t, 403)
	r.Call(t, as(nil), "search").Want(t, 403)
	r.wantNoSecretLogged(t)
}

func TestFrappeLearnsTheSchemeOnlyFromATrustedProxy(t *testing.T) {
	t.Parallel()
	for want, env := range map[string][]string{"https": nil, "http": {"FRAPPE_TRUSTED_PROXIES=192.0.2.1"}} {
		site := testbed.NewUpstream(t)
		r := startFrappe(t, "oauth", frappetest.New(t, frappetest.Config{}), testbed.Addr(t), append(env, "FRAPPE_UPSTREAM="+site.Addr)...)
		testbed.Send(t, testbed.NewRequest(t, "GET", r.issuer+"/login", "", "X-Forwarded-Proto: https"))
		equal(t, "scheme", site.Last(t).Header.Get("X-Forwarded-Proto"), want)
	}
}
