package frappe_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	fake "github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
)

var pkceVerifier = strings.Repeat("v", 50)

// front is a site with a Binder before it.
type front struct {
	*testing.T
	site     *fake.Site
	handler  http.Handler
	verifier *frappe.Verifier
}

func newFront(t *testing.T, site *fake.Site, changes ...func(*frappe.BinderConfig)) front {
	t.Helper()
	cfg := frappe.BinderConfig{Site: site.Access(fake.BinderKey), Issuer: "https://erp.example.com"}
	for _, change := range changes {
		change(&cfg)
	}
	binder, err := frappe.NewBinder(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return front{t, site, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = binder.Serve(w, r, func(w http.ResponseWriter, r *http.Request) error {
			site.ServeHTTP(w, r)
			return nil
		})
	}), newVerifier(t, site, frappe.OAuth)}
}

func boundFront(t *testing.T, cfg fake.Config) front {
	return newFront(t, fake.New(t, cfg).Bind(t, resource))
}

// around skips the Binder.
func (f front) around() front {
	f.handler = f.site
	return f
}

type result struct {
	status  int
	code    string
	Error   string
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token"`
}

// send applies changes to params, where a nil value removes one. "basic" becomes that header.
func (f front) send(method, endpoint string, params url.Values, changes []url.Values) result {
	for _, change := range changes {
		maps.Copy(params, change)
	}
	basic := params["basic"]
	params.Del("basic")
	req := httptest.NewRequest(method, fake.Endpoint+endpoint+"?"+params.Encode(), nil)
	if method == "POST" {
		req = httptest.NewRequest(method, fake.Endpoint+endpoint, strings.NewReader(params.Encode()))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if basic != nil {
		req.SetBasicAuth(basic[0], basic[1])
	}
	req.Header.Set("Cookie", fake.Session(fake.Alice))
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, req)
	got := result{status: w.Code}
	_ = json.Unmarshal(w.Body.Bytes(), &got)
	if back, err := url.Parse(w.Header().Get("Location")); err == nil {
		got.code = back.Query().Get("code")
	}
	return got
}

func (f front) ask(method, endpoint string, changes ...url.Values) result {
	return f.send(method, endpoint, url.Values{
		"client_id": {fake.Client}, "response_type": {"code"}, "redirect_uri": {fake.RedirectURI}, "scope": {fake.Scope},
		"resource": {resource}, "code_challenge": {fake.Challenge(pkceVerifier)}, "code_challenge_method": {"S256"},
	}, changes)
}

func (f front) code(changes ...url.Values) string { return f.ask("GET", "approve", changes...).code }

func (f front) exchange(code string, changes ...url.Values) result {
	return f.send("POST", "get_token", url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "client_id": {fake.Client}, "redirect_uri": {fake.RedirectURI},
		"code_verifier": {pkceVerifier}, "resource": {resource},
	}, changes)
}

func (f front) refresh(token string, changes ...url.Values) result {
	return f.send("POST", "get_token", url.Values{
		"grant_type": {"refresh_token"}, "refresh_token": {token}, "client_id": {fake.Client}, "resource": {resource},
	}, changes)
}

func (f front) wantError(got result, code string) {
	f.Helper()
	if got.Error != code || got.status < 400 || got.code != "" || got.Access != "" {
		f.Errorf("got %+v, want %s", got, code)
	}
}

func (f front) wantToken(got result, reason frappe.Reason) result {
	f.Helper()
	if got.Access == "" {
		f.Fatalf("got %+v, want a token", got)
	}
	wantReason(f.T, f.verifier, reason, got.Access)
	return got
}

type refusedChange struct {
	change url.Values
	code   string
}

var wrongTargets = []refusedChange{
	{url.Values{"resource": {resource + "2"}}, "invalid_target"},
	{url.Values{"resource": {""}}, "invalid_target"},
	{url.Values{"resource": {resource, resource}}, "invalid_target"},
	{url.Values{"cmd": {"frappe.ping"}}, "invalid_request"},
	{url.Values{"client_id": {fake.Client, fake.OtherClient}}, "invalid_request"},
}

func TestAuthorizationNeedsResourceAndPKCE(t *testing.T) {
	f := boundFront(t, fake.Config{})
	for _, c := range append([]refusedChange{
		{url.Values{"resource": nil}, "invalid_target"},
		{url.Values{"scope": {"offline_access"}, "resource": nil}, "invalid_scope"},
		{url.Values{"client_id": {strings.ToUpper(fake.Client)}}, "invalid_request"},
		{url.Values{"code_challenge": nil}, "invalid_request"},
		{url.Values{"code_challenge_method": nil}, "invalid_request"},
		{url.Values{"code_challenge_method": {"plain"}}, "invalid_request"},
		{url.Values{"response_type": {"id_token token"}}, "unsupported_response_type"},
		{url.Values{"code": {f.around().code()}}, "invalid_request"},
	}, wrongTargets...) {
		for _, method := range []string{"GET", "POST"} {
			f.wantError(f.ask(method, "authorize", c.change), c.code)
			f.wantError(f.ask(method, "approve", c.change), c.code)
		}
	}
	f.wantToken(f.exchange(f.ask("POST", "approve", url.Values{"resource": {"https://MCP.example.com/mcp/"}}).code), accepted)
}

func TestASemicolonIsText(t *testing.T) {
	f := boundFront(t, fake.Config{})
	behind := f.handler
	f.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.RawQuery += "&state=a;b"
		behind.ServeHTTP(w, r)
	})
	if got := f.ask("GET", "approve"); got.code == "" {
		t.Errorf("got %+v", got)
	}
}

func TestBindingFollowsCodeAndRefresh(t *testing.T) {
	for _, cfg := range []fake.Config{{Version: 15}, {Hashed: true, Postgres: true}} {
		f := boundFront(t, cfg)
		code := f.code()
		for _, c := range append([]refusedChange{
			{url.Values{"resource": nil}, "invalid_target"},
			{url.Values{"code_verifier": nil}, "invalid_grant"},
			{url.Values{"code_verifier": {pkceVerifier + "x"}}, "invalid_grant"},
			{url.Values{"code": {strings.ToUpper(code)}}, "invalid_grant"},
			{url.Values{"client_id": {fake.OtherClient}}, "invalid_grant"},
			{url.Values{"redirect_uri": {"https://other.example"}}, "invalid_grant"}, // Frappe's refusal gives the code back.
			{url.Values{"grant_type": {"password"}, "username": {fake.Alice}}, "unsupported_grant_type"},
		}, wrongTargets...) {
			f.wantError(f.exchange(code, c.change), c.code)
		}
		first := f.wantToken(f.exchange(code), accepted)
		f.wantError(f.exchange(code), "invalid_grant")

		for _, c := range append([]refusedChange{
			{url.Values{"client_id": {fake.OtherClient}}, "invalid_grant"},
			{url.Values{"client_id": nil}, "invalid_grant"},
			{url.Values{"refresh_token": {first.Access}}, "invalid_grant"},
			{url.Values{"refresh_token": {fake.Hash(first.Refresh)}}, "invalid_grant"},
		}, wrongTargets...) {
			f.wantError(f.refresh(first.Refresh, c.change), c.code)
		}
		second := f.wantToken(f.refresh(first.Refresh), accepted)
		f.wantToken(first, frappe.ReasonInactive)
		f.wantError(f.refresh(first.Refresh), "invalid_grant")
		third := f.wantToken(f.refresh(second.Refresh, url.Values{"resource": nil}), accepted)

		f.site.Set(fake.Users, fake.Alice, fake.Row{"enabled": 0})
		f.wantError(f.refresh(third.Refresh), "invalid_grant")
		f.wantError(f.exchange(f.code()), "invalid_grant")
		f.site.Set(fake.Clients, fake.Client, fake.Row{fake.Resource: ""})
		f.wantError(f.refresh(third.Refresh), "invalid_target")
	}
}

func TestCodesLastTenMinutes(t *testing.T) {
	for _, zone := range []string{"America/New_York", "Asia/Kolkata"} {
		now := newClock(time.Now())
		f := boundFront(t, fake.Config{Zone: zone, Now: now.now})
		early, late := f.code(), f.code()
		now.add(10*time.Minute - time.Second)
		f.wantToken(f.exchange(early), accepted)
		now.add(2 * time.Second)
		f.wantError(f.exchange(late), "invalid_grant")
	}
}

func TestAWayAroundYieldsNoTokenThatCounts(t *testing.T) {
	f := boundFront(t, fake.Config{})
	f.wantError(f.exchange(f.around().code()), "invalid_target")
	unbound := f.wantToken(f.around().exchange(f.code()), frappe.ReasonAud)
	f.wantError(f.refresh(unbound.Refresh), "invalid_target")
	f.wantToken(f.around().refresh(f.exchange(f.code()).Refresh), frappe.ReasonAud)
	password := url.Values{"grant_type": {"password"}, "client_id": {fake.Client}, "username": {fake.Alice}, "scope": {fake.Scope}}
	f.wantToken(f.send("POST", "get_token/x", password, nil), frappe.ReasonAud)
}

func TestStoppingAtAnyCallBindsNoNewToken(t *testing.T) {
	for last := 0; ; last++ {
		f := boundFront(t, fake.Config{})
		first := f.exchange(f.code())
		before := f.site.Calls("")
		f.site.Intercept(func(_ string, w http.ResponseWriter, serve func(http.ResponseWriter)) {
			if f.site.Calls("") > before+last {
				w.WriteHeader(502)
			} else {
				serve(w)
			}
		})
		if f.refresh(first.Refresh).Access != "" {
			if last < 5 {
				t.Errorf("a refresh took only %d calls", last)
			}
			return
		}
		for _, row := range f.site.Rows(fake.Tokens)[1:] {
			if row[fake.Resource] != nil {
				t.Errorf("stopped after %d calls: %v", last, row)
			}
		}
	}
}

func TestBlankClientsKeepNativeBehaviour(t *testing.T) {
	blank := url.Values{"client_id": {fake.OtherClient}, "resource": nil, "code_challenge": nil, "code_verifier": nil, "client_secret": {"unchecked"}}
	withoutFields := newFront(t, fake.New(t, fake.Config{}), func(c *frappe.BinderConfig) { c.Site.APIKey = fake.ManagerKey })
	for _, f := range []front{boundFront(t, fake.Config{}), withoutFields} {
		before := writes(f.site)
		first := f.exchange(f.code(blank), blank)
		for range 2 { // Frappe does not rotate.
			if got := f.refresh(first.Refresh, blank); got.Access == "" || writes(f.site) != before {
				t.Errorf("got %+v and %d writes", got, writes(f.site)-before)
			}
		}
	}
}

func TestClientAuthenticationWorksAsAdvertised(t *testing.T) {
	f := boundFront(t, fake.Config{})
	basic := url.Values{"client_id": nil, "basic": {fake.Client, fake.ClientSecret}}
	for _, good := range []url.Values{basic, {"basic": {fake.Client, ""}}, {"client_secret": {fake.ClientSecret}}} {
		f.wantToken(f.exchange(f.code(), good), accepted)
	}
	for _, bad := range []url.Values{{"basic": {fake.Client, "wrong"}}, {"client_secret": {"wrong"}}, {"basic": {fake.OtherClient, fake.ClientSecret}}} {
		f.wantError(f.exchange(f.code(), bad), "invalid_client")
	}
	issued := f.exchange(f.code())
	f.send("POST", "revoke_token", url.Values{"token": {issued.Refresh}}, []url.Values{basic})
	f.wantToken(issued, frappe.ReasonInactive)
}

func TestRevokingARefreshTokenTakesTheClientID(t *testing.T) {
	f := boundFront(t, fake.Config{})
	issued := f.exchange(f.code())
	if got := f.send("POST", "revoke_token", url.Values{"token": {issued.Refresh}}, nil); got.status != http.StatusForbidden {
		t.Errorf("got %+v, want the site's refusal", got)
	}
	f.wantToken(issued, accepted)
	f.send("POST", "revoke_token", url.Values{"token": {issued.Refresh}, "client_id": {fake.Client}}, nil)
	f.wantToken(issued, frappe.ReasonInactive)
}

func TestBindingOffOnlyFixesAuthentication(t *testing.T) {
	for _, key := range []string{"", fake.VerifierKey} {
		f := newFront(t, fake.New(t, fake.Config{}).Bind(t, resource), func(c *frappe.BinderConfig) {
			if c.BindingOff, c.Site.APIKey = true, key; key == "" {
				c.Site.APISecret = ""
			}
		})
		f.wantToken(f.exchange(f.code(url.Values{"resource": nil}), url.Values{"basic": {fake.Client, fake.ClientSecret}}), frappe.ReasonAud)
	}
}

func TestACodeThatCannotBeBoundIsWithheld(t *testing.T) {
	f := boundFront(t, fake.Config{})
	for _, status := range []int{403, 200} { // Frappe answers 200 for a field that it lacks.
		f.site.Fail("set_value", status, `{"message":{}}`)
		f.wantError(f.ask("GET", "approve"), "temporarily_unavailable")
	}
	f.wantError(f.exchange(strings.Repeat("a", 64<<10)), "invalid_request")
}
