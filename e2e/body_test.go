package e2e

import (
	"io"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func callWithParams(params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + `}`
}

// callOfSize returns a good call of exactly n bytes.
func callOfSize(n int) string {
	call := callWithParams(`{"name":"big","arguments":{"text":"*"}}`)
	return strings.Replace(call, "*", strings.Repeat("x", n-len(call)+1), 1)
}

func TestUnreadableBodiesAreNotForwarded(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	call := testbed.ToolCall("read")
	for _, tc := range []struct {
		name, body, header string
		status, code       int
	}{
		{"not JSON", "hello", "", 400, -32700},
		{"cut short", call[:len(call)-1], "", 400, -32700},
		{"trailing junk", call + "x", "", 400, -32700},
		{"two messages", call + "\n" + call, "", 400, -32700},
		{"not UTF-8", callWithParams("{\"name\":\"a\xff\"}"), "", 400, -32700},
		{"a batch", " [" + call + "]", "", 400, -32600},
		{"a string", `"tools/call"`, "", 400, -32600},
		{"method twice", `{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call"}`, "", 400, -32600},
		{"method in capitals", `{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call"}`, "", 400, -32600},
		{"params with a long s", `{"jsonrpc":"2.0","id":1,"method":"ping","paramſ":{}}`, "", 400, -32600},
		{"name twice", callWithParams(`{"name":"read","name":"delete"}`), "", 400, -32600},
		{"name twice, once escaped", callWithParams(`{"name":"read","n\u0061me":"delete"}`), "", 400, -32600},
		{"Name beside name", callWithParams(`{"name":"read","Name":"delete"}`), "", 400, -32600},
		{"Name alone", callWithParams(`{"Name":"delete"}`), "", 400, -32600},
		{"another Mcp-Method", call, "Mcp-Method: ping", 400, -32020},
		{"another Mcp-Name", call, "Mcp-Name: delete", 400, -32020},
		{"another Mcp-Name in base64", call, "Mcp-Name: =?base64?ZGVsZXRl?=", 400, -32020},
		{"another uri", `{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"a:b"}}`, "Mcp-Name: a:c", 400, -32020},
		{"compressed", call, "Content-Encoding: gzip", 415, 0},
		{"plain text", call, "Content-Type: text/plain", 415, 0},
		{"another charset", call, "Content-Type: application/json; charset=utf-16", 415, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var answer struct {
				Error struct {
					Code    int
					Message string
				}
			}
			resp := r.refused(t, tc.status, "POST", "/mcp", tc.body, testbed.Bearer(r.jwt), tc.header)
			if tc.code != 0 {
				resp.Decode(t, &answer)
				equal(t, "code", answer.Error.Code, tc.code)
				equal(t, "has a message", answer.Error.Message != "", true)
			}
		})
	}
	t.Run("whatever the path and method", func(t *testing.T) {
		for _, method := range []string{"POST", "PUT", "GET", "DELETE"} {
			r.refused(t, 400, method, "/elsewhere", "["+call+"]", testbed.Bearer(r.jwt))
		}
	})
	t.Run("sign-in comes first", func(t *testing.T) { r.refused(t, 401, "POST", "/mcp", "hello") })
}

func TestGoodBodiesPassByteForByte(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	call := testbed.ToolCall("read")
	for _, tc := range []struct{ name, body, header string }{
		{"white space", " \r\n" + strings.ReplaceAll(call, ",", " ,\r\n\t") + "\n", ""},
		{"protocol keys among the arguments", callWithParams(`{"name":"a","arguments":{"name":1,"Name":2,"name":3}}`), ""},
		{"a lone surrogate and a huge number", callWithParams(`{"name":"a","arguments":{"s":"\ud800","n":1e999}}`), ""},
		{"a notification", `{"jsonrpc":"2.0","method":"notifications/initialized"}`, ""},
		{"a client's response", `{"jsonrpc":"2.0","id":"s1","result":{}}`, ""},
		{"media type in capitals", call, "Content-Type: Application/JSON; charset=UTF-8"},
		{"the same Mcp-Method", call, "Mcp-Method: tools/call"},
		{"the same Mcp-Name in base64", testbed.ToolCall("é"), "Mcp-Name: =?base64?w6k=?="},
		{"exactly the default limit", callOfSize(4 << 20), ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r.Post(t, "/mcp", tc.body, testbed.Bearer(r.jwt), tc.header).Want(t, 200)
			if got := r.upstream.Last(t).Body; got != tc.body {
				t.Errorf("the upstream got %.200q", got)
			}
		})
	}
}

// postChunked sends body with no Content-Length.
func (r *rig) postChunked(t *testing.T, body string) *testbed.Response {
	t.Helper()
	req := testbed.NewRequest(t, "POST", r.Resource, body, testbed.Bearer(r.jwt))
	req.ContentLength = -1
	return testbed.Send(t, req)
}

func TestMaxBody(t *testing.T) {
	t.Parallel()
	r := guarded(t, "max_body 1KiB")
	r.Post(t, "/mcp", callOfSize(1025), testbed.Bearer(r.jwt)).Want(t, 413)
	r.postChunked(t, callOfSize(1025)).Want(t, 413)
	equal(t, "requests forwarded", len(r.upstream.Requests()), 0)
	r.Post(t, "/mcp", callOfSize(1024), testbed.Bearer(r.jwt)).Want(t, 200)
	r.postChunked(t, callOfSize(1024)).Want(t, 200)
}

func TestCaddysOwnBodyLimitGives413(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, withDirectives(r.site(), "request_body {\nmax_size 1KiB\n}"))
	r.postChunked(t, callOfSize(2000)).Want(t, 413)
	equal(t, "requests forwarded", len(r.upstream.Requests()), 0)
}

// The body never comes, so an answer shows that nothing waited for it.
func TestRefusalsDoNotWaitForTheBody(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	for _, tc := range []struct {
		token  string
		length int64
		status int
	}{{"nonsense", 1 << 20, 401}, {r.jwt, 4<<20 + 1, 413}} {
		body, never := io.Pipe()
		req := testbed.NewRequest(t, "POST", r.Resource, "{}", testbed.Bearer(tc.token), "Expect: 100-continue")
		req.Body, req.GetBody, req.ContentLength = body, nil, tc.length
		testbed.Send(t, req).Want(t, tc.status)
		check(t, never.Close())
	}
}

func TestUpgradesAreRefused(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	r.refused(t, 400, "GET", "/mcp", "", testbed.Bearer(r.jwt), "Connection: Upgrade", "Upgrade: websocket")
}
