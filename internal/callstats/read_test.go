package callstats

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
)

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text) // A Buffer takes everything.
	w.Close()
	return out.String()
}

func zstded(text string) string { return string(zstd.EncodeTo(nil, []byte(text))) }

func TestOneLogInManyFormsGivesOneReport(t *testing.T) {
	first, second := line(calllog.Record{Tool: "größe", Subject: "1"}), line(calllog.Record{Tool: "b", Static: true, Query: true})
	clean := first + second
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, log := range map[string]string{
		"gzip":                gzipped(clean),
		"two gzip members":    gzipped(first) + gzipped(second),
		"zstd":                zstded(clean),
		"two zstd frames":     zstded(first) + zstded(second),
		"pzstd":               "\x50\x2a\x4d\x18\x04\x00\x00\x00size" + zstded(clean),
		"CRLF and blanks":     "\n \t" + strings.ReplaceAll(clean, "\n", " \r\n\r\n"),
		"no last line ending": strings.TrimSpace(clean),
		"byte order mark":     "\ufeff" + clean,
		"UTF-16":              utf16,
		"journalctl's prefix": "Mar 20 12:00:00 host caddy[7]: " + first + "caddy-1  | " + second,
		"escapes and spaces":  strings.NewReplacer("/", `\/`, "ö", `\u00f6`, `"tool":`, `"t\u006fol" : `).Replace(clean),
		"a time zone":         strings.ReplaceAll(clean, "12:00:00.000Z", "13:00:00+01:00"),
		"unknown fields":      strings.ReplaceAll(clean, "}", `,"more":{"tool":"x","query":true}}`),
		"another order":       second + first,
	} {
		if diff := cmp.Diff(sum(time.Time{}, clean), sum(time.Time{}, log)); diff != "" {
			t.Errorf("%s (-clean +got):\n%s", name, diff)
		}
	}
}

func TestLinesThatAreNoCallsAreCounted(t *testing.T) {
	good := line(calllog.Record{Static: true})
	other, damaged := Source{Calls: 2, OtherLines: 1}, Source{Calls: 2, DamagedLines: 1, FirstDamaged: 2}
	for name, c := range map[string]struct {
		line string
		want Source
	}{
		"an access entry":    {`{"level":"info","ts":1.5,"request":{"headers":{"Mcp-Method":["tools/call"]}}}` + "\n", other},
		"a nested call":      {`{"log":` + strings.TrimSpace(good) + "}\n", damaged},
		"Docker's own file":  {`{"log":` + strconv.Quote(good) + "}\n", damaged},
		"an indented call":   {`  "event": "tools/call",` + "\n", damaged},
		"a caller's text":    {`{"level":"warn","logger":"http.handlers.mcp_auth","user_agent":` + strconv.Quote(good) + "}\n", other},
		"plain text":         {"listening on {port}\n", other},
		"deep nesting":       {`{"a":` + strings.Repeat("[", 100000) + "\n", other},
		"a long line":        {strings.Repeat("x", 3*maxLine) + "\n", other},
		"a long call":        {line(calllog.Record{Subject: strings.Repeat("x", maxLine)}), damaged},
		"a call after zeros": {strings.Repeat("\x00", 2*maxLine) + good, damaged},
		"a first half":       {good[:30] + "\n", damaged},
		"a second half":      {good[20:], damaged},
		"two run together":   {strings.TrimSpace(good) + good, damaged},
		"a bad time":         {strings.Replace(good, "2027-03", "03/2027", 1), damaged},
		"the year 10000":     {strings.Replace(good, "2027-03-20T12:00:00.000Z", "9999-12-31T23:00:00-05:00", 1), damaged},
		"a quoted flag":      {strings.Replace(good, `"query":false`, `"query":"true"`, 1), damaged},
		"an endless call":    {strings.Replace(good, `"ms":0.0`, `"ms":1e999`, 1), damaged},
	} {
		c.want.Name = "file0"
		if got := sum(time.Time{}, good+c.line+good).Sources[0]; got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestEveryCutIsSaid(t *testing.T) {
	one := line(calllog.Record{Tool: "größe\n"})
	for n := 1; n < len(one)-1; n++ {
		if got := sum(time.Time{}, one+one[:n]).Sources[0]; !got.CutShort || got.Calls != 1 {
			t.Fatalf("a last line of %d bytes: %+v", n, got)
		}
	}
	for _, archive := range []string{gzipped(one + one), zstded(one + one)} {
		for n := 4; n < len(archive); n++ {
			if got := sum(time.Time{}, archive[:n]).Sources[0]; got.Error != "the archive is cut short" {
				t.Fatalf("%d of %d bytes of archive %.2x: %+v", n, len(archive), archive, got)
			}
		}
	}
}

func TestAFailedReadKeepsWhatCameBefore(t *testing.T) {
	stats := New(now, time.Time{})
	stats.Read("log", io.MultiReader(strings.NewReader(line(calllog.Record{})), iotest.ErrReader(errors.New("bad disk"))))
	if got, want := stats.Report().Sources[0], (Source{Name: "log", Calls: 1, Error: "bad disk"}); got != want {
		t.Errorf("%+v, want %+v", got, want)
	}
}

func TestMemoryDoesNotGrowWithTheLog(t *testing.T) {
	for name, piece := range map[string]string{
		"many lines": strings.Repeat(line(calllog.Record{Tool: `"`, Subject: "1", Email: "a@x", Duration: time.Second}), 1000),
		"one line":   strings.Repeat("x", maxLine),
	} {
		pieces := make([]io.Reader, 50)
		for i := range pieces {
			pieces[i] = strings.NewReader(piece)
		}
		stats := New(now, time.Time{})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		stats.Read(name, io.MultiReader(pieces...))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > 256<<10 {
			t.Errorf("%s: allocated %d bytes", name, used)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(line(calllog.Record{Tool: "a\"\u202e", Subject: "1"})))
	f.Add([]byte(line(calllog.Record{Tool: "b", Static: true, Query: true})))
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := json.Marshal(sum(time.Time{}, string(text))); err != nil {
			t.Fatal(err)
		}
		var p parser
		if p.parse(text) != callLine {
			return
		}
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(text[bytes.IndexByte(text, '{'):], &fields); err != nil {
			t.Fatalf("read as a call: %v", err)
		}
		var tool string
		if json.Unmarshal(fields["tool"], &tool) == nil && tool != string([]rune(string(p.tool))) {
			t.Errorf("tool %q, want %q", p.tool, tool)
		}
		if string(fields["query"]) == "true" && !p.query {
			t.Error("missed a query token")
		}
	})
}
