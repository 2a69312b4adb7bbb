package calllog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var (
	jsonHeader   = http.Header{"Content-Type": {"application/json"}}
	streamHeader = http.Header{"Content-Type": {"text/event-stream; charset=utf-8"}}
	gzipHeader   = http.Header{"Content-Type": {"application/json"}, "Content-Encoding": {"gzip"}}
	callID       = []byte("1")
)

func result(members string) string { return `{"jsonrpc":"2.0","id":1,"result":{` + members + `}}` }

var (
	good     = result(`"content":[{"type":"text","text":"hello"}]`)
	bad      = result(`"content":[],"isError":true`)
	rpcError = `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"no"}}`
)

// watch feeds the body in pieces of one size, and returns how much it had fed when Scan turned true.
func watch(w *Watcher, body string, size int) (doneAt int) {
	fed := 0
	for piece := range slices.Chunk([]byte(body), size) {
		if fed += len(piece); w.Scan(piece) && doneAt == 0 {
			doneAt = fed
		}
		clear(piece) // A proxy reuses its buffer.
	}
	return doneAt
}

var answers = map[string]struct {
	id, message string
	want        Outcome
}{
	"a result":                  {"1", good, OK},
	"isError":                   {"1", bad, ToolError},
	"isError false":             {"1", result(`"isError":false`), OK},
	"isError with escapes":      {"1", `{"\u0069d":1,"r\u0065sult":{"is\u0045rror" : true }}`, ToolError},
	"isError deeper down":       {"1", result(`"structuredContent":{"isError":true},"content":[{"isError":true}]`), OK},
	"isError in a string":       {"1", result(`"text":"\\\",\"isError\":true,\\"`), OK},
	"isError beside the result": {"1", `{"id":1,"result":{},"isError":true}`, OK},
	"an error in the result":    {"1", result(`"error":{"code":1},"id":2,"method":"x"`), OK},
	"a null error":              {"1", `{"id":1,"error":null,"result":{}}`, OK},
	"an error":                  {"1", rpcError, RPCError},
	"the id after the result":   {"1", `{"result":{"isError":true},"jsonrpc":"2.0","id":1}`, ToolError},
	"an id respelled":           {"1.0e0", good, OK},
	"an id rounded to a float":  {"9007199254740993", `{"id":9007199254740992,"result":{}}`, OK},
	"a string id respelled":     {`"<é\/"`, `{"id":"\u003c\u00e9/","result":{}}`, OK},
	"the longest id respelled":  {`"` + strings.Repeat("<", 1022) + `"`, `{"id":"` + strings.Repeat(`\u003c`, 1022) + `","result":{}}`, OK},
	"a complete result":         {"1", result(`"resultType":"complete","content":[]`), OK},
	"an interim result":         {"1", result(`"inputRequests":{},"resultType":"input_required"`), InputRequired},
	"a task of the extension":   {"1", result(`"resultType":"task","taskId":"t","status":"working"`), Task},
	"a task of 2025-11-25":      {"1", result(`"task":{"taskId":"t","status":"working"}`), Task},
	"content beside a task":     {"1", result(`"task":{},"content":[]`), OK},
}

func TestOutcomeIsSettledByTheResultsLastByte(t *testing.T) {
	const others = ": ping\n\nid: 0\ndata:\n\n" +
		`data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"id":1,"result":{}}}` + "\n\n" +
		`data: {"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{}}` + "\n\n" +
		`data: {"jsonrpc":"2.0","id":"1","error":{"code":1}}` + "\n\n" +
		`data: {"jsonrpc":"2.0","id":11,"result":{"isError":true}}` + "\n\n" +
		`data: {"id":1,"result":{"cut":"` + "\n\ndata: nonsense\n\n" +
		"event: other\ndata: " + `{"id":1,"error":{}}` + "\n\n"
	for name, tc := range answers {
		t.Run(name, func(t *testing.T) {
			for _, form := range []struct {
				header     http.Header
				body, tail string
			}{
				{jsonHeader, tc.message, "\n"},
				{jsonHeader, "\uFEFF \r\n" + tc.message, ""},
				{streamHeader, "event: message\ndata: " + tc.message, "\n\ndata: " + rpcError + "\n\n"},
				{streamHeader, "\uFEFFdata:" + tc.message, "\r\r"},
				{streamHeader, "data: {\r\n: comment\r\ndata: " + tc.message[1:], "\r\n\r\n"},
				{streamHeader, others + "data: " + tc.message, "\n\n"},
				{streamHeader, strings.ReplaceAll(others, "\n", "\r") + "data: " + tc.message, ""},
			} {
				for _, size := range []int{1, 2, 3, 7, 16, 61, 1 << 20} {
					var w Watcher
					w.Start([]byte(tc.id), http.StatusOK, form.header)
					doneAt := watch(&w, form.body+form.tail, size)
					if w.Outcome(false) != tc.want || w.Outcome(true) != tc.want || doneAt < len(form.body) || doneAt >= len(form.body)+size {
						t.Fatalf("%q in pieces of %d: %s after %d of %d bytes", form.body, size, w.Outcome(false), doneAt, len(form.body))
					}
				}
			}
		})
	}
}

func TestAnswersWithoutAResult(t *testing.T) {
	for name, tc := range map[string]struct {
		id         string // The default is 1.
		status     int
		header     http.Header
		body       string
		ended, cut Outcome
	}{
		"HTTP+SSE's 202":            {"", 202, nil, "Accepted", Unknown, Unknown},
		"closed for resumption":     {"", 200, streamHeader, "event: prime\nid: s_0\ndata: \n\nretry: 500\n\n", Unknown, Aborted},
		"a stream that just ends":   {"", 200, streamHeader, ": ping\n\nretry: 500\n\n", Aborted, Aborted},
		"an id that never arrived":  {"", 200, streamHeader, "id: 1\ndata: " + good[:30], Aborted, Aborted},
		"half a result":             {"", 200, jsonHeader, good[:len(good)-1], HTTPError, Aborted},
		"an empty answer":           {"", 204, nil, "", HTTPError, Aborted},
		"a web page":                {"", 200, nil, "<html>" + good, HTTPError, HTTPError},
		"a batch":                   {"", 200, jsonHeader, "[" + good + "]", HTTPError, HTTPError},
		"broken JSON":               {"", 200, jsonHeader, `{"id":1 "result":{}}`, HTTPError, HTTPError},
		"another call's result":     {"2", 200, jsonHeader, good, HTTPError, HTTPError},
		"a string for a number":     {`"1"`, 200, jsonHeader, good, HTTPError, HTTPError},
		"an id that is not JSON":    {`"`, 200, jsonHeader, `{"id":"","result":{}}`, HTTPError, HTTPError},
		"a compressed answer":       {"", 200, gzipHeader, "\x1f\x8b", Unknown, Unknown},
		"a compressed failure":      {"", 500, gzipHeader, "\x1f\x8b", HTTPError, HTTPError},
		"a bad gateway":             {"", 502, nil, "", HTTPError, HTTPError},
		"a redirect":                {"", 307, nil, "moved", HTTPError, HTTPError},
		"a result under a 500":      {"", 500, jsonHeader, good, HTTPError, HTTPError},
		"a web framework's error":   {"", 404, jsonHeader, `{"error":{"message":"no route"}}`, HTTPError, HTTPError},
		"a JSON-RPC error as a 400": {"", 400, jsonHeader, rpcError, RPCError, RPCError},
		"an error with a null id":   {"", 400, jsonHeader, `{"jsonrpc":"2.0","error":{"code":-32000},"id":null}`, RPCError, RPCError},
		"the client left":           {"", 499, nil, "", Aborted, Aborted},
		"a call without an id":      {"null", 200, jsonHeader, `{"id":null,"result":{}}`, Unknown, Unknown},
		"the same, refused":         {"null", 400, nil, "no", HTTPError, HTTPError},
	} {
		t.Run(name, func(t *testing.T) {
			for size := 1; size <= len(tc.body)+1; size++ {
				var w Watcher
				w.Start([]byte(cmp.Or(tc.id, "1")), tc.status, tc.header)
				watch(&w, tc.body, size)
				if ended, cut := w.Outcome(false), w.Outcome(true); ended != tc.ended || cut != tc.cut {
					t.Fatalf("in pieces of %d: %s when it ends, %s when it is cut", size, ended, cut)
				}
			}
		})
	}
}

func TestNoAnswerAtAll(t *testing.T) {
	var w Watcher
	if ended, cut := w.Outcome(false), w.Outcome(true); ended != HTTPError || cut != Aborted {
		t.Errorf("%s when it ends, %s when it is cut", ended, cut)
	}
}

func TestAnEventsTypeMayFollowItsData(t *testing.T) {
	var w Watcher
	w.Start(callID, http.StatusOK, streamHeader)
	if w.Scan([]byte("data: " + bad + "\nevent: other\n\ndata: " + good + "\nevent: message\n\n")); w.Outcome(false) != OK {
		t.Errorf("got %s", w.Outcome(false))
	}
}

func TestAnswersOfTheGoSDK(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	for name, err := range map[string]error{"good": nil, "bad": errors.New("no")} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
			return nil, struct{}{}, err
		})
	}
	for _, asJSON := range []bool{false, true} {
		handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: asJSON})
		for tool, want := range map[string]Outcome{"good": OK, "bad": ToolError, "missing": RPCError} {
			for _, id := range []string{`1`, `2.0e1`, `9007199254740993`, `"<\u00e9\ud800>"`} {
				body := `{"jsonrpc":"2.0","id":` + id + `,"method":"tools/call","params":{"name":"` + tool + `","arguments":{}}}`
				request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body))
				request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
				answer := httptest.NewRecorder()
				handler.ServeHTTP(answer, request)

				var w Watcher
				w.Start([]byte(id), answer.Code, answer.Header())
				if !w.Scan(answer.Body.Bytes()) || w.Outcome(false) != want {
					t.Errorf("%s was answered with %q: got %s, want %s", body, answer.Body, w.Outcome(false), want)
				}
			}
		}
	}
}

func TestMemoryDoesNotGrowWithTheAnswer(t *testing.T) {
	const size, piece = 100 << 20, 32 << 10
	for name, tc := range map[string]struct{ head, filler, tail string }{
		"a string":  {`data: {"result":{"content":[{"text":"`, "x", `"}],"isError":true},"id":1}`},
		"a key":     {`data: {"result":{"`, "x", `":0,"isError":true},"id":1}`},
		"an id":     {`data: {"id":"`, "x", "\"}\n\ndata: " + bad},
		"a type":    {"event: ", "x", "\n\ndata: " + bad},
		"a comment": {":", "x", "\ndata: " + bad},
		"nesting":   {`data: {"result":{"content":`, "[", "\n\ndata: " + bad},
	} {
		t.Run(name, func(t *testing.T) {
			filler := bytes.Repeat([]byte(tc.filler), piece)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			var w Watcher
			w.Start(callID, http.StatusOK, streamHeader)
			w.Scan([]byte(tc.head))
			for range size / piece {
				w.Scan(filler)
			}
			w.Scan([]byte(tc.tail))
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; w.Outcome(false) != ToolError || used > 1<<20 {
				t.Errorf("got %s with %d bytes allocated", w.Outcome(false), used)
			}
		})
	}
}

func TestOrdinaryAnswersDoNotAllocate(t *testing.T) {
	plain, stream := []byte(good), []byte("event: message\ndata: "+good+"\n\n")
	var w Watcher
	if n := testing.AllocsPerRun(100, func() {
		w.Start(callID, http.StatusOK, jsonHeader)
		w.Scan(plain)
		w.Start(callID, http.StatusOK, streamHeader)
		w.Scan(stream)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// A message has the same outcome as JSON and as an event, however either is cut.
func FuzzWatcher(f *testing.F) {
	for _, tc := range answers {
		f.Add(tc.message, uint8(3))
	}
	f.Fuzz(func(t *testing.T, message string, size uint8) {
		message = strings.ReplaceAll(message, "\r", "\n")
		var plain, stream Watcher
		plain.Start(callID, http.StatusOK, jsonHeader)
		stream.Start(callID, http.StatusOK, streamHeader)
		plain.Scan([]byte(message))
		watch(&stream, "data: "+strings.ReplaceAll(message, "\n", "\r\ndata: ")+"\n\n", int(size)+1)
		got, want := stream.Outcome(false), plain.Outcome(false)
		// A stream may carry other calls' errors, so there an error needs the id.
		if unanswered := want == HTTPError || want == RPCError; got != want && (got != Aborted || !unanswered) {
			t.Fatalf("%q: %s as JSON, %s as an event", message, want, got)
		}
	})
}

func BenchmarkWatcher(b *testing.B) {
	const sentence = `The committee agreed, after a long debate, that the \"new\" plan would have to wait until the café had reopened.\n`
	large := result(`"content":[{"type":"text","text":"` + strings.Repeat(sentence, 1<<20/len(sentence)) + `"}]`)
	for _, tc := range []struct {
		name, body string
		header     http.Header
	}{
		{"json/small", good, jsonHeader},
		{"sse/small", "event: message\ndata: " + good + "\n\n", streamHeader},
		{"json/1MiB", large, jsonHeader},
		{"sse/1MiB", "event: message\ndata: " + large + "\n\n", streamHeader},
	} {
		b.Run(tc.name, func(b *testing.B) {
			body := []byte(tc.body)
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			var w Watcher
			for b.Loop() {
				w.Start(callID, http.StatusOK, tc.header)
				for piece := range slices.Chunk(body, 32<<10) {
					w.Scan(piece)
				}
				if w.Outcome(true) != OK {
					b.Fatal("no result")
				}
			}
		})
	}
}
