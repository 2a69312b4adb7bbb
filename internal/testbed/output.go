package testbed

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Output collects what a process writes, and may be read meanwhile.
type Output struct {
	mu   sync.Mutex
	text strings.Builder

	gate   sync.Mutex // held while stalled
	broken atomic.Bool
}

// Write implements [io.Writer].
func (o *Output) Write(p []byte) (int, error) {
	o.gate.Lock()
	defer o.gate.Unlock()
	if o.broken.Load() {
		return 0, io.ErrClosedPipe
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

// Stall stops reading, so that the process's pipe fills up, until resume is
// called or the test ends.
func (o *Output) Stall(t testing.TB) (resume func()) {
	o.gate.Lock()
	resume = sync.OnceFunc(o.gate.Unlock)
	t.Cleanup(resume)
	return resume
}

// Break closes the process's pipe when the next bytes come through it.
func (o *Output) Break() { o.broken.Store(true) }

// String returns everything written so far.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Lines returns the complete lines so far that contain all of parts.
func (o *Output) Lines(parts ...string) []string {
	var found []string
lines:
	for _, line := range completeLines(o.String()) {
		for _, part := range parts {
			if !strings.Contains(line, part) {
				continue lines
			}
		}
		found = append(found, line)
	}
	return found
}

// Wait returns the first line that contains all of parts, once there is one.
func (o *Output) Wait(t testing.TB, parts ...string) string {
	t.Helper()
	Eventually(t, fmt.Sprintf("a line with %q", parts), func() bool { return len(o.Lines(parts...)) > 0 })
	return o.Lines(parts...)[0]
}

func (o *Output) tail() string {
	text := o.String()
	return text[max(0, len(text)-4000):]
}

func completeLines(text string) []string {
	lines := strings.Split(text, "\n")
	return lines[:len(lines)-1]
}

// Call is a line of the call log. It is declared here, apart from the code
// that writes the line, so that a renamed field fails the tests. A null string
// reads as ""; Raw tells them apart.
type Call struct {
	TS      time.Time `json:"ts"`
	Service string    `json:"service"`
	Event   string    `json:"event"`
	Tool    string    `json:"tool"`
	Via     string    `json:"via"`
	OK      *bool     `json:"ok"`
	Email   string    `json:"email"`
	Sub     string    `json:"sub"`
	Azp     string    `json:"azp"`
	Iss     string    `json:"iss"`
	Query   bool      `json:"query"`
	UA      string    `json:"ua"`
	Outcome string    `json:"outcome"`
	Status  int       `json:"status"`
	MS      float64   `json:"ms"`
	TraceID string    `json:"trace_id"`
	Raw     string    `json:"-"`
}

// ParseCalls reads the complete lines of a call log. Any other line fails the test.
func ParseCalls(t testing.TB, log string) []Call {
	t.Helper()
	var calls []Call
	for _, line := range completeLines(log) {
		call := Call{Raw: line}
		if err := json.Unmarshal([]byte(line), &call); err != nil || call.Event == "" {
			t.Fatalf("not a line of the call log (%v): %s", err, line)
		}
		calls = append(calls, call)
	}
	return calls
}

// Calls waits for at least n lines of the call log on stdout, and returns all so far.
func (c *Caddy) Calls(t testing.TB, n int) []Call {
	t.Helper()
	Eventually(t, fmt.Sprintf("%d lines in the call log", n), func() bool { return len(c.Stdout.Lines()) >= n })
	return ParseCalls(t, c.Stdout.String())
}

// CallTo waits for the first line on stdout about that tool. Cases that share
// a Caddy find their own line by calling a tool of their own.
func (c *Caddy) CallTo(t testing.TB, tool string) Call {
	t.Helper()
	return ParseCalls(t, c.Stdout.Wait(t, `"tool":`+quote(tool))+"\n")[0]
}

func quote(s string) string {
	quoted, _ := json.Marshal(s) // a string always marshals
	return string(quoted)
}
