package frappe_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	fake "github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
)

func authorization(client string) string {
	return fake.Endpoint + "authorize?" + url.Values{
		"client_id": {client}, "response_type": {"code"}, "redirect_uri": {fake.RedirectURI}, "state": {"a+b&c=%26 d"},
		"resource": {resource}, "code_challenge": {fake.Challenge(pkceVerifier)}, "code_challenge_method": {"S256"},
	}.Encode()
}

// signedOut returns where a browser without a session is sent.
func (f front) signedOut(uri string) string {
	f.Helper()
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://inner.test"+uri, nil))
	if w.Code != http.StatusFound {
		f.Fatalf("got %d %s", w.Code, w.Body)
	}
	return w.Header().Get("Location")
}

func TestLoginReturnsToTheAddressThatTheBrowserUsed(t *testing.T) {
	site := fake.New(t, fake.Config{}).Bind(t, resource)
	for _, off := range []bool{false, true} {
		f := newFront(t, site, func(c *frappe.BinderConfig) { c.BindingOff = off })
		for _, client := range []string{fake.Client, fake.OtherClient} {
			uri := authorization(client)
			if got, want := f.signedOut(uri), "/login?redirect-to="+url.QueryEscape(uri); got != want {
				t.Errorf("binding off %t: got %s, want %s", off, got, want)
			}
		}
	}
}

func TestOtherRedirectsStayAsTheyAre(t *testing.T) {
	f := boundFront(t, fake.Config{})
	for _, location := range []string{"https://app.test/login?redirect-to=x", "/login?b=1&a=2", "/other?redirect-to=x"} {
		f.site.Intercept(func(call string, w http.ResponseWriter, serve func(http.ResponseWriter)) {
			if call != "authorize" {
				serve(w)
				return
			}
			w.Header().Set("Location", location)
			w.WriteHeader(http.StatusFound)
		})
		if got := f.signedOut(authorization(fake.Client)); got != location {
			t.Errorf("got %s, want %s", got, location)
		}
	}
}

func TestAHeldAnswerDropsTheProxysServerHeader(t *testing.T) {
	w := httptest.NewRecorder()
	w.Header().Set("Server", "Caddy")
	boundFront(t, fake.Config{}).handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://inner.test"+authorization(fake.Client), nil))
	if w.Code != http.StatusFound || w.Header().Get("Server") == "Caddy" {
		t.Errorf("got %d, Server %q", w.Code, w.Header()["Server"])
	}
}
