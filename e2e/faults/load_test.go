package faults

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// noAnswer is the status of a call whose connection failed.
const noAnswer = 0

// caller makes calls, each to a tool of its own name, so that each can be found
// again at the upstream and in the log.
type caller struct {
	name    string
	headers []string
	// may lists the statuses that its calls may get.
	may []int
}

func holder(name, token string, may ...int) caller {
	return caller{name, []string{testbed.Bearer(token)}, may}
}

func (c caller) getting(may ...int) caller {
	c.may = may
	return c
}

// entry is a call that was made.
type entry struct {
	tool   string
	status int
	may    []int
}

// signedIn is false of the answers that come before sign-in. No rule denies these
// callers, so a 403 is for a disabled Frappe user.
func signedIn(status int) bool { return !slices.Contains([]int{noAnswer, 401, 403, 503}, status) }

var serial atomic.Int64

func (s *scene) call(t *testing.T, c caller) int {
	tool := fmt.Sprint(c.name, "-", serial.Add(1))
	status := s.post(t, strings.NewReader(testbed.ToolCall(tool)), c.headers...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger = append(s.ledger, entry{tool, status, c.may})
	return status
}

// burst has each caller make n calls on each of four connections.
func (s *scene) burst(t *testing.T, n int, callers ...caller) {
	together(4*len(callers), func(i int) {
		for range n {
			s.call(t, callers[i/4])
		}
	})
}

// load has each caller call without a pause until stop.
func (s *scene) load(t *testing.T, callers ...caller) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	for _, c := range callers {
		running.Go(func() {
			for !stopped.Load() && t.Context().Err() == nil {
				s.call(t, c)
			}
		})
	}
	t.Cleanup(running.Wait)
	return func() {
		stopped.Store(true)
		running.Wait()
	}
}

// count returns how many calls so far got that status.
func (s *scene) count(status int) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.ledger {
		if e.status == status {
			n++
		}
	}
	return n
}

// awaitAnswers waits until the load has had n more calls answered with 200.
func (s *scene) awaitAnswers(t *testing.T, n int) {
	t.Helper()
	goal := s.count(200) + n
	testbed.Eventually(t, "calls to be answered", func() bool { return s.count(200) >= goal })
}

// awaitRecovery waits until c is let in.
func (s *scene) awaitRecovery(t *testing.T, c caller) {
	t.Helper()
	testbed.Eventually(t, c.name+" to be let in", func() bool { return s.call(t, c.getting(200, 502, 503)) == 200 })
}

// audit checks that every call got a status that it may, and that only those
// which were let in reached the upstream, once.
func (s *scene) audit(t *testing.T) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	var wrong []string
	for _, e := range s.ledger {
		mayReach := e.status == 200 || e.status == 502 || e.status == noAnswer && slices.Contains(e.may, 200)
		if reached := s.reached[e.tool]; !slices.Contains(e.may, e.status) || reached > 1 || reached == 1 && !mayReach {
			wrong = append(wrong, fmt.Sprintf("%s got %d, want one of %v; it reached the upstream %d times", e.tool, e.status, e.may, reached))
		}
	}
	report(t, wrong, len(s.ledger))
}

// auditLog is audit, and checks that every answered call of a signed-in caller
// has one line in log, with its status, and that no refused token has any.
func (s *scene) auditLog(t *testing.T, log string) {
	t.Helper()
	s.audit(t)
	lines := map[string][]int{}
	for _, line := range testbed.ParseCalls(t, log) {
		lines[line.Tool] = append(lines[line.Tool], line.Status)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var wrong []string
	for _, e := range s.ledger {
		var want []int
		if signedIn(e.status) {
			want = []int{e.status}
		}
		if got := lines[e.tool]; !slices.Equal(got, want) && (e.status != noAnswer || len(got) > 1) {
			wrong = append(wrong, fmt.Sprintf("%s got %d, and has lines with the statuses %v", e.tool, e.status, got))
		}
	}
	report(t, wrong, len(s.ledger))
}

// finish stops Caddy, so that its stdout is complete, and audits that.
func (s *scene) finish(t *testing.T) {
	t.Helper()
	s.Stop(t)
	s.auditLog(t, s.Stdout.String())
}

func report(t *testing.T, wrong []string, calls int) {
	t.Helper()
	if calls == 0 {
		t.Error("no call was made")
	}
	if len(wrong) > 0 {
		t.Errorf("%d of %d calls went wrong:\n%s", len(wrong), calls, strings.Join(wrong[:min(len(wrong), 10)], "\n"))
	}
}
