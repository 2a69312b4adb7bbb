package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const registerSecret = "register-secret-0123456789"

// tokenRegister is an introspection endpoint, or with a Bearer header a tokeninfo
// endpoint, that records what it is shown.
type tokenRegister struct {
	url string

	mu     sync.Mutex
	active map[string]object
	shown  []string
	down   bool
}

func newTokenRegister(t *testing.T) *tokenRegister {
	g := &tokenRegister{active: map[string]object{}}
	g.url = "http://" + testbed.Serve(t, g) + "/introspect"
	return g
}

func (g *tokenRegister) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	token, tokenInfo := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !tokenInfo {
		token = r.PostFormValue("token")
	}
	g.shown = append(g.shown, token)
	answer := g.active[token]
	switch _, secret, _ := r.BasicAuth(); {
	case g.down:
		http.Error(w, "failed on "+token, http.StatusBadGateway)
	case !tokenInfo && secret != registerSecret:
		testbed.JSON(401, `{"error":"invalid_client"}`)(w, r)
	case answer != nil:
		_ = json.NewEncoder(w).Encode(answer)
	case tokenInfo:
		testbed.JSON(400, `{"error":"invalid_token"}`)(w, r)
	default:
		testbed.JSON(200, `{"active":false}`)(w, r)
	}
}

// set registers a token, or with a nil answer revokes it.
func (g *tokenRegister) set(token string, answer object) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.active[token] = answer
	return token
}

func (g *tokenRegister) setDown(down bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.down = down
}

func (g *tokenRegister) seen() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return append([]string(nil), g.shown...)
}

// issuerBlock is the option for an issuer that is asked at g.
func (g *tokenRegister) issuerBlock(url, ttl string) string {
	return fmt.Sprintf("issuer %s {\nintrospection %s {\nclient_id rs\nclient_secret %s\ncache_ttl %s\n}\n}", url, g.url, registerSecret, ttl)
}

func (r *rig) activeAnswer(subject string) object {
	return object{"active": true, "aud": r.Resource, "sub": subject, "client_id": "c1", "exp": time.Now().Add(time.Hour).Unix()}
}

func introspecting(t *testing.T, ttl string, options ...string) (*rig, *tokenRegister) {
	t.Helper()
	r, g := newRig(t), newTokenRegister(t)
	return r.start(t, testbed.Site(r.upstream.Addr, append(options, g.issuerBlock(r.issuer.URL, ttl))...)), g
}

// refusedToken calls a tool with a token that must get that status, and waits for its log entry.
func (r *rig) refusedToken(t *testing.T, status int, token, reason string, logged ...string) *testbed.Response {
	t.Helper()
	resp := r.refused(t, status, "POST", "/mcp", testbed.ToolCall("x"), testbed.Bearer(token))
	r.Stderr.Wait(t, append(logged, `"reason":"`+reason+`"`)...)
	return resp
}

func TestSeveralIssuersAndEveryKindOfTokenOnOneURL(t *testing.T) {
	t.Parallel()
	second, stranger := testbed.NewIssuer(t), testbed.NewIssuer(t)
	r, g := introspecting(t, "0", "issuer "+second.URL, "token ci "+staticToken)
	r.Get(t, metadataPath).Want(t, 200, `["`+second.URL+`","`+r.issuer.URL+`"]`)

	opaque, ofSecond := g.set("opaque-0123456789", r.activeAnswer("u2")), second.Token(t, r.Resource, nil)
	for i, c := range []struct{ token, via, issuer string }{
		{opaque, "oauth", r.issuer.URL},
		{g.set(r.jwt, object{"active": true}), "oauth", r.issuer.URL},
		{ofSecond, "oauth", second.URL},
		{staticToken, "ci", ""},
	} {
		tool := fmt.Sprint("tool", i)
		r.Call(t, c.token, tool).Want(t, 200)
		header, line := r.upstream.Last(t).Header, r.CallTo(t, tool)
		equal(t, tool, []string{header.Get("X-MCP-User-Via"), header.Get("X-MCP-User-Issuer"), line.Iss}, []string{c.via, c.issuer, c.issuer})
	}
	r.refusedToken(t, 401, stranger.Token(t, r.Resource, nil), "iss", stranger.URL, second.URL)
	r.refusedToken(t, 401, second.Token(t, "other", nil), "aud")
	r.refused(t, 401, "GET", "/mcp?token="+opaque, "")
	equal(t, "tokens shown to the issuer", g.seen(), []string{opaque, r.jwt})
	equal(t, "requests to the stranger", stranger.Requests(), 0)

	second.Down()
	g.setDown(true)
	r.refusedToken(t, 503, opaque, "introspection", "status 502")
	r.Call(t, ofSecond, "x").Want(t, 200)
	r.Call(t, staticToken, "x").Want(t, 200)

	g.setDown(false)
	for _, token := range []string{opaque, r.jwt} {
		r.refusedToken(t, 401, g.set(token, nil), "inactive")
	}
	r.wantNotLogged(t, opaque, r.jwt, ofSecond, registerSecret)
}

func TestIntrospectionSurvivesAReloadThatLeavesItAlone(t *testing.T) {
	t.Parallel()
	r, g := introspecting(t, "1h")
	token, block := g.set("opaque-0123456789", r.activeAnswer("u1")), g.issuerBlock(r.issuer.URL, "1h")
	r.Call(t, token, "x").Want(t, 200)
	r.Reload(t, testbed.Site(r.upstream.Addr, block, "service renamed"))
	r.Call(t, token, "x").Want(t, 200)
	equal(t, "look-ups", len(g.seen()), 1)

	r.Reload(t, testbed.Site(r.upstream.Addr, strings.Replace(block, "{\n", "{\nclients c2\n", 1)))
	r.refusedToken(t, 401, token, "client")

	r.Reload(t, testbed.Site(r.upstream.Addr, strings.Replace(block, registerSecret, "wrong-secret-0123456789", 1)))
	r.refusedToken(t, 503, token, "introspection", "client_secret")
	r.wantNotLogged(t, token, "secret-0123456789")
}

func TestJunkDoesNotLockOutAKnownOpaqueToken(t *testing.T) {
	t.Parallel()
	r, g := introspecting(t, "0")
	token := g.set("opaque-0123456789", r.activeAnswer("u1"))
	r.Call(t, token, "x").Want(t, 200)
	// How much of it is shed depends on the machine's speed; the known token never is.
	for i := range 700 {
		if status := r.Call(t, fmt.Sprint("junk-", i), "x").Status; status != 401 && status != 503 {
			t.Fatalf("junk got %d", status)
		}
		if i%50 == 49 {
			r.Call(t, token, "x").Want(t, 200)
		}
	}
}

func TestGoogleLetsInOnlyItsClientAndTheAllowed(t *testing.T) {
	t.Parallel()
	r, g := newRig(t), newTokenRegister(t)
	r.start(t, testbed.Site(r.upstream.Addr,
		"issuer "+r.issuer.URL+" {\npreset google\nclients c1\nintrospection "+g.url+"\n}", "allow {\nemails *@example.com\n}"))
	info := func(client, email string) string {
		return g.set("ya29."+client+email, object{
			"aud": client, "azp": client, "sub": "108", "email": email, "email_verified": "true", "exp": fmt.Sprint(time.Now().Unix() + 3600),
		})
	}
	r.Call(t, info("c1", "a@example.com"), "x").Want(t, 200)
	equal(t, "address", r.upstream.Last(t).Header.Get("X-MCP-User-Email"), "a@example.com")
	r.refusedToken(t, 403, info("c1", "a@other.example"), "allow")
	r.refusedToken(t, 401, info("other-app", "a@example.com"), "aud", "other-app")
	r.refusedToken(t, 401, "ya29.revoked", "inactive")
	equal(t, "requests for metadata or keys", r.issuer.Requests(), 0)
}

func TestRulesReadAnOpaqueTokensClaims(t *testing.T) {
	t.Parallel()
	r, g := introspecting(t, "1h", "allow {\nwhen `claims.tenant == \"t1\"`\n}")
	for tenant, status := range map[string]int{"t1": 200, "t2": 403} {
		answer := r.activeAnswer("u1")
		answer["tenant"] = tenant
		r.Call(t, g.set("opaque-of-"+tenant, answer), "x").Want(t, status)
	}
}
