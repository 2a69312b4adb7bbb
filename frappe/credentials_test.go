package frappe_test

import (
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	fake "github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
)

func bindingOff(c *frappe.BinderConfig) { c.BindingOff, c.Site.APIKey = true, fake.VerifierKey }
func withoutKey(c *frappe.BinderConfig) { c.BindingOff, c.Site.APIKey, c.Site.APISecret = true, "", "" }

func TestASiteThatEnforcesTheClientsMethod(t *testing.T) {
	for name, c := range map[string]struct {
		client string
		change func(*frappe.BinderConfig)
		want   frappe.Reason
	}{
		"bound":       {fake.Client, func(*frappe.BinderConfig) {}, accepted},
		"blank":       {fake.OtherClient, func(*frappe.BinderConfig) {}, frappe.ReasonClient},
		"binding off": {fake.Client, bindingOff, frappe.ReasonAud},
		"no key":      {fake.Client, withoutKey, frappe.ReasonAud},
	} {
		for method, credentials := range map[string]func(secret string) url.Values{
			"Client Secret Basic": func(secret string) url.Values { return url.Values{"client_id": nil, "basic": {c.client, secret}} },
			"Client Secret Post":  func(secret string) url.Values { return url.Values{"client_id": {c.client}, "client_secret": {secret}} },
		} {
			t.Run(name+"/"+method, func(t *testing.T) {
				f := newFront(t, fake.New(t, fake.Config{ClientAuth: true}).Bind(t, resource), c.change)
				f.site.Set(fake.Clients, "", fake.Row{"token_endpoint_auth_method": method})
				id, good := url.Values{"client_id": {c.client}}, credentials(fake.ClientSecret)
				code := f.code(id)
				f.wantError(f.exchange(code, credentials("wrong")), "invalid_client")
				f.wantError(f.exchange(code, id), "invalid_client")
				first := f.wantToken(f.exchange(code, good), c.want)
				second := f.wantToken(f.refresh(first.Refresh, good), c.want)
				f.send("POST", "revoke_token", url.Values{"token": {second.Access}}, []url.Values{good})
				f.wantToken(second, frappe.ReasonInactive)
			})
		}
	}
}

func TestASiteThatTakesTheFormIsAskedOnce(t *testing.T) {
	f := boundFront(t, fake.Config{Version: 15})
	code, basic := f.code(), url.Values{"basic": {fake.Client, fake.ClientSecret}}
	f.wantError(f.exchange(code, basic, url.Values{"redirect_uri": {"https://other.example"}}), "invalid_grant")
	if f.wantToken(f.exchange(code, basic), accepted); f.site.Calls("get_token") != 2 {
		t.Errorf("two requests became %d", f.site.Calls("get_token"))
	}
}

func TestWithoutAKeySecretsAreAdvertisedIfTheSiteChecksThem(t *testing.T) {
	for _, checks := range []bool{false, true} {
		w := httptest.NewRecorder()
		newFront(t, fake.New(t, fake.Config{ClientAuth: checks}), withoutKey).handler.
			ServeHTTP(w, httptest.NewRequest("GET", "/.well-known/oauth-authorization-server", nil))
		if w.Code != 200 || strings.Contains(w.Body.String(), "client_secret_basic") != checks {
			t.Errorf("the site checks: %v; got %d %s", checks, w.Code, w.Body)
		}
	}
}
