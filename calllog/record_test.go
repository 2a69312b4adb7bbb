package calllog

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"
)

var sample = Record{
	Time: time.Date(2027, 1, 2, 9, 0, 0, 7_999_999, time.FixedZone("", 3600)), Service: "notes", Tool: "search", Via: "oauth",
	Email: "a@example.com", Subject: "u1", Client: "claude", UserAgent: "curl/8",
	Outcome: OK, Status: 200, Duration: 12360 * time.Microsecond,
}

func TestRecordLines(t *testing.T) {
	const head = `{"ts":"2027-01-02T08:00:00.007Z","service":"notes","event":"tools/call","tool":"search",`
	for name, tc := range map[string]struct {
		change func(*Record)
		want   string
	}{
		"a person": {
			func(*Record) {},
			`"via":"oauth","ok":true,"email":"a@example.com","sub":"u1","azp":"claude","outcome":"ok","status":200,"ms":12.4}`,
		},
		"a static token": {
			func(r *Record) { r.Via, r.Static, r.Query = "ci", true, true },
			`"via":"ci","ok":true,"query":true,"ua":"curl/8","outcome":"ok","status":200,"ms":12.4}`,
		},
		"absent values": {
			func(r *Record) { r.Email, r.Subject, r.Client, r.Status, r.Duration = "", "", "", 0, -time.Second },
			`"via":"oauth","ok":true,"email":null,"sub":null,"azp":null,"outcome":"ok","status":null,"ms":0.0}`,
		},
		"an issuer and a trace": {
			func(r *Record) { r.Issuer, r.TraceID = "https://i", "4bf9" },
			`"via":"oauth","ok":true,"email":"a@example.com","sub":"u1","azp":"claude","iss":"https://i","outcome":"ok","status":200,"ms":12.4,"trace_id":"4bf9"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := sample
			tc.change(&r)
			if got := string(r.AppendJSON(nil)); got != head+tc.want {
				t.Errorf("got  %s\nwant %s", got, head+tc.want)
			}
		})
	}
}

func TestOKFollowsTheOutcome(t *testing.T) {
	for outcome, ok := range map[Outcome]string{
		"ok": "true", "input_required": "true", "task": "true", "unknown": "null",
		"tool_error": "false", "rpc_error": "false", "denied": "false", "limited": "false", "http_error": "false", "aborted": "false",
	} {
		if line := string((&Record{Outcome: outcome}).AppendJSON(nil)); !strings.Contains(line, `"ok":`+ok+",") {
			t.Errorf("want ok %s in %s", ok, line)
		}
	}
}

func FuzzRecordKeepsTextAsText(f *testing.F) {
	f.Add("a\"}\n{\"b\\\r\x00\x1b[2J\x7f\u0085\u009b\u2028\u2029\u202e\xff\xc3")
	for _, unit := range []string{"a", "é", "€", "😀", "\xff", "\n"} {
		f.Add(strings.Repeat(unit, 300))
		f.Add("a" + strings.Repeat(unit, 300))
	}
	f.Fuzz(func(t *testing.T, text string) {
		line := (&Record{Service: text, Tool: text, UserAgent: text, Static: true}).AppendJSON(nil)
		acts := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) }
		var got struct{ Service, Tool, UA string }
		if err := json.Unmarshal(line, &got); err != nil || !utf8.Valid(line) || strings.ContainsFunc(string(line), acts) {
			t.Fatalf("%q is not one line of plain JSON: %v", line, err)
		}
		whole := string([]rune(text)) // Each invalid byte becomes U+FFFD.
		cut := func(limit int) string { return strings.ToValidUTF8(whole[:min(len(whole), limit)], "") }
		if got.Service != whole || got.Tool != cut(256) || got.UA != cut(120) {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func TestRecordDoesNotAllocate(t *testing.T) {
	line := make([]byte, 0, 512)
	if n := testing.AllocsPerRun(100, func() { sample.AppendJSON(line) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkRecord(b *testing.B) {
	line := make([]byte, 0, 512)
	b.ReportAllocs()
	for b.Loop() {
		sample.AppendJSON(line)
	}
}
