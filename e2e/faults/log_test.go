package faults

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// callers returns one who is let in and one who is not, once Caddy has the keys.
func (s *scene) callers(t *testing.T) (person, forger caller) {
	t.Helper()
	person = holder("person", s.jwt(t, nil), 200)
	s.awaitRecovery(t, person)
	return person, holder("forger", s.forged(t), 401)
}

func TestAStalledLogPipe(t *testing.T) {
	t.Parallel()
	s := start(t)
	person, forger := s.callers(t)
	person.name += strings.Repeat("x", 200) // Fills the pipe sooner.
	returned := s.atRest(t)

	resume := s.Stdout.Stall(t)
	stop := s.load(t, person, person, forger)
	s.Stderr.Wait(t, "stalled")
	s.awaitAnswers(t, 100)
	s.Reload(t, s.site(s.issuerBlock(), "service reloaded"))
	stop()
	resume()

	s.Calls(t, s.count(200))
	returned()
	s.forgetUnsent()
	s.finish(t)
}

func TestCaddyStopsWhileItsLogPipeIsStalled(t *testing.T) {
	t.Parallel()
	s := start(t)
	person, _ := s.callers(t)
	resume := s.Stdout.Stall(t)
	stop := s.load(t, person, person)
	s.Stderr.Wait(t, "stalled")
	stop()
	s.Admin(t, "POST", "/stop", "")
	s.Stderr.Wait(t, "shutdown complete")
	resume()
}

func TestAClosedLogPipe(t *testing.T) {
	t.Parallel()
	s := start(t)
	person, forger := s.callers(t)
	returned := s.atRest(t)

	s.Stdout.Break()
	testbed.Eventually(t, "the fault to be reported", func() bool {
		s.burst(t, 1, person, forger)
		return s.Stderr.Lines("mcp_auth", "broken pipe") != nil
	})
	s.burst(t, 5, person.under("closed"), forger)
	returned()
	s.Stop(t)
	s.audit(t)
	if lines := s.Stderr.Lines(`"tool":"person, closed`); len(lines) != 20 {
		t.Errorf("%d lines went to stderr, want 20", len(lines))
	}
}

// collector receives a log over TCP, behind a relay.
func (s *scene) collector(t *testing.T) (*relay, *testbed.Output) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	log := new(testbed.Output)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(log, conn)
				conn.Close()
			}()
		}
	}()
	return s.relay(t, listener.Addr().String()), log
}

func TestADeadLogSocket(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	socket, log := s.collector(t)
	s.Caddy = testbed.Start(t, s.site(s.issuerBlock(), "call_log net "+socket.addr))
	person, forger := s.callers(t)
	returned := s.atRest(t)

	for _, name := range []string{"down", "closing", "garbage"} {
		socket.play(t, outages[name])
		s.burst(t, 10, person, forger)
		socket.play(t, healthy)
		testbed.Eventually(t, "lines to arrive again", func() bool {
			s.call(t, person.under("after "+name))
			return log.Lines("after "+name) != nil
		})
		s.burst(t, 5, person.under("well after "+name))
		testbed.Eventually(t, "every line to arrive", func() bool { return len(log.Lines("well after "+name)) == 20 })
	}
	s.Stderr.Wait(t, "mcp_auth", "were not written")
	returned()
	s.audit(t)
	testbed.ParseCalls(t, log.String())
}
