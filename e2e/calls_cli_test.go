package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const callsCLIToken = "a-static-token-for-calls"

func callsCLIRun(t *testing.T, stdin string, args ...string) testbed.Result {
	t.Helper()
	return testbed.Run(t, append([]string{"mcp-auth", "calls"}, args...), testbed.Stdin(stdin))
}

// callsCLIWant compares parts with runs of spaces as one.
func callsCLIWant(t *testing.T, got testbed.Result, code int, parts ...string) {
	t.Helper()
	text := regexp.MustCompile(" +").ReplaceAllString(got.Stdout+got.Stderr, " ")
	if got.Code != code {
		t.Errorf("exit status %d, want %d:\n%s", got.Code, code, text)
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func callsCLILine(ago time.Duration, r calllog.Record) string {
	r.Time, r.Outcome = time.Now().Add(-ago), calllog.OK
	return string(r.AppendJSON(nil)) + "\n"
}

func TestCallsCommandReadsWhatCaddyWrites(t *testing.T) {
	t.Parallel()
	issuer, upstream := testbed.NewIssuer(t), testbed.NewUpstream(t)
	upstream.On("broken", testbed.JSON(500, "{}"))
	caddy := testbed.Start(t, testbed.Site(upstream.Addr, "issuer "+issuer.URL, "token backup "+callsCLIToken, "allow_query_token"))
	person := issuer.Token(t, caddy.Resource, testbed.Claims{"email": "a@example.com", "email_verified": true})
	caddy.Call(t, person, "search").Want(t, 200)
	caddy.Call(t, person, "broken").Want(t, 500)
	caddy.Post(t, "/mcp?token="+callsCLIToken, testbed.ToolCall("search"), "User-Agent: cron/1").Want(t, 200)
	caddy.Stop(t)

	got := callsCLIRun(t, caddy.Stderr.String()+caddy.Stdout.String())
	callsCLIWant(t, got, 0, "3 calls from", "1 failed (33.3%)", "2 ok, 1 http_error", " search\n", " a@example.com\n", " token backup\n",
		" "+testbed.Client+"\n", "by token backup, user agent cron/1", "Still in use",
		fmt.Sprintf("Skipped %d other lines", len(caddy.Stderr.Lines())))
	if got.Stderr != "" {
		t.Errorf("a pipe got %q", got.Stderr)
	}
}

func TestCallsCommandReadsCaddysRolledFiles(t *testing.T) {
	t.Parallel()
	for compression, suffix := range map[string]string{"gzip": ".gz", "zstd": ".zst"} {
		t.Run(compression, func(t *testing.T) {
			t.Parallel()
			// A file that is all but full rolls at the next line.
			old := callsCLILine(time.Hour, calllog.Record{Tool: "old"})
			n := (1 << 20) / len(old)
			path := testbed.File(t, "calls.log", strings.Repeat(old, n))
			caddy := testbed.Start(t, testbed.Site(testbed.NewUpstream(t).Addr, "token backup "+callsCLIToken,
				"call_log file "+path+" {\nroll_size 1MiB\nroll_compression "+compression+"\n}"))
			caddy.Call(t, callsCLIToken, "new").Want(t, 200)
			var files []string
			testbed.Eventually(t, "one compressed file beside the live one", func() bool {
				files, _ = filepath.Glob(filepath.Join(filepath.Dir(path), "calls*"))
				return len(files) == 2 && strings.HasSuffix(files[0], suffix)
			})
			got := callsCLIRun(t, "", append(files, path, "--json")...) // The live file is named twice.
			var report struct{ Calls int }
			if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil || got.Code != 0 || report.Calls != n+1 {
				t.Errorf("%d calls, want %d: %v\n%s", report.Calls, n+1, err, got.Stderr)
			}
		})
	}
}

func TestCallsCommandSinceDoesNotNarrowTheVerdict(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	var log string
	for ago := time.Minute; ago < 20*day; ago += day / 2 {
		log += callsCLILine(ago, calllog.Record{Tool: "search"})
	}
	use := func(ago time.Duration) string {
		return callsCLILine(ago, calllog.Record{Via: "backup", Static: true, Query: true})
	}
	callsCLIWant(t, callsCLIRun(t, log+use(3*day), "--since", "2d"), 0, "4 calls from", "Left out: 37 calls", "Still in use")
	callsCLIWant(t, callsCLIRun(t, log+use(9*day), "--since", "2020-01-01"), 0, "41 calls from", "allow_query_token can go", "earlier", "▇")
}

func TestCallsCommandKeepsLoggedTextInert(t *testing.T) {
	t.Parallel()
	const text = "名前\x1b[2J\u009b\u202e\r\n\t\x7f"
	log := callsCLILine(0, calllog.Record{Service: text, Tool: text, Email: text, Subject: text, Client: text}) +
		callsCLILine(0, calllog.Record{Service: text, Tool: "plain", Email: text, Subject: "2"}) +
		strings.Replace(callsCLILine(0, calllog.Record{Via: text, UserAgent: text, Static: true, Query: true}),
			`"outcome":"ok"`, `"outcome":"`+"\u009b\xff"+`"`, 1)
	for _, format := range []string{"--json=false", "--json"} {
		got := callsCLIRun(t, log, format)
		callsCLIWant(t, got, 0, "名前")
		if strings.ContainsFunc(got.Stdout, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) || strings.Contains(got.Stdout, "\xff") {
			t.Errorf("%s: %q", format, got.Stdout)
		}
		if format == "--json" {
			continue
		}
		tools := strings.Split(strings.Split(got.Stdout, "\n\n")[1], "\n")
		if at := strings.Index(tools[0], "tool"); len(tools) != 4 || strings.Index(tools[2], "plain") != at || strings.Index(tools[3], "名前") != at {
			t.Errorf("the names do not line up:\n%s", strings.Join(tools, "\n"))
		}
	}
}

func TestCallsCommandSaysWhatItLeftOut(t *testing.T) {
	t.Parallel()
	one := callsCLILine(0, calllog.Record{})
	var many strings.Builder
	for i := range 2005 {
		many.WriteString(callsCLILine(0, calllog.Record{Tool: fmt.Sprint(i)}))
	}
	callsCLIWant(t, callsCLIRun(t, many.String()), 0, "(1,990 more;", " 5 0 0.0 0.0 0.0 (folded: all after the first 2,000 names)")
	callsCLIWant(t, callsCLIRun(t, one+one[:50]), 0, "1 call from", "the last line is cut short", "first at line 2")
	callsCLIWant(t, callsCLIRun(t, callsCLILine(0, calllog.Record{Tool: "search "})), 0, "“search ”")
	callsCLIWant(t, callsCLIRun(t, ""), 0, "No calls.")
	callsCLIWant(t, callsCLIRun(t, one, "-", testbed.File(t, "cut.gz", "\x1f\x8b\x08\x00")), 1, "1 call from", "cut.gz: the archive is cut short")
	callsCLIWant(t, callsCLIRun(t, "hello\n"), 1, "one JSON object on each line")
	callsCLIWant(t, callsCLIRun(t, "", "absent.log"), 1, "absent.log")
	callsCLIWant(t, callsCLIRun(t, "", t.TempDir()), 1, "is a directory")
	callsCLIWant(t, callsCLIRun(t, one, "--since", "01/02/2027"), 1, "write a duration")
}
