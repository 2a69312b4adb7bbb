package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const listen = `{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{}}`

// expiring returns a token with a few seconds to live, for an issuer with no
// leeway: enough to open a stream on a busy machine.
func (r *rig) expiring(t *testing.T) string {
	t.Helper()
	r.Call(t, r.jwt, "warm-up").Want(t, 200)
	return r.token(t, testbed.Claims{"exp": time.Now().Unix() + 5})
}

func (r *rig) waitForExpiry(t *testing.T, token string) {
	t.Helper()
	testbed.Eventually(t, "the token to expire", func() bool { return r.Do(t, "DELETE", "/probe", "", testbed.Bearer(token)).Status == 401 })
}

// wantEnd fails unless the rest of the stream is as given, and the response complete.
func wantEnd(t *testing.T, stream *testbed.Stream, rest string) {
	t.Helper()
	got, err := io.ReadAll(stream.Body)
	check(t, err)
	equal(t, "the rest of the stream", string(got), rest)
}

func wantOpen(t *testing.T, stream *testbed.Stream, events chan<- string) {
	t.Helper()
	select {
	case events <- progress:
	case <-time.After(testbed.Patience):
		t.Fatal("the upstream's stream has ended")
	}
	contains(t, "the next event", stream.Event(t), progress)
}

func TestListeningStreamsEndWithTheirToken(t *testing.T) {
	t.Parallel()
	r := tuned(t, "leeway 0")
	idle, call, legacy, finish := make(chan string), make(chan string), make(chan string), make(chan struct{})
	r.upstream.On("/idle", steps(idle))
	r.upstream.On("slow", steps(call))
	r.upstream.On("/busy", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: first ")
		_ = http.NewResponseController(w).Flush()
		<-finish
		_, _ = io.WriteString(w, "half\n\ndata: too late\n\n")
		steps(nil)(w, req)
	})
	token := r.expiring(t)
	get := r.Open(t, "GET", "/idle", "", testbed.Bearer(token))
	subscription := r.Open(t, "POST", "/idle", listen, testbed.Bearer(token))
	busy := r.Open(t, "POST", "/busy", listen, testbed.Bearer(token))
	running := r.Open(t, "POST", "/mcp", testbed.ToolCall("slow"), testbed.Bearer(token))
	session, url := r.messageURL(t, "/sse", token, "/messages?sessionId=1", legacy)

	wantEnd(t, get, "")
	wantEnd(t, subscription, "")
	testbed.Eventually(t, "three streams to be told to end", func() bool { return len(r.Stderr.Lines("ending a listening stream", `"exp"`)) == 3 })
	close(finish)
	wantEnd(t, busy, "data: first half\n\n")

	r.waitForExpiry(t, token)
	wantOpen(t, running, call)
	wantOpen(t, session, legacy)
	r.Post(t, url, testbed.ToolCall("expired"), testbed.Bearer(token)).Want(t, 401)
	r.Post(t, url, testbed.ToolCall("refreshed"), testbed.Bearer(r.jwt)).Want(t, 200)
	equal(t, "warnings from the proxy", r.Stderr.Lines("aborting with incomplete response"), nil)

	r.Reload(t, testbed.Site(r.upstream.Addr, "token ci "+staticToken))
	wantEnd(t, session, "")
	call <- testbed.ToolResult
	wantOutcome(t, r.CallTo(t, "slow"), "ok")
}

func TestAReloadEndsTheStreamsThatItWouldRefuse(t *testing.T) {
	t.Parallel()
	const doomedToken = "doomed-secret-0123456789"
	r := guarded(t, "token doomed "+doomedToken)
	open := func(name, token string) (*testbed.Stream, chan string) {
		events := make(chan string)
		r.upstream.On("/"+name, steps(events))
		return r.Open(t, "GET", "/"+name, "", testbed.Bearer(token)), events
	}
	doomed, _ := open("doomed", doomedToken)
	kept, keptEvents := open("kept", staticToken)
	person, personEvents := open("person", r.jwt)

	r.Reload(t, r.site())
	wantEnd(t, doomed, "")
	wantOpen(t, kept, keptEvents)
	wantOpen(t, person, personEvents)

	r.Reload(t, r.site("scopes admin"))
	wantEnd(t, person, "")
	wantOpen(t, kept, keptEvents)

	r.Reload(t, "{{url}} {\nrespond ok\n}")
	wantEnd(t, kept, "")
}

func TestAnIssuersOutageEndsNoStream(t *testing.T) {
	t.Parallel()
	r, events := guarded(t), make(chan string)
	r.upstream.On("/mcp", steps(events))
	stream := r.Open(t, "GET", "/mcp", "", testbed.Bearer(r.jwt))
	r.issuer.Down()
	// Another setting means another key cache, which is empty.
	r.Reload(t, testbed.Site(r.upstream.Addr, "issuer "+r.issuer.URL+" {\njwks_ttl 1h\n}"))
	r.Stderr.Wait(t, "fetching the key set failed")
	r.Call(t, r.jwt, "down").Want(t, 503)
	wantOpen(t, stream, events)
}

// This waits for the periodic check, so it takes 45 seconds.
func TestRevocationEndsStreamsButExpiryLeavesHTTPAndSSEOpen(t *testing.T) {
	t.Parallel()
	r, register := introspecting(t, "0")
	r.upstream.On("/mcp", steps(nil))
	expiring := r.activeAnswer("expiring")
	expiring["exp"] = time.Now().Unix() + 20
	lapsed, revoked := register.set("token-that-expires", expiring), register.set("token-that-is-revoked", r.activeAnswer("revoked"))

	events := make(chan string)
	outliving, _ := r.messageURL(t, "/sse", lapsed, "/messages?sessionId=1", events)
	legacy, _ := r.messageURL(t, "/sse", revoked, "/messages?sessionId=2", nil)
	get := r.Open(t, "GET", "/mcp", "", testbed.Bearer(revoked))
	register.set(lapsed, object{"active": false})
	register.set(revoked, object{"active": false})

	wantEnd(t, legacy, "")
	wantEnd(t, get, "")
	wantOpen(t, outliving, events)
}

// Its client gives up a session when the stream ends six times with no new event id.
func TestTheOfficialClientKeepsItsSessionThoughItsStreamKeepsEnding(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.upstream.Otherwise(demo.NewServer(demo.ServerConfig{}))
	config := func(n int) string { return testbed.Site(r.upstream.Addr, fmt.Sprint("token ci ", staticToken, n)) }
	r.start(t, config(0))
	var current atomic.Int64
	client := &http.Client{Transport: &oauth2.Transport{Source: tokenFunc(func() string { return fmt.Sprint(staticToken, current.Load()) })}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "patient"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: r.Resource, HTTPClient: client, MaxRetries: 1}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	check(t, err)
	defer session.Close()
	for n := 1; n <= 3; n++ {
		testbed.Eventually(t, "the stream", func() bool { return r.metric(t, "caddy_mcp_open_streams") == 1 })
		current.Store(int64(n))
		r.Reload(t, config(n))
		testbed.Eventually(t, "the client to listen again", func() bool {
			return len(slices.DeleteFunc(r.upstream.Requests(), func(got testbed.Received) bool { return got.Method != "GET" })) > n
		})
	}
	equal(t, "sum", callTool(t, session, "add", demo.Numbers{A: 2, B: 3}), "5")
}

type tokenFunc func() string

func (f tokenFunc) Token() (*oauth2.Token, error) { return &oauth2.Token{AccessToken: f()}, nil }

func TestAStreamResumesWhereTheUpstreamLeftOff(t *testing.T) {
	t.Parallel()
	const otherToken = "token other other-secret-0123456789"
	r := guarded(t, otherToken).withSessions()
	r.upstream.On("/stream", steps(nil))
	session, lastID := r.openSession(t, "other-secret-0123456789"), "stream.7"
	for range 2 {
		stream := r.Open(t, "GET", "/stream", "", testbed.Bearer("other-secret-0123456789"), session, "Last-Event-ID: "+lastID)
		equal(t, "the upstream's id", r.upstream.Last(t).Header.Get("Last-Event-ID"), "stream.7")
		r.Reload(t, r.site())
		next := strings.TrimSpace(strings.TrimPrefix(stream.Event(t), "id:"))
		if next == lastID {
			t.Errorf("the id is still %s", next)
		}
		wantEnd(t, stream, "")
		lastID = next
		r.Reload(t, r.site(otherToken))
	}
}
