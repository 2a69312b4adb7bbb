package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// encode compresses even the short answers of these tests.
const encode = "encode gzip {\nminimum_length 1\n}"

func dropConnection(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func earlyHints(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(http.StatusEarlyHints)
	testbed.JSON(200, testbed.ToolResult)(w, r)
}

func wantOutcome(t *testing.T, call testbed.Call, outcome string) {
	t.Helper()
	ok := "false"
	switch outcome {
	case "ok", "input_required", "task":
		ok = "true"
	case "unknown":
		ok = "null"
	}
	contains(t, "the line", call.Raw, `"outcome":"`+outcome+`"`, `"ok":`+ok)
}

func TestTheFieldsOfALine(t *testing.T) {
	t.Parallel()
	r := guarded(t, "service notes")
	const oddName = "a\"\n\x1b[2J{env.HOME}"
	r.Call(t, r.jwt, "search").Want(t, 200)
	r.Call(t, r.token(t, testbed.Claims{"email": nil, "azp": nil}), oddName).Want(t, 200)
	r.Call(t, staticToken, strings.Repeat("t", 300), "User-Agent: a"+strings.Repeat("é", 100)).Want(t, 200)
	r.Post(t, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, testbed.Bearer(r.jwt)).Want(t, 200)
	r.Stop(t)

	var lines []object
	for _, call := range r.Calls(t, 0) {
		if !regexp.MustCompile(`^\{"ts":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z",.*"ms":\d`).MatchString(call.Raw) {
			t.Errorf("ts or ms is not in its form: %s", call.Raw)
		}
		var line object
		check(t, json.Unmarshal([]byte(call.Raw), &line))
		for name, want := range (object{"service": "notes", "event": "tools/call", "ok": true, "outcome": "ok", "status": 200.0}) {
			equal(t, name, line[name], want)
			delete(line, name)
		}
		delete(line, "ts")
		delete(line, "ms")
		lines = append(lines, line)
	}
	equal(t, "lines", lines, []object{
		{"tool": "search", "via": "oauth", "email": demo.Email, "sub": demo.Subject, "azp": testbed.Client},
		{"tool": oddName, "via": "oauth", "email": nil, "sub": demo.Subject, "azp": nil},
		{"tool": strings.Repeat("t", 256), "via": "ci", "query": false, "ua": "a" + strings.Repeat("é", 59)},
	})
}

type outcomeCase struct {
	answer  http.HandlerFunc
	outcome string
	status  int
}

// outcomeCases are keyed by the name of the tool that answers so.
func outcomeCases() map[string]outcomeCase {
	const other = `{"jsonrpc":"2.0","id":"1","result":{"isError":true}}`
	cases := map[string]outcomeCase{
		"status 500":     {testbed.JSON(500, "private-text"), "http_error", 500},
		"dead upstream":  {dropConnection, "http_error", 502},
		"accepted":       {testbed.JSON(202, ""), "unknown", 202},
		"early hints":    {earlyHints, "ok", 200},
		"another id too": {testbed.SSE(other, testbed.ToolResult), "ok", 200},
		"CRLF, a comment and two data lines": {
			rawStream(": hello\r\n\r\ndata: {\"id\":1,\r\ndata: \"result\":{\"isError\":true}}\r\n\r\n"), "tool_error", 200,
		},
		"closed for resumption": {rawStream("id: 7\ndata:\n\nretry: 100\n\n"), "unknown", 200},
	}
	for name, tc := range map[string]struct{ member, outcome string }{
		"result":           {`"result":{"content":[{"type":"text","text":"private-text"}]}`, "ok"},
		"isError false":    {`"result":{"isError":false}`, "ok"},
		"isError nested":   {`"result":{"structuredContent":{"isError":true,"error":{}}}`, "ok"},
		"isError":          {`"result":{"content":[],"isError":true}`, "tool_error"},
		"isError far down": {`"result":{"text":"` + strings.Repeat("x", 1<<20) + `","isError":true}`, "tool_error"},
		"error":            {`"error":{"code":-32602,"message":"private-text"}`, "rpc_error"},
		"input required":   {`"result":{"resultType":"input_required","requestState":"s"}`, "input_required"},
		"task":             {`"result":{"task":{"taskId":"t1","status":"working"}}`, "task"},
	} {
		message := `{"jsonrpc":"2.0",` + tc.member + `,"id":1}`
		cases["JSON "+name] = outcomeCase{testbed.JSON(200, message), tc.outcome, 200}
		cases["SSE "+name] = outcomeCase{testbed.SSE(progress, message), tc.outcome, 200}
	}
	return cases
}

func rawStream(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		testbed.WriteEvents(w)
		fmt.Fprint(w, text)
	}
}

func TestEveryOutcomeIsLoggedOnce(t *testing.T) {
	t.Parallel()
	for name, directive := range map[string]string{"plain": "", "encode": encode} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.start(t, withDirectives(r.site(), directive))
			cases := outcomeCases()
			for tool, tc := range cases {
				t.Run(tool, func(t *testing.T) {
					r.upstream.On(tool, tc.answer)
					body := callWithParams(`{"name":"` + tool + `","arguments":{"a":"private-text"}}`)
					resp := r.Post(t, "/mcp", body, testbed.Bearer(r.jwt), "Accept-Encoding: gzip").Want(t, tc.status)
					if directive == encode && strings.HasPrefix(tool, "JSON") {
						equal(t, "Content-Encoding", resp.Header.Get("Content-Encoding"), "gzip")
					}
					call := r.CallTo(t, tool)
					wantOutcome(t, call, tc.outcome)
					equal(t, "status", call.Status, tc.status)
				})
			}
			r.wantNotLogged(t, "private-text", r.jwt)
			equal(t, "lines", len(r.Calls(t, 0)), len(cases))
		})
	}
}

func TestTheUpstreamIsAskedNotToCompress(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	r.Call(t, r.jwt, "x", "Accept-Encoding: gzip, br").Want(t, 200)
	equal(t, "Accept-Encoding", r.upstream.Last(t).Header.Get("Accept-Encoding"), "identity")
}

func TestACallThatEitherSideLeavesIsAborted(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	auth := testbed.Bearer(r.jwt)

	r.upstream.On("client leaves the stream", steps(nil))
	r.Open(t, "POST", "/mcp", testbed.ToolCall("client leaves the stream"), auth).Close()

	cut := make(chan string)
	r.upstream.On("upstream cuts the stream", func(w http.ResponseWriter, req *http.Request) {
		steps(cut)(w, req)
		dropConnection(w, req)
	})
	stream := r.Open(t, "POST", "/mcp", testbed.ToolCall("upstream cuts the stream"), auth)
	close(cut)
	if _, err := io.ReadAll(stream.Body); err == nil {
		t.Error("a cut stream reached the client as a complete one")
	}

	conn, err := net.Dial("tcp", r.Addr)
	check(t, err)
	r.upstream.On("client leaves early", func(_ http.ResponseWriter, req *http.Request) {
		conn.Close()
		<-req.Context().Done()
	})
	check(t, testbed.NewRequest(t, "POST", r.Resource, testbed.ToolCall("client leaves early"), auth).Write(conn))

	for _, call := range r.Calls(t, 3) {
		wantOutcome(t, call, "aborted")
	}
	r.Stop(t)
	equal(t, "lines", len(r.Calls(t, 0)), 3)
}

func TestAKilledCaddyHasLoggedEveryAnsweredCall(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	for range 20 {
		r.Call(t, r.jwt, "x").Want(t, 200)
	}
	// This stream stays open after its result.
	messages := make(chan string, 1)
	messages <- testbed.ToolResult
	r.upstream.On("open", steps(messages))
	r.Open(t, "POST", "/mcp", testbed.ToolCall("open"), testbed.Bearer(r.jwt)).Event(t)
	r.Kill(t)
	equal(t, "lines", len(r.Calls(t, 0)), 21)
}

func TestACallThatIsRefusedForItsShapeHasItsLine(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	for _, params := range []string{`{}`, `{"name":"twice","arguments":{},"Arguments":{}}`} {
		r.refused(t, 400, "POST", "/mcp", callWithParams(params), testbed.Bearer(r.jwt))
	}
	for i, call := range r.Calls(t, 2) {
		equal(t, "tool and outcome", call.Tool+" "+call.Outcome, []string{" denied", "twice denied"}[i])
	}
}
