package testbed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// ToolResult is a successful answer to [ToolCall].
const ToolResult = `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"done"}]}}`

// Serve serves h on loopback until the test ends, and returns its address.
func Serve(t testing.TB, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(func() {
		_ = server.Config.Close() // also ends open streams, which Close would wait for
		server.Close()
	})
	return server.Listener.Addr().String()
}

// Received is a request as the upstream got it.
type Received struct {
	Method, URI, Host string
	Header, Trailer   http.Header
	Body              string
	Tool              string // params.name, if the body has one
}

// Upstream is a server that records its requests and answers as it is told to.
// Until then its answer is [ToolResult], as JSON.
type Upstream struct {
	Addr string

	mu       sync.Mutex
	answers  map[string]http.Handler
	fallback http.Handler
	received []Received
}

// NewUpstream starts an upstream.
func NewUpstream(t testing.TB) *Upstream {
	u := &Upstream{answers: map[string]http.Handler{}, fallback: JSON(http.StatusOK, ToolResult)}
	u.Addr = Serve(t, http.HandlerFunc(u.serve))
	return u
}

// On sets the answer for one tool's name, or else for one path.
func (u *Upstream) On(toolOrPath string, answer http.HandlerFunc) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.answers[toolOrPath] = answer
}

// Otherwise sets the answer to everything else. It may be a real MCP server.
func (u *Upstream) Otherwise(answer http.Handler) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.fallback = answer
}

// Requests returns the requests so far, oldest first.
func (u *Upstream) Requests() []Received {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.received)
}

// Last returns the newest request, and fails the test if there is none.
func (u *Upstream) Last(t testing.TB) Received {
	t.Helper()
	requests := u.Requests()
	if len(requests) == 0 {
		t.Fatal("no request reached the upstream")
	}
	return requests[len(requests)-1]
}

func (u *Upstream) serve(w http.ResponseWriter, r *http.Request) {
	// A request that is cut short or is no JSON is recorded all the same.
	body, _ := io.ReadAll(r.Body)
	var message struct{ Params struct{ Name string } }
	_ = json.Unmarshal(body, &message)
	r.Body = io.NopCloser(bytes.NewReader(body))

	u.mu.Lock()
	u.received = append(u.received, Received{
		Method: r.Method, URI: r.RequestURI, Host: r.Host, Header: r.Header.Clone(), Trailer: r.Trailer.Clone(),
		Body: string(body), Tool: message.Params.Name,
	})
	answer := u.fallback
	for _, key := range []string{r.URL.Path, message.Params.Name} {
		if scripted, ok := u.answers[key]; ok {
			answer = scripted
		}
	}
	u.mu.Unlock()
	answer.ServeHTTP(w, r)
}

// JSON answers with that status and body.
func JSON(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// SSE answers with a stream of one event per message.
func SSE(messages ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { WriteEvents(w, messages...) }
}

// WriteEvents begins or continues an event stream, and flushes each message.
func WriteEvents(w http.ResponseWriter, messages ...string) {
	w.Header().Set("Content-Type", "text/event-stream")
	flusher := w.(http.Flusher)
	flusher.Flush()
	for _, message := range messages {
		fmt.Fprintf(w, "event: message\ndata: %s\n\n", message)
		flusher.Flush()
	}
}
