package faults

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestKeyRotationUnderLoad(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Caddy = testbed.Start(t, s.site(s.issuerBlock("jwks_ttl 20ms", "jwks_min_refresh 1ns", "timeout 1m")))
	person, forger := s.callers(t)
	returned := s.atRest(t)

	stopForger := s.load(t, forger)
	for range 15 {
		stop := s.load(t, person, person)
		s.signer.Rotate()
		next := holder("person", s.jwt(t, nil), 200)
		s.burst(t, 2, next)
		stop()

		stop = s.load(t, next, person.getting(200, 401))
		s.signer.Retire()
		testbed.Eventually(t, "the old key to be dropped", func() bool { return s.call(t, person.getting(200, 401)) == 401 })
		s.burst(t, 2, person.getting(401).under("retired"))
		stop()
		person = next
	}
	stopForger()
	returned()
	s.finish(t)
}

// forgetUnsent is for a load that ran through a reload: Caddy closes idle
// connections just as a client takes them again. A call that reached the
// upstream must still have its answer.
func (s *scene) forgetUnsent() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger = slices.DeleteFunc(s.ledger, func(e entry) bool { return e.status == noAnswer && s.reached[e.tool] == 0 })
}

// hold opens a stream, which the upstream keeps silent until it is released.
func (s *scene) hold(t *testing.T, method, body, token string) io.ReadCloser {
	t.Helper()
	var stream io.ReadCloser
	testbed.Eventually(t, "a stream to open", func() bool {
		resp, err := s.open(t, method, "/held", strings.NewReader(body), testbed.Bearer(token)) //nolint:bodyclose // by the caller
		if err != nil {
			return false
		}
		if stream = resp.Body; resp.StatusCode != 200 {
			t.Fatalf("the stream got %d", resp.StatusCode)
		}
		return true
	})
	return stream
}

func (s *scene) serveHeld() (release func()) {
	released := make(chan struct{})
	s.routes.HandleFunc("/held", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		testbed.WriteEvents(w)
		select {
		case <-released:
			testbed.WriteEvents(w, testbed.ToolResult)
		case <-r.Context().Done():
		}
	})
	return func() { close(released) }
}

const (
	// neverToken is only in configs that fail to load.
	neverToken = "never-loaded-0123456789"
	neverLine  = "token never " + neverToken
)

func TestReloadsUnderLoad(t *testing.T) {
	t.Parallel()
	const reloads = 200
	s := newScene(t)
	release := s.serveHeld()
	writers := []string{
		"call_log file {{dir}}/a.log", block("call_log file {{dir}}/a.log", "roll_size 90MiB"), "call_log stdout",
		"call_log file {{dir}}/b.log", "call_log file {{dir}}/b.log", "call_log file {{dir}}/a.log",
	}
	// Every pooled thing is kept by some reloads and replaced by others.
	config := func(n int, more ...string) string {
		issuer := s.issuerBlock("timeout 1m", fmt.Sprintf("jwks_ttl %dm", 1+n/3), s.introspection("client-secret", fmt.Sprintf("%dm", 1+n/7)))
		return s.site(append(more, issuer, writers[n%len(writers)], fmt.Sprint("service s", n/4), "rate_limit 1000000 1m", block("tool hidden", "deny"), "tool *")...)
	}
	s.Caddy = testbed.Start(t, config(0))
	person, forger := s.callers(t)
	returned := s.atRest(t)

	var streams []io.ReadCloser
	stop := s.load(t, person, holder("opaque", activePrefix+"1", 200), forger, holder("never", neverToken, 401))
	for n := 1; n <= reloads; n++ {
		switch n % 10 {
		case 3: // Ours fails halfway.
			s.Load(t, config(n, neverLine, "health no-slash")).Want(t, 400)
		case 7: // Ours is provisioned, and a later module fails.
			s.Load(t, strings.Replace(config(n, neverLine), "reverse_proxy", "@bad path_regexp (\nreverse_proxy @bad", 1)).Want(t, 400, "regexp")
		case 5:
			streams = append(streams, s.hold(t, "GET", "", s.jwt(t, nil)), s.hold(t, "POST", testbed.ToolCall(fmt.Sprint("held-", n)), staticToken))
			fallthrough
		default:
			s.Reload(t, config(n))
		}
	}
	s.awaitAnswers(t, 10)
	stop()
	t.Logf("%d calls answered, %d connections closed before a call", s.count(200), s.count(noAnswer))

	release()
	for i, stream := range streams {
		if rest, err := io.ReadAll(stream); err != nil || !strings.Contains(string(rest), "done") {
			t.Errorf("stream %d ended with %q, %v", i, rest, err)
		}
		stream.Close()
	}
	returned()
	s.Stop(t)
	log := s.Stdout.String() + s.ReadFile(t, "a.log") + s.ReadFile(t, "b.log")
	s.forgetUnsent()
	s.auditLog(t, log)
	for n := 5; n <= reloads; n += 10 {
		if !strings.Contains(log, fmt.Sprintf(`"tool":"held-%d","via":"ci","ok":true`, n)) {
			t.Errorf("the call that began at reload %d has no line", n)
		}
	}
}

func TestKillUnderLoad(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.routes.HandleFunc("/session", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Mcp-Session-Id", "s1") })
	config := s.site(s.issuerBlock(), "call_log file {{dir}}/calls.log")
	s.Caddy = testbed.Start(t, config)
	session := s.Post(t, "/session", toolsList, testbed.Bearer(staticToken)).Want(t, 200).Header.Get("Mcp-Session-Id")
	static := holder("static", staticToken, 200, noAnswer)
	static.headers = append(static.headers, "Mcp-Session-Id: "+session)

	for range 3 {
		person, forger := s.callers(t)
		person, forger = person.getting(200, noAnswer), forger.getting(401, noAnswer)
		stop := s.load(t, person, person, person, static, static, forger)
		s.awaitAnswers(t, 100)
		s.Kill(t)
		stop()
		s.Caddy = testbed.Start(t, config, testbed.Dir(s.Dir), testbed.At(s.Addr))
	}
	s.auditLog(t, s.ReadFile(t, "calls.log"))
}

// Caddy starts a config's apps in any order, so its servers may already
// listen when ours fails to start.
func TestAConfigThatFailsToStartLetsNobodyIn(t *testing.T) {
	t.Parallel()
	s := start(t)
	person, _ := s.callers(t)
	returned := s.atRest(t)

	never := holder("never", neverToken, 401, 503)
	never.headers = append(never.headers, "Connection: close")
	stop := s.load(t, person.getting(200, 503), never, never, never)
	for range 40 {
		s.Load(t, s.site(neverLine, "call_log file /dev/null/calls.log")).Want(t, 400, "call_log")
	}
	stop()
	s.burst(t, 5, person, never.getting(401).under("afterwards"))
	returned()
	s.forgetUnsent()
	s.finish(t)
}
