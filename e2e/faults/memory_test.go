package faults

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const (
	maxBody   = 4 * mib
	callStart = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"big","arguments":`
)

var (
	asStatic  = testbed.Bearer(staticToken)
	listRules = []string{block("tool hidden*", "deny"), "tool *"}
)

// filled returns start and end with as many items between them as fit in size.
func filled(size int, start, item, end string) string {
	return start + strings.Repeat(item, (size-len(start)-len(end))/len(item)) + end
}

func callOf(size int) string { return filled(size, callStart+`{"text":"`, "x", `"}}}`) }

func listOf(size int) string {
	tool := `{"name":"%s","description":"` + strings.Repeat("x", 2*kib) + `"},`
	return filled(size, `{"jsonrpc":"2.0","id":1,"result":{"tools":[`, fmt.Sprintf(tool+tool, "shown", "hidden"), `{"name":"last"}]}}`)
}

// begin sends the head of a POST with these further header lines.
func (s *scene) begin(t *testing.T, headers ...string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	_, err = fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n%s\r\n\r\n", s.Addr, strings.Join(headers, "\r\n"))
	check(t, err)
	return conn
}

func statusOn(conn net.Conn) int {
	line := make([]byte, len("HTTP/1.1 200"))
	_, _ = io.ReadFull(conn, line)
	status, _ := strconv.Atoi(string(line[len("HTTP/1.1 "):]))
	return status
}

func TestEndlessBodies(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.Call(t, staticToken, "first").Want(t, 200)
	returned, stayedBelow := s.atRest(t), s.capped(t, 96*mib)
	for credential, want := range map[string]int{asStatic: 413, testbed.Bearer("junk"): 401} {
		for _, framing := range []string{"Transfer-Encoding: chunked", "Content-Length: 1000000000000"} {
			conns := []net.Conn{s.begin(t, credential, framing), s.begin(t, credential, framing), s.begin(t, credential, framing)}
			together(2*len(conns), func(i int) {
				conn := conns[i/2]
				if i%2 == 0 {
					// What Caddy has not read is in the buffers of the two sockets.
					if sent, _ := io.Copy(conn, io.MultiReader(strings.NewReader("fffffffff\r\n"), repeating(' '))); sent > 64*mib {
						t.Errorf("%s: Caddy took %d MiB", framing, sent/mib)
					}
				} else if status := statusOn(conn); status != want {
					t.Errorf("%s: status %d, want %d", framing, status, want)
				}
			})
		}
	}
	stayedBelow()
	returned()
}

func TestTrickledBodies(t *testing.T) {
	t.Parallel()
	s := start(t)
	person, _ := s.callers(t)
	returned, stayedBelow := s.atRest(t), s.capped(t, 128*mib)

	// All announce the largest body, and half go past the size of a small one.
	var conns []net.Conn
	for i := range 200 {
		conn := s.begin(t, asStatic, fmt.Sprint("Content-Length: ", maxBody))
		_, _ = io.WriteString(conn, callStart+strings.Repeat(" ", i%2*65*kib))
		conns = append(conns, conn)
	}
	for range 10 {
		for _, conn := range conns {
			_, _ = io.WriteString(conn, " ") // Some have been refused.
		}
		s.call(t, person)
	}
	if status := s.post(t, strings.NewReader(callOf(maxBody)), person.headers...); status != 200 {
		t.Errorf("another caller's large body got %d", status)
	}
	if heap := s.liveHeap(t); heap > 112*mib {
		t.Errorf("the heap holds %d MiB", heap/mib)
	}
	for _, conn := range conns {
		conn.Close()
	}
	stayedBelow()
	returned()
	s.audit(t)
}

func TestNesting(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.Call(t, staticToken, "first").Want(t, 200)
	returned, stayedBelow := s.atRest(t), s.capped(t, 64*mib)
	depth := (maxBody - kib) / 2
	for _, body := range []string{
		filled(maxBody, "", "[", ""),
		filled(maxBody, "", `{"a":`, ""),
		filled(maxBody, callStart, `{"":[`, ""),
		callStart + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}}",
	} {
		s.Post(t, "/mcp", body, asStatic).Want(t, 400)
	}
	stayedBelow()
	returned()
}

func TestTenTimesTheSizeCostsTenTimes(t *testing.T) {
	t.Parallel()
	s := start(t, append([]string{block("tool judged", "when `size(args.rows) > 0`")}, listRules...)...)
	s.routes.HandleFunc("/mirror", func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.FormValue("size"))
		map[string]http.HandlerFunc{
			"result":     testbed.JSON(200, filled(size, `{"id":1,"result":{"content":[`, `{"type":"text"},`, `{}]}}`)),
			"event":      testbed.SSE(filled(size, `{"id":1,"result":{"content":[`, "{},\ndata: ", `{}]}}`)),
			"list":       testbed.JSON(200, listOf(size)),
			"list event": testbed.SSE(listOf(size)),
		}[r.FormValue("of")](w, r)
	})
	request := func(build func(size int) string) func(int) (string, string) {
		return func(size int) (string, string) { return "/mcp", build(size) }
	}
	answer := func(of, body string) func(int) (string, string) {
		return func(size int) (string, string) {
			return fmt.Sprintf("/mirror?size=%d&of=%s", size, strings.ReplaceAll(of, " ", "+")), body
		}
	}
	judged := strings.Replace(callStart, "big", "judged", 1)
	for name, build := range map[string]func(size int) (path, body string){
		"a string":         request(callOf),
		"escapes":          request(func(n int) string { return filled(n, callStart+`{"a":"`, `\u00e9\n`, `"}}}`) }),
		"objects":          request(func(n int) string { return filled(n, callStart+`{"rows":[`, `{"a":[1]},`, `1]}}}`) }),
		"judged arguments": request(func(n int) string { return filled(n, judged+`{"rows":[`, `{"a":[1]},`, `1]}}}`) }),
		"a query": func(n int) (string, string) {
			return "/mcp?" + filled(n/100, "", "a=%20;b&", ""), testbed.ToolCall("x")
		},
		"a result":         answer("result", testbed.ToolCall("x")),
		"a result's event": answer("event", testbed.ToolCall("x")),
		"a list":           answer("list", toolsList),
		"a list's event":   answer("list event", toolsList),
	} {
		cost := func(size int) int {
			path, body := build(size)
			before := s.memStats(t).TotalAlloc
			s.Post(t, path, body, asStatic).Want(t, 200)
			return s.memStats(t).TotalAlloc - before
		}
		// Buffers double, so a size may fall just short of a step or just past it.
		usual, large := cost(100*kib), cost(1000*kib)
		if t.Logf("%s: %d KiB allocated for 100 KiB, %d KiB for 1000", name, usual/kib, large/kib); large > 20*usual {
			t.Errorf("%s: ten times the size allocates %d times as much", name, large/usual)
		}
	}
}

// The calls all stay open at the upstream, as those to a slow tool do.
func TestManyMaximalBodiesAtOnce(t *testing.T) {
	t.Parallel()
	const calls = 96
	s := start(t)
	release := s.serveHeld()
	s.callers(t)
	returned, stayedBelow := s.atRest(t), s.capped(t, 320*mib)

	body := callOf(maxBody)
	answers := make([]*http.Response, calls)
	together(calls, func(i int) {
		token := testbed.Bearer(s.jwt(t, testbed.Claims{"sub": fmt.Sprint("user-", i%8)}))
		// A client that is told to come back does so.
		for deadline := time.Now().Add(testbed.Patience); time.Now().Before(deadline); {
			resp, err := s.open(t, "POST", "/held", strings.NewReader(body), token)
			if answers[i] = resp; err == nil && resp.StatusCode != 503 {
				return
			} else if err == nil {
				resp.Body.Close()
			}
		}
	})
	if heap := s.liveHeap(t); heap > 48*mib {
		t.Errorf("with every body passed on, the heap still holds %d MiB", heap/mib)
	}
	release()
	for _, resp := range answers {
		if resp == nil || resp.StatusCode != 200 {
			t.Fatalf("a call got %v", resp)
		}
		resp.Body.Close()
	}
	stayedBelow()
	returned()
}
