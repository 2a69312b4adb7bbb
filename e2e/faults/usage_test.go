package faults

import (
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// heapSlack is for what stays by design, such as metric series and a few tokens.
const heapSlack = 3 * mib

// usage is what the Caddy process holds.
type usage struct{ goroutines, descriptors, heap int }

type memStats struct{ HeapAlloc, TotalAlloc int }

func (s *scene) memStats(t *testing.T) memStats {
	t.Helper()
	var vars struct{ MemStats memStats }
	s.Admin(t, "GET", "/debug/vars", "").Want(t, 200).Decode(t, &vars)
	return vars.MemStats
}

// liveHeap collects twice, which empties every sync.Pool.
func (s *scene) liveHeap(t *testing.T) int {
	t.Helper()
	for range 2 {
		s.Admin(t, "GET", "/debug/pprof/heap?gc=1", "").Want(t, 200)
	}
	return s.memStats(t).HeapAlloc
}

func (s *scene) goroutineProfile(t *testing.T) string {
	t.Helper()
	return s.Admin(t, "GET", "/debug/pprof/goroutine?debug=1", "").Want(t, 200).Body
}

func (s *scene) proc(t *testing.T, name string) string {
	t.Helper()
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		testbed.Missing(t, "/proc", "run it on Linux")
	}
	return fmt.Sprintf("/proc/%d/%s", s.PID(), name)
}

// idleUsage first ends the connections that are only kept for reuse.
func (s *scene) idleUsage(t *testing.T) usage {
	t.Helper()
	s.client.CloseIdleConnections()
	for _, r := range s.relays {
		r.play(t, healthy)
	}
	heap := s.liveHeap(t)
	descriptors, err := os.ReadDir(s.proc(t, "fd"))
	check(t, err)
	return usage{number(t, `total (\d+)`, s.goroutineProfile(t)), len(descriptors), heap}
}

// atRest measures Caddy, and returns a check that it comes back to that.
func (s *scene) atRest(t *testing.T) (returned func()) {
	t.Helper()
	before := s.idleUsage(t)
	return func() {
		t.Helper()
		for deadline := time.Now().Add(testbed.Patience); ; time.Sleep(200 * time.Millisecond) {
			// The admin request that measures may or may not have gone yet.
			now := s.idleUsage(t)
			if now.goroutines <= before.goroutines+2 && now.descriptors <= before.descriptors+1 && now.heap <= before.heap+heapSlack {
				t.Logf("before %+v, after %+v", before, now)
				return
			}
			if time.Now().After(deadline) {
				t.Errorf("Caddy held %+v, and now holds %+v\n%.6000s", before, now, s.goroutineProfile(t))
				return
			}
		}
	}
}

func TestUsageShowsWhatIsHeld(t *testing.T) {
	t.Parallel()
	const streams = 20
	s := newScene(t)
	s.serveHeld()
	// Past the relay, whose connections are cut before each measurement.
	s.Caddy = testbed.Start(t, strings.Replace(s.site(), s.upstream.addr, s.upstream.target, 1))
	before := s.idleUsage(t)
	for range streams {
		defer s.hold(t, "GET", "", staticToken).Close()
	}
	if now := s.idleUsage(t); now.goroutines < before.goroutines+streams || now.descriptors < before.descriptors+streams || now.heap <= before.heap {
		t.Errorf("%d open streams took Caddy from %+v to %+v", streams, before, now)
	}
}

func (s *scene) peakRSS(t *testing.T) int {
	t.Helper()
	status, err := os.ReadFile(s.proc(t, "status"))
	check(t, err)
	return number(t, `VmHWM:\s*(\d+) kB`, string(status)) * kib
}

// capped returns a check that Caddy's peak resident memory grows by at most limit.
func (s *scene) capped(t *testing.T, limit int) (stayedBelow func()) {
	t.Helper()
	// The race detector keeps two and a half bytes of its own for each of the program's.
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		limit *= 4
	}
	before := s.peakRSS(t)
	return func() {
		t.Helper()
		peak, say := s.peakRSS(t), t.Logf
		if peak > before+limit {
			say = t.Errorf
		}
		say("peak RSS grew from %d to %d MiB; it may grow by %d MiB", before/mib, peak/mib, limit/mib)
	}
}

func number(t *testing.T, pattern, text string) int {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %s in:\n%.2000s", pattern, text)
	}
	n, err := strconv.Atoi(match[1])
	check(t, err)
	return n
}
