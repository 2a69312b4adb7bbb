package testbed

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

// client shows answers as they were sent: it follows no redirect and inflates
// nothing. It keeps no connection, since a reload would close it under us.
var client = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       Patience,
}

// Bearer returns the header line that presents token.
func Bearer(token string) string { return "Authorization: Bearer " + token }

// ToolCall returns a tools/call request with id 1 and no arguments.
func ToolCall(tool string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":` + quote(tool) + `,"arguments":{}}}`
}

// NewRequest builds a request from header lines such as "Origin: https://a.example".
// Accept, and Content-Type when there is a body, default to an MCP client's.
// A line without a value, such as "Accept:", leaves that header out.
func NewRequest(t testing.TB, method, url, body string, headers ...string) *http.Request {
	t.Helper()
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	must(t, err)
	req.Header.Set("Accept", "application/json, text/event-stream")
	if body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	given := http.Header{}
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ":")
		req.Header.Del(name)
		if value = strings.TrimSpace(value); value != "" {
			given.Add(name, value)
		}
	}
	for name, values := range given {
		req.Header[name] = values
	}
	if host := given.Get("Host"); host != "" {
		req.Host = host
	}
	return req
}

// Response is an answer, read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Want fails the test unless the answer has that status and its body contains all of parts.
func (r *Response) Want(t testing.TB, status int, parts ...string) *Response {
	t.Helper()
	if r.Status != status {
		t.Fatalf("status %d, want %d\n%v\n%.2000s", r.Status, status, r.Header, r.Body)
	}
	for _, part := range parts {
		if !strings.Contains(r.Body, part) {
			t.Fatalf("the body lacks %q:\n%.2000s", part, r.Body)
		}
	}
	return r
}

// Decode unmarshals the body into v.
func (r *Response) Decode(t testing.TB, v any) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Body), v); err != nil {
		t.Fatalf("%v in the body:\n%.2000s", err, r.Body)
	}
}

func send(req *http.Request) (*Response, error) {
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return &Response{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}, err
}

// Send sends req and reads the whole answer.
func Send(t testing.TB, req *http.Request) *Response {
	t.Helper()
	resp, err := send(req)
	must(t, err)
	return resp
}

// Do sends the site a request for path. Headers are as for [NewRequest].
func (c *Caddy) Do(t testing.TB, method, path, body string, headers ...string) *Response {
	t.Helper()
	return Send(t, NewRequest(t, method, c.URL+path, body, headers...))
}

// Get sends the site a GET.
func (c *Caddy) Get(t testing.TB, path string, headers ...string) *Response {
	t.Helper()
	return c.Do(t, http.MethodGet, path, "", headers...)
}

// Post sends the site a POST.
func (c *Caddy) Post(t testing.TB, path, body string, headers ...string) *Response {
	t.Helper()
	return c.Do(t, http.MethodPost, path, body, headers...)
}

// Call calls a tool at /mcp with a bearer token.
func (c *Caddy) Call(t testing.TB, token, tool string, headers ...string) *Response {
	t.Helper()
	return c.Post(t, "/mcp", ToolCall(tool), append([]string{Bearer(token)}, headers...)...)
}

// Stream is an answer that is still arriving.
type Stream struct {
	Status int
	Header http.Header
	Body   *bufio.Reader
	conn   io.Closer
}

// Open sends the site a request, and returns as soon as the answer's header has come.
func (c *Caddy) Open(t testing.TB, method, path, body string, headers ...string) *Stream {
	t.Helper()
	resp, err := client.Do(NewRequest(t, method, c.URL+path, body, headers...)) //nolint:bodyclose // by Stream.Close
	must(t, err)
	s := &Stream{Status: resp.StatusCode, Header: resp.Header, Body: bufio.NewReader(resp.Body), conn: resp.Body}
	t.Cleanup(s.Close)
	return s
}

// Event waits for the next server-sent event and returns its lines, without the blank one.
func (s *Stream) Event(t testing.TB) string {
	t.Helper()
	var event strings.Builder
	for {
		line, err := s.Body.ReadString('\n')
		if err != nil {
			t.Fatalf("waiting for an event, after %q: %v", event.String()+line, err)
		}
		if strings.TrimRight(line, "\r\n") == "" {
			return strings.TrimRight(event.String(), "\r\n")
		}
		event.WriteString(line)
	}
}

// Close hangs up.
func (s *Stream) Close() { _ = s.conn.Close() }
