package verify_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

const (
	opaqueToken  = "opaque+token/0123456789="
	deskURL      = "https://desk.test"
	deskPassword = "pass word:+/é"
)

func activeAnswer() members {
	return members{"active": true, "aud": guardedURL, "sub": "u1", "client_id": "c1", "exp": time.Now().Add(time.Hour).Unix()}
}

// helpDesk is an issuer's metadata and introspection endpoint, as a transport:
// no request leaves the process.
type helpDesk struct {
	mu       sync.Mutex
	status   int
	answer   string
	metadata members
	asked    []*http.Request // with their forms parsed
}

func newHelpDesk() *helpDesk {
	d := &helpDesk{metadata: members{"introspection_endpoint": deskURL + "/introspect"}}
	d.say(200, activeAnswer())
	return d
}

func (d *helpDesk) say(status int, answer members) {
	text, _ := json.Marshal(answer)
	d.sayText(status, string(text))
}

func (d *helpDesk) sayText(status int, answer string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.status, d.answer = status, answer
}

func (d *helpDesk) RoundTrip(r *http.Request) (*http.Response, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w := httptest.NewRecorder()
	if r.Method == http.MethodGet {
		_ = json.NewEncoder(w).Encode(d.metadata.with(members{"issuer": "https://" + r.URL.Host}))
		return w.Result(), nil
	}
	_ = r.ParseForm()
	d.asked = append(d.asked, r)
	if d.status == 0 {
		return nil, errors.New("no route for " + r.PostForm.Encode())
	}
	w.Header().Set("Location", "https://elsewhere.test")
	w.WriteHeader(d.status)
	_, _ = io.WriteString(w, d.answer)
	return w.Result(), nil
}

func (d *helpDesk) wantAsked(t *testing.T, n int) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.asked) != n {
		t.Fatalf("the issuer was asked %d times, want %d", len(d.asked), n)
	}
}

func (d *helpDesk) introspector(t testing.TB, issuer verify.JWTConfig, ttl time.Duration) *verify.Introspector {
	t.Helper()
	cfg := verify.IntrospectionConfig{CacheTTL: &ttl, Transport: d}
	if issuer.Preset != "google" {
		cfg.ClientID, cfg.ClientSecret = "rs:1", deskPassword
	}
	v, err := verify.NewIntrospector(issuer, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func opaqueOnly(t *testing.T, ttl time.Duration) (*helpDesk, *verify.Issuers) {
	d := newHelpDesk()
	return d, combine(t, d.introspector(t, verify.JWTConfig{Issuer: deskURL, Resource: guardedURL, Clients: []string{"c1"}}, ttl))
}

func TestIntrospectionAsksAsRFC7662Says(t *testing.T) {
	d, v := opaqueOnly(t, time.Minute)
	d.say(200, activeAnswer().with(members{"scope": "a b", "jti": opaqueToken, "tenant": "t1"}))
	id := passes(t, v, opaqueToken)
	if got := fmt.Sprintln(id.Via, id.ID, id.Issuer, id.Client, id.Scopes, id.Claims()["tenant"]); got != "oauth u1 https://desk.test c1 [a b] t1\n" {
		t.Errorf("identity: %s", got)
	}
	if raw := string(id.RawClaims()); strings.Contains(raw, opaqueToken) {
		t.Errorf("the token is kept: %s", raw)
	}
	r := d.asked[0]
	user, password, _ := r.BasicAuth()
	got := fmt.Sprintln(r.URL, user, password, r.PostForm)
	if want := deskURL + "/introspect rs%3A1 pass+word%3A%2B%2F%C3%A9 map[token:[" + opaqueToken + "] token_type_hint:[access_token]]\n"; got != want {
		t.Errorf("request: %swant %s", got, want)
	}
	if n := testing.AllocsPerRun(100, func() { _, _ = v.Verify(t.Context(), opaqueToken) }); n != 0 {
		t.Errorf("a cached answer takes %v allocations", n)
	}
}

func TestAnActiveTokenStillMeetsEveryRule(t *testing.T) {
	for name, c := range map[string]struct {
		changes members
		reason  verify.Reason
	}{
		"no exp":                     {members{"exp": nil}, ""},
		"its own issuer":             {members{"iss": deskURL, "token_type": "bearer"}, ""},
		"only a client":              {members{"sub": nil}, ""},
		"inactive":                   {members{"active": false}, verify.ReasonInactive},
		"no audience":                {members{"aud": nil}, verify.ReasonAud},
		"another audience":           {members{"aud": []string{"other"}}, verify.ReasonAud},
		"another issuer":             {members{"iss": "https://other.test"}, verify.ReasonIss},
		"expired":                    {members{"exp": time.Now().Add(-time.Hour).Unix()}, verify.ReasonExp},
		"exp as text":                {members{"exp": "9999999999"}, verify.ReasonExp},
		"not yet":                    {members{"exp": nil, "nbf": 1e30}, verify.ReasonNbf},
		"refresh token":              {members{"token_type": "refresh_token"}, verify.ReasonTyp},
		"Hydra's refresh":            {members{"token_type": "Bearer", "token_use": "refresh_token"}, verify.ReasonTyp},
		"Keycloak's refresh":         {members{"typ": "Offline"}, verify.ReasonTyp},
		"authentik's refresh":        {members{"acr": "goauthentik.io/providers/oauth2/default"}, verify.ReasonTyp},
		"bound to a key":             {members{"cnf": members{"jkt": "x"}}, verify.ReasonCnf},
		"DPoP without its key":       {members{"token_type": "DPoP"}, verify.ReasonCnf},
		"a person without a subject": {members{"sub": nil, "username": "alice"}, verify.ReasonSub},
		"nobody":                     {members{"sub": nil, "client_id": nil}, verify.ReasonSub},
		"another client":             {members{"client_id": "c2"}, verify.ReasonClient},
	} {
		t.Run(name, func(t *testing.T) {
			d, v := opaqueOnly(t, 0)
			if d.say(200, activeAnswer().with(c.changes)); c.reason == "" {
				passes(t, v, opaqueToken)
			} else {
				fails(t, v, opaqueToken, c.reason)
			}
		})
	}
	_, v := opaqueOnly(t, 0)
	passes(t, v, "authelia_at_a.b")
	fails(t, v, "authelia_rt_a.b", verify.ReasonTyp)
}

func TestNoVerdictIsUnavailableAndQuotesNothing(t *testing.T) {
	good, _ := json.Marshal(activeAnswer())
	for name, c := range map[string]struct {
		status       int
		answer, hint string
	}{
		"down":             {0, "", "reachable"},
		"server error":     {500, opaqueToken, "reachable"},
		"rate limit":       {429, `{"active":false}`, ""},
		"redirect":         {307, string(good), ""},
		"wrong secret":     {401, `{"active":false}`, "client_secret"},
		"wrong client":     {400, `{"error":"invalid_client"}`, "client_secret"},
		"error with token": {400, `{"error":"` + opaqueToken + `"}`, ""},
		"a login page":     {200, "<html>" + opaqueToken, ""},
		"no active":        {200, `{}`, ""},
		"active as text":   {200, `{"active":"false"}`, ""},
		"not UTF-8":        {200, strings.Replace(string(good), "u1", "u\xff", 1), ""},
		"too large":        {200, string(good) + strings.Repeat(" ", 256<<10), ""},
	} {
		t.Run(name, func(t *testing.T) {
			d, v := opaqueOnly(t, time.Hour)
			d.sayText(c.status, c.answer)
			no := fails(t, v, opaqueToken, verify.ReasonIntrospection, c.hint)
			if text := fmt.Sprint(no.Error(), no.Err, no.Hint); !no.Reason.Unavailable() || strings.Contains(text, "0123456789") || strings.Contains(text, "word") {
				t.Errorf("the refusal: %s", text)
			}
			d.wantAsked(t, 1)
			d.say(200, activeAnswer())
			passes(t, v, opaqueToken)
		})
	}
}

func TestTheEndpointComesFromTheMetadata(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, v := opaqueOnly(t, 0)
		for endpoint, want := range map[string]string{"": "write the URL", "http://desk.test/i": "plain http", "http://localhost/i": "leaves https"} {
			d.metadata["introspection_endpoint"] = endpoint
			if no := fails(t, v, opaqueToken, verify.ReasonIntrospection); !strings.Contains(no.Err.Error(), want) {
				t.Errorf("%q: %v", endpoint, no.Err)
			}
		}
		d.wantAsked(t, 0)
		for i, step := range [][2]string{{deskURL + "/old", "/old"}, {"", "/old"}, {deskURL + "/new", "/new"}} {
			d.metadata["introspection_endpoint"] = step[0]
			if passes(t, v, opaqueToken); d.asked[i].URL.Path != step[1] {
				t.Errorf("with %q, %s was asked", step[0], d.asked[i].URL)
			}
			time.Sleep(10 * time.Minute)
		}
	})
}

func TestAnAnswerIsNotReusedPastExp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, v := opaqueOnly(t, time.Hour)
		d.say(200, activeAnswer().with(members{"exp": time.Now().Unix() + 5}))
		passes(t, v, opaqueToken)
		d.say(200, members{"active": false})
		time.Sleep(4 * time.Second)
		passes(t, v, opaqueToken)
		time.Sleep(time.Second)
		fails(t, v, opaqueToken, verify.ReasonInactive)
	})
}

func encrypted(header string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(header)) + "..iv.text.tag"
}

func TestTheIssuerSeesOnlyWhatMayBeItsOwn(t *testing.T) {
	d := newHelpDesk()
	own, other := newTenant(t, verify.JWTConfig{Issuer: deskURL}), newTenant(t, verify.JWTConfig{Issuer: "https://other.test"})
	v := combine(t, d.introspector(t, own.JWTConfig, 0), own, other)

	good := other.issue(nil)
	passes(t, v, good)
	for token, reason := range map[string]verify.Reason{
		other.issue(members{"exp": 1}):                    verify.ReasonExp,
		other.issue(members{"iss": "https://third.test"}): verify.ReasonIss,
		other.issue(members{"iss": deskURL}):              verify.ReasonSignature,
		own.issue(members{"aud": "other"}):                verify.ReasonAud,
		good[:strings.LastIndex(good, ".")]:               verify.ReasonMalformed,
		good + ".more.parts":                              verify.ReasonMalformed,
		`"` + good + `"`:                                  verify.ReasonMalformed,
		encrypted(`{"enc":"A","iss":"https://t.test/"}`):  verify.ReasonMalformed,
		"two words": verify.ReasonMalformed,
		"":          verify.ReasonMalformed,
		strings.Repeat("x", verify.MaxTokenBytes+1): verify.ReasonMalformed,
	} {
		fails(t, v, token, reason)
	}
	d.wantAsked(t, 0)
	for _, token := range []string{"ya29.c.x", "e.b.c", encrypted(`{"alg":"A256GCMKW","enc":"A256GCM"}`)} {
		passes(t, v, token)
	}
	d.wantAsked(t, 3)
}

func TestAJWTOfTheIntrospectingIssuerCanBeRevoked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, own := newHelpDesk(), newTenant(t, verify.JWTConfig{Issuer: deskURL})
		introspector := d.introspector(t, own.JWTConfig, time.Second)
		v, token := combine(t, introspector, own), own.issue(members{"sub": "signed"})
		if id := passes(t, v, token); id.ID != "signed" {
			t.Errorf("identity: %+v", id)
		}
		d.say(200, members{"active": false})
		passes(t, v, token)
		time.Sleep(time.Second)
		fails(t, v, token, verify.ReasonInactive)

		time.Sleep(time.Second)
		d.say(502, nil)
		fails(t, v, token, verify.ReasonIntrospection)

		// As oidc-provider answers for every JWT, and for every JWE.
		d.say(400, members{"error": "unsupported_token_type"})
		passes(t, v, token)
		fails(t, v, opaqueToken, verify.ReasonInactive)

		// Junk uses up the share of unknown opaque tokens, and not that of JWTs.
		for i := range 600 {
			_, _ = v.Verify(t.Context(), fmt.Sprint("junk", i))
		}
		fails(t, v, "more-junk", verify.ReasonIntrospection, "many unknown tokens")
		passes(t, v, own.issue(nil))
		if got := introspector.Stats(); got != (verify.IntrospectionStats{Lookups: 505, Failures: 1, Shed: 102}) {
			t.Errorf("stats: %+v", got)
		}
	})
}

func TestGoogleTokenInfo(t *testing.T) {
	d, google := newHelpDesk(), newTenant(t, withDemands("google"))
	v := combine(t, d.introspector(t, google.JWTConfig, 0))
	exp := time.Now().Add(time.Hour).Unix()
	info := members{"azp": "c1", "aud": "c1", "sub": "108", "scope": "openid", "exp": fmt.Sprint(exp), "email": "e@x", "email_verified": "true"}
	d.say(200, info)
	if id := passes(t, v, "ya29.a0"); id.ID != "108" || id.Issuer != google.Issuer || !id.EmailVerified || id.Expires.Unix() != exp+60 {
		t.Errorf("identity: %+v", id)
	}
	if r := d.asked[0]; r.URL.String() != "https://oauth2.googleapis.com/tokeninfo" || r.Header.Get("Authorization") != "Bearer ya29.a0" {
		t.Errorf("request: %s %v", r.URL, r.Header)
	}
	fails(t, v, google.issue(members{"aud": "c1", "azp": "c1"}), verify.ReasonTyp, "ID token")
	d.wantAsked(t, 1)

	for _, c := range []struct {
		status int
		answer members
		reason verify.Reason
	}{
		{200, info.with(members{"aud": "other"}), verify.ReasonAud},
		{200, info.with(members{"azp": "other"}), verify.ReasonClient},
		{200, info.with(members{"sub": nil}), verify.ReasonSub},
		{200, info.with(members{"exp": "1"}), verify.ReasonExp},
		{400, members{"error": "invalid_token"}, verify.ReasonInactive},
		{503, members{}, verify.ReasonIntrospection},
	} {
		d.say(c.status, c.answer)
		fails(t, v, "ya29.a0", c.reason)
	}
}

func TestTheAnswerAboutAJWTIsNotReusedPastExp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, own := newHelpDesk(), newTenant(t, verify.JWTConfig{Issuer: deskURL})
		v, token := combine(t, d.introspector(t, own.JWTConfig, time.Minute), own), own.issue(nil)
		d.say(200, members{"active": true, "exp": time.Now().Unix() + 1})
		passes(t, v, token)
		d.say(200, members{"active": false})
		time.Sleep(2 * time.Second)
		fails(t, v, token, verify.ReasonInactive)
	})
}
