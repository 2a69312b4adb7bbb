package demo_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const (
	callback = "http://localhost:6274/oauth/callback"
	resource = "https://mcp.example.com/mcp"
	verifier = "a-verifier-of-forty-three-characters-or-more"
)

// flow is a registered client. Its steps take changes to their parameters.
type flow struct {
	issuer *testbed.Issuer
	client string
}

func send(t *testing.T, method, url, body string, headers ...string) *testbed.Response {
	t.Helper()
	return testbed.Send(t, testbed.NewRequest(t, method, url, body, headers...))
}

func register(t *testing.T) flow {
	t.Helper()
	issuer := testbed.NewIssuer(t)
	var client struct {
		ID string `json:"client_id"`
	}
	send(t, "POST", issuer.URL+"/register", `{"redirect_uris":["`+callback+`"]}`).Want(t, 201).Decode(t, &client)
	return flow{issuer, client.ID}
}

func encode(pairs ...string) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		values.Set(pairs[i], pairs[i+1])
	}
	return values.Encode()
}

func (f flow) authorize(t *testing.T, changes ...string) (*testbed.Response, url.Values) {
	t.Helper()
	resp := send(t, "GET", f.issuer.URL+"/authorize?"+encode(append([]string{
		"client_id", f.client, "redirect_uri", callback, "response_type", "code", "resource", resource, "scope", "a b",
		"code_challenge", oauth2.S256ChallengeFromVerifier(verifier), "code_challenge_method", "S256",
	}, changes...)...), "")
	back, err := url.Parse(resp.Header.Get("Location"))
	if err != nil {
		t.Fatal(err)
	}
	return resp, back.Query()
}

func (f flow) token(t *testing.T, changes ...string) *testbed.Response {
	t.Helper()
	return send(t, "POST", f.issuer.URL+"/token", encode(append([]string{
		"grant_type", "authorization_code", "client_id", f.client, "redirect_uri", callback, "code_verifier", verifier,
	}, changes...)...), "Content-Type: application/x-www-form-urlencoded")
}

func TestCodesAndRefreshTokensWorkOnce(t *testing.T) {
	f := register(t)
	keys, err := keyfunc.NewJWKSetJSON([]byte(send(t, "GET", f.issuer.URL+"/jwks", "").Body))
	if err != nil {
		t.Fatal(err)
	}
	_, back := f.authorize(t)
	grant := []string{"code", back.Get("code")}
	for range 3 {
		var token oauth2.Token
		f.token(t, grant...).Want(t, 200).Decode(t, &token)
		f.token(t, grant...).Want(t, 400, "invalid_grant")

		claims := jwt.MapClaims{}
		_, err := jwt.ParseWithClaims(token.AccessToken, claims, keys.Keyfunc, jwt.WithIssuer(f.issuer.URL), jwt.WithAudience(resource))
		if err != nil || claims["scope"] != "a b" || claims["azp"] != f.client {
			t.Fatalf("claims %v, error %v", claims, err)
		}
		grant = []string{"grant_type", "refresh_token", "refresh_token", token.RefreshToken}
	}
}

func TestBadAuthorizationRequestsGetNoCode(t *testing.T) {
	f := register(t)
	for _, tc := range []struct {
		param, value string
		status       int
		want         string
	}{
		{"client_id", "stranger", http.StatusBadRequest, ""},
		{"redirect_uri", "http://localhost:1/other", http.StatusBadRequest, ""},
		{"response_type", "token", http.StatusFound, "unsupported_response_type"},
		{"code_challenge_method", "plain", http.StatusFound, "invalid_request"},
		{"code_challenge", "", http.StatusFound, "invalid_request"},
		{"resource", "", http.StatusFound, "invalid_target"},
	} {
		resp, back := f.authorize(t, tc.param, tc.value)
		if resp.Status != tc.status || back.Get("error") != tc.want || back.Has("code") {
			t.Errorf("%s=%s: status %d, redirect %v", tc.param, tc.value, resp.Status, back)
		}
	}
}

func TestACodeIsBoundToItsRequest(t *testing.T) {
	f := register(t)
	for param, want := range map[string]string{
		"code_verifier": "invalid_grant", "client_id": "invalid_grant", "redirect_uri": "invalid_grant",
		"resource": "invalid_target", "grant_type": "unsupported_grant_type",
	} {
		t.Run(param, func(t *testing.T) {
			_, back := f.authorize(t)
			f.token(t, "code", back.Get("code"), param, "other").Want(t, 400, want)
		})
	}
}

func TestOnlyLoopbackIsServed(t *testing.T) {
	if _, err := demo.NewIssuer("https://auth.example.com"); err == nil {
		t.Error("an issuer was made for a public origin")
	}
	at := testbed.NewIssuer(t).URL
	send(t, "GET", at+"/jwks", "", "Host: rebound.example").Want(t, 421)
	send(t, "GET", at+"/jwks", "", "Origin: https://page.example").Want(t, 403)
	send(t, "POST", at+"/register", `{"redirect_uris":["https://page.example/"]}`).Want(t, 400, "invalid_redirect_uri")

	const inspector = "http://localhost:6274"
	h := send(t, "OPTIONS", at+"/register", "", "Origin: "+inspector, "Access-Control-Request-Headers: content-type").Want(t, 204).Header
	if h.Get("Access-Control-Allow-Origin") != inspector || h.Get("Access-Control-Allow-Headers") != "content-type" {
		t.Errorf("the preflight's headers: %v", h)
	}
}
