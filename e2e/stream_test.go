package e2e

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// The upstream sends each event only once the client has the one before, so an
// event that is held back stops the test.
func TestNoEventIsDelayed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, withDirectives(r.site(), encode, "log"))
	for _, tc := range []struct{ name, method, body, encoding string }{
		{"a call", "POST", testbed.ToolCall("x"), ""},
		{"a compressed call", "POST", testbed.ToolCall("x"), "gzip"},
		{"a listening stream", "GET", "", ""},
		{"a compressed listening stream", "GET", "", "gzip"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			messages := make(chan string, 1)
			r.upstream.Otherwise(steps(messages))
			messages <- progress
			stream := r.Open(t, tc.method, "/mcp", tc.body, testbed.Bearer(r.jwt), "Accept-Encoding: "+tc.encoding)
			if stream.Header.Get("Content-Encoding") == "gzip" {
				inflated, err := gzip.NewReader(stream.Body)
				check(t, err)
				stream.Body = bufio.NewReader(inflated)
			}
			contains(t, "first event", stream.Event(t), progress)
			for _, message := range []string{progress, testbed.ToolResult} {
				messages <- message
				equal(t, "event", stream.Event(t), "event: message\ndata: "+message)
			}
			close(messages)
			rest, err := io.ReadAll(stream.Body)
			check(t, err)
			equal(t, "after the last event", string(rest), "")
		})
	}
}

func TestACallInFlightOutlivesAReload(t *testing.T) {
	t.Parallel()
	r := guarded(t, "call_log file {{dir}}/old.log")
	messages := make(chan string, 1)
	r.upstream.On("slow", steps(messages))
	stream := r.Open(t, "POST", "/mcp", testbed.ToolCall("slow"), testbed.Bearer(r.jwt))

	r.Reload(t, r.site("call_log file {{dir}}/new.log"))
	messages <- testbed.ToolResult
	contains(t, "event", stream.Event(t), testbed.ToolResult)
	close(messages)
	r.Stop(t)

	calls := testbed.ParseCalls(t, r.ReadFile(t, "old.log")+r.ReadFile(t, "new.log"))
	if len(calls) != 1 {
		t.Fatalf("lines: %v, want one", calls)
	}
	wantOutcome(t, calls[0], "ok")
}

// The header's flush waits a turn for the result, and must not meet the end of the handler.
func TestAStreamThatEndsWithItsHeaderKeepsItsTrailer(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	r.upstream.Otherwise(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "X-End")
		testbed.WriteEvents(w)
		w.Header().Set("X-End", "yes")
	}))
	const calls = 200
	for range calls {
		resp, err := http.DefaultClient.Do(testbed.NewRequest(t, "POST", r.Resource, testbed.ToolCall("x"), testbed.Bearer(r.jwt)))
		check(t, err)
		_, err = io.Copy(io.Discard, resp.Body)
		check(t, errors.Join(err, resp.Body.Close()))
		equal(t, "trailer", resp.Trailer.Get("X-End"), "yes")
	}
	wantOutcome(t, r.Calls(t, calls)[calls-1], "aborted")
}
