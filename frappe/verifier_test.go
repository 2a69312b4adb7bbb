package frappe_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	fake "github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
)

const (
	resource     = "https://mcp.example.com/mcp"
	sharedSecret = "0123456789abcdef0123456789abcdef"
	tokenLookUp  = "get_list " + fake.Tokens
	accepted     = frappe.Reason("")
)

func newVerifier(t testing.TB, site *fake.Site, mode frappe.Mode, changes ...func(*frappe.Config)) *frappe.Verifier {
	t.Helper()
	cfg := frappe.Config{Site: site.Access(fake.VerifierKey), Mode: mode, SharedSecret: sharedSecret, ClientID: fake.Client, Resource: resource}
	for _, change := range changes {
		change(&cfg)
	}
	v, err := frappe.NewVerifier(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(v.Close)
	return v
}

func reasonOf(err error) frappe.Reason {
	if failure, ok := errors.AsType[*frappe.Error](err); ok {
		return failure.Reason
	}
	return accepted
}

func wantReason(t *testing.T, v *frappe.Verifier, want frappe.Reason, token string, email ...string) {
	t.Helper()
	if who, err := v.Verify(t.Context(), token, email); reasonOf(err) != want || (who == nil) == (err == nil) {
		t.Errorf("%q: got %v, %v; want reason %q", email, who, err, want)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for ", what)
		}
	}
}

// clock is a time that a test moves.
type clock struct{ unix atomic.Int64 }

func newClock(t time.Time) *clock {
	c := new(clock)
	c.unix.Store(t.Unix())
	return c
}

func (c *clock) now() time.Time      { return time.Unix(c.unix.Load(), 0) }
func (c *clock) add(d time.Duration) { c.unix.Add(int64(d / time.Second)) }

func TestTrustedHeader(t *testing.T) {
	for _, postgres := range []bool{false, true} {
		site := fake.New(t, fake.Config{Postgres: postgres}).Bind(t, resource)
		site.Add(fake.Users, fake.Row{"name": "one", "email": "twin@example.com", "enabled": 1})
		site.Add(fake.Users, fake.Row{"name": "two", "email": "twin@example.com", "enabled": 1})
		site.Add(fake.Users, fake.Row{"name": "gUEST", "email": "visitor@example.com", "enabled": 1})
		site.Add(fake.Users, fake.Row{"name": "k@k.example", "email": "k@k.example", "enabled": 1})
		v := newVerifier(t, site, frappe.TrustedHeader)
		for want, addresses := range map[frappe.Reason][]string{
			accepted:                  {fake.Alice, " ALICE@Example.com "},
			frappe.ReasonUserDisabled: {fake.Bob},
			frappe.ReasonUserNotFound: {
				"no@example.com", "admin@example.com", "guest@example.com", "twin@example.com", "visitor@example.com",
				"alice@éxample.com", "k@\u212a.example", "a@b", "o'b+x@c.d", `"a b"@c.d`, "a@[127.0.0.1]", "%@example.com",
			},
			frappe.ReasonUserMissing: {
				"", "a", ".a@b.c", "a..b@c.d", "álice@example.com", `"ab"@c.d`, "N <a@b.c>", "a@b.c,d@e.f", "a@b.c(x)",
				"a@", "@b", "a@b@c", "a@b.c.", "<a@b.c>", "Administrator", strings.Repeat("a", 251) + "@b.c",
			},
		} {
			for _, address := range addresses {
				wantReason(t, v, want, sharedSecret, address)
			}
		}
		wantReason(t, v, frappe.ReasonUserMissing, sharedSecret)
		wantReason(t, v, frappe.ReasonUserMissing, sharedSecret, fake.Alice, fake.Alice)

		before := site.Calls("")
		for _, token := range []string{"", sharedSecret[1:], sharedSecret + "0", site.Token(resource, nil)} {
			wantReason(t, v, frappe.ReasonSecret, token, fake.Alice)
			wantReason(t, v, frappe.ReasonSecret, token)
		}
		if site.Calls("") != before {
			t.Error("a caller without the secret caused a look-up")
		}
	}
}

func TestTokenRules(t *testing.T) {
	for _, cfg := range []fake.Config{{Version: 15}, {Hashed: true, Zone: "Asia/Kolkata"}, {Postgres: true, Zone: "Pacific/Auckland"}} {
		site := fake.New(t, cfg).Bind(t, resource)
		v := newVerifier(t, site, frappe.OAuth)
		for name, c := range map[string]struct {
			changes fake.Row
			want    frappe.Reason
		}{
			"revoked":           {fake.Row{"status": "Revoked"}, frappe.ReasonInactive},
			"just expired":      {fake.Row{"expiration_time": site.Datetime(time.Now().Add(-time.Second))}, frappe.ReasonExp},
			"about to expire":   {fake.Row{"expiration_time": site.Datetime(time.Now().Add(5 * time.Minute).Truncate(time.Second))}, accepted},
			"no expiry":         {fake.Row{"expiration_time": nil}, accepted},
			"unreadable expiry": {fake.Row{"expiration_time": "soon"}, frappe.ReasonUnavailable},
			"other client":      {fake.Row{"client": fake.OtherClient}, frappe.ReasonClient},
			"unbound":           {fake.Row{fake.Resource: nil}, frappe.ReasonAud},
			"other resource":    {fake.Row{fake.Resource: resource + "2"}, frappe.ReasonAud},
			"other spelling":    {fake.Row{fake.Resource: "https://MCP.example.com:443/mcp/"}, accepted},
			"disabled user":     {fake.Row{"user": fake.Bob}, frappe.ReasonSub},
			"deleted user":      {fake.Row{"user": "gone@example.com"}, frappe.ReasonSub},
			"Guest":             {fake.Row{"user": "Guest"}, frappe.ReasonSub},
			"Administrator":     {fake.Row{"user": "Administrator"}, frappe.ReasonSub},
		} {
			t.Run(name, func(t *testing.T) { wantReason(t, v, c.want, site.Token(resource, c.changes)) })
		}

		token := site.Token(resource, fake.Row{"scopes": "a,b c"})
		before := site.Calls("")
		who, err := v.Verify(t.Context(), token, []string{fake.Bob})
		if err != nil || who.Subject != fake.Alice || who.Client != fake.Client || who.Issuer != site.URL || len(who.Scopes) != 3 ||
			(time.Until(who.Expires)-time.Hour).Abs() > 5*time.Minute {
			t.Errorf("got %+v, %v", who, err)
		}
		if calls := site.Calls("") - before; calls != 1 {
			t.Errorf("a token took %d calls", calls)
		}
		wantReason(t, v, frappe.ReasonInactive, strings.ToUpper(token))
		wantReason(t, v, frappe.ReasonInactive, sharedSecret, fake.Alice)
		wantReason(t, v, frappe.ReasonMalformed, fake.Hash(token))
		wantReason(t, v, frappe.ReasonMalformed, token+" ")
		site.Set(fake.Clients, fake.Client, fake.Row{fake.Resource: ""})
		wantReason(t, v, frappe.ReasonAud, token)
	}
}

func TestExpiryInTheHourThatDaylightSavingSkips(t *testing.T) {
	now := newClock(time.Date(2027, 3, 14, 6, 45, 0, 0, time.UTC)) // 01:45 in New York
	site := fake.New(t, fake.Config{Now: now.now}).Bind(t, resource)
	v, token := newVerifier(t, site, frappe.OAuth), site.Token(resource, fake.Row{"expiration_time": "2027-03-14 02:30:00"})
	wantReason(t, v, accepted, token)
	now.add(20 * time.Minute) // 03:05
	wantReason(t, v, frappe.ReasonExp, token)
}

func TestCacheEndsWithItsTTLOrTheToken(t *testing.T) {
	now := newClock(time.Now())
	site := fake.New(t, fake.Config{Now: now.now}).Bind(t, resource)
	v := newVerifier(t, site, frappe.OAuth, func(c *frappe.Config) { c.CacheTTL = time.Minute })
	short := site.Token(resource, fake.Row{"expiration_time": site.Datetime(now.now().Add(10 * time.Second))})
	long := site.Token(resource, nil)
	wantReason(t, v, accepted, short)
	wantReason(t, v, accepted, long)
	now.add(10 * time.Second)
	wantReason(t, v, frappe.ReasonExp, short)
	site.Set(fake.Tokens, "", fake.Row{"status": "Revoked"})
	wantReason(t, v, accepted, long)
	now.add(50 * time.Second)
	wantReason(t, v, frappe.ReasonInactive, long)
}

func TestAFailingSiteIsNeverAVerdict(t *testing.T) {
	site := fake.New(t, fake.Config{}).Bind(t, resource)
	v, token := newVerifier(t, site, frappe.OAuth), site.Token(resource, nil)
	wantReason(t, v, accepted, token)
	answers := []struct {
		status int
		body   string
	}{
		{401, `{"exc_type":"AuthenticationError"}`}, {403, `{"exc_type":"` + token + `"}`}, {500, "<p>" + token}, {302, ""},
		{200, "<html>"}, {200, "{}"}, {200, `{"message":null}`}, {200, `{"message":"` + token + `"}`},
	}
	for _, answer := range answers {
		site.Fail("", answer.status, answer.body)
		if _, err := v.Verify(t.Context(), token, nil); reasonOf(err) != frappe.ReasonUnavailable || strings.Contains(err.Error(), token) {
			t.Errorf("%v: got %v", answer, err)
		}
	}
	if stats := v.Stats(); stats.Failures != uint64(len(answers)) || stats.Lookups != stats.Failures+1 {
		t.Errorf("got %+v", stats)
	}
}

func TestStartupNamesTheRemedy(t *testing.T) {
	client := func(changes fake.Row) func(*fake.Site, *frappe.Config) {
		return func(s *fake.Site, _ *frappe.Config) { s.Set(fake.Clients, fake.Client, changes) }
	}
	for remedy, spoil := range map[string]func(*fake.Site, *frappe.Config){
		"check api_key":      func(_ *fake.Site, c *frappe.Config) { c.Site.APISecret = "wrong" },
		frappe.VerifierRole:  func(_ *fake.Site, c *frappe.Config) { c.Site.APIKey = fake.PlainKey },
		"the option site":    func(_ *fake.Site, c *frappe.Config) { c.Site.Name = "other.test" },
		"App Client ID":      func(_ *fake.Site, c *frappe.Config) { c.ClientID = strings.ToUpper(fake.Client) },
		"Authorization Code": client(fake.Row{"grant_type": "Implicit"}),
		"Response Type":      client(fake.Row{"response_type": "Token"}),
		"bind it with":       client(fake.Row{fake.Resource: resource + "2"}),
		"Code: the site answered 417 DataError; the field": func(s *fake.Site, _ *frappe.Config) {
			s.Set("Custom Field", fake.Codes+"-"+fake.Resource, fake.Row{"name": "removed"})
		},
		"option time_zone": func(s *fake.Site, _ *frappe.Config) { s.Fail("get_single_value", 200, `{"message":"Mars/Olympus"}`) },
	} {
		site := fake.New(t, fake.Config{}).Bind(t, resource)
		v := newVerifier(t, site, frappe.OAuth, func(c *frappe.Config) { spoil(site, c) })
		_, err := v.Verify(t.Context(), site.Token(resource, nil), nil)
		if reasonOf(err) != frappe.ReasonStartup || !strings.Contains(err.Error(), remedy) || v.Stats().Startup != frappe.StartupFailing {
			t.Errorf("%s: got %v", remedy, err)
		}
	}
}

func TestStartupTellsAMissingRoleFromASmallSite(t *testing.T) {
	for _, absent := range [][]string{nil, {fake.Bob}} {
		site := fake.New(t, fake.Config{}).Bind(t, resource)
		site.Delete(fake.Users, absent...)
		with := func(key string) *frappe.Verifier {
			return newVerifier(t, site, frappe.TrustedHeader, func(c *frappe.Config) { c.Site.APIKey = key })
		}
		for _, key := range []string{fake.VerifierKey, fake.ManagerKey, fake.AdminKey} {
			wantReason(t, with(key), accepted, sharedSecret, fake.Alice)
		}
		if absent == nil && site.Calls("get_doc_permissions") > 0 {
			t.Error("a list of several users was not enough")
		}
		_, err := with(fake.PlainKey).Verify(t.Context(), sharedSecret, []string{fake.Bob})
		if reasonOf(err) != frappe.ReasonStartup || !strings.Contains(err.Error(), frappe.VerifierRole) {
			t.Errorf("without %v: got %v", absent, err)
		}
	}
}

func TestAKeyThatLostItsRoleIsNoVerdictOnAUser(t *testing.T) {
	site := fake.New(t, fake.Config{}).Bind(t, resource)
	v := newVerifier(t, site, frappe.TrustedHeader)
	wantReason(t, v, frappe.ReasonUserDisabled, sharedSecret, fake.Bob)
	site.Withdraw(frappe.VerifierRole, fake.Users)
	_, err := v.Verify(t.Context(), sharedSecret, []string{fake.Bob})
	if reasonOf(err) != frappe.ReasonUnavailable || !strings.Contains(err.Error(), frappe.VerifierRole) {
		t.Errorf("got %v", err)
	}
}

// holdLookUps keeps token look-ups at the site until release is called.
func holdLookUps(t *testing.T, site *fake.Site, n int64) (release func()) {
	gate := make(chan struct{})
	var seen atomic.Int64
	site.Intercept(func(_ string, w http.ResponseWriter, serve func(http.ResponseWriter)) {
		if seen.Add(1) <= n {
			<-gate
		}
		serve(w)
	})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

func patient(c *frappe.Config) { c.Site.Timeout = time.Minute }

func TestIdenticalLookUpsShareACallThatOutlivesItsStarter(t *testing.T) {
	site := fake.New(t, fake.Config{}).Bind(t, resource)
	v, token := newVerifier(t, site, frappe.OAuth, patient), site.Token(resource, nil)
	wantReason(t, v, accepted, token)
	before, release := site.Calls(tokenLookUp), holdLookUps(t, site, 1)
	gone, leave := context.WithCancel(t.Context())
	leave()
	for range 20 {
		if _, err := v.Verify(gone, token, nil); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
	eventually(t, "the look-up", func() bool { return site.Calls(tokenLookUp) > before })
	if stats := v.Stats(); stats.Lookups != 2 || stats.Failures != 0 {
		t.Errorf("got %+v", stats)
	}
	release()
	wantReason(t, v, accepted, token)
}

func TestJunkNeitherSwampsTheSiteNorLocksOutKnownTokens(t *testing.T) {
	site := fake.New(t, fake.Config{}).Bind(t, resource)
	v, token := newVerifier(t, site, frappe.OAuth, patient), site.Token(resource, nil)
	wantReason(t, v, accepted, token)
	const junk, slots = 1000, 8
	before, release := site.Calls(tokenLookUp), holdLookUps(t, site, slots)
	var flood sync.WaitGroup
	for i := range junk {
		flood.Go(func() {
			if _, err := v.Verify(t.Context(), fmt.Sprintf("junk%026d", i), nil); reasonOf(err) != frappe.ReasonBusy && reasonOf(err) != frappe.ReasonInactive {
				t.Error(err)
			}
		})
	}
	eventually(t, "a full lane", func() bool { return site.Calls(tokenLookUp) == before+slots })
	wantReason(t, v, accepted, token)
	eventually(t, "the rest to be shed", func() bool { return v.Stats().Shed == junk-slots })
	release()
	flood.Wait()
	if calls := site.Calls(tokenLookUp) - before; calls != slots+1 {
		t.Errorf("the site got %d look-ups", calls)
	}
	wantReason(t, v, accepted, site.Token(resource, nil))
}
