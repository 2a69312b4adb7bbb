package listfilter

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/policy"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

const (
	typeJSON = "application/json"
	list     = `{"id":1,"result":{"tools":[{"name":"hidden"},{"name":"a"}]}}`
	filtered = `{"id":1,"result":{"tools":[{"name":"a"}],"cacheScope":"private"}}`
)

func visible(name string) bool { return !strings.HasPrefix(name, "hidden") }

func newWriter(out http.ResponseWriter, asked bool, contentType string) *Writer {
	out.Header().Set("Content-Type", contentType)
	return &Writer{
		ResponseWriter: out, Lists: jsonrpc.Lists{Tools: visible}, Asked: asked, ID: []byte("1"), Withheld: func(error) {},
		Reserve: func(int64) (func(), error) { return func() {}, nil },
	}
}

// answer writes a body in pieces, flushing each as a proxy does.
func answer(asked bool, contentType, body string, piece int) *httptest.ResponseRecorder {
	out := httptest.NewRecorder()
	w := newWriter(out, asked, contentType)
	for p := range slices.Chunk([]byte(body), piece) {
		if _, err := w.Write(p); err != nil {
			return out
		}
		w.Flush()
	}
	w.Close()
	return out
}

func TestJSON(t *testing.T) {
	const private = `"cacheScope":"private"`
	for body, want := range map[string]string{
		list:                                 filtered,
		"\uFEFF" + list:                      filtered,
		"[" + list + "]":                     "[" + filtered + "]",
		`{"result":{"tools":null}}`:          `{"result":{"tools":null,` + private + `}}`,
		`{"result":{"tools":[1,{"x":"a"}]}}`: `{"result":{"tools":[],` + private + `}}`,

		`{"result":{"cacheScope":"public","tools":[ {"name":"a", "n":1e400} ],"nextCursor":"\u0041"}}`:   `{"result":{` + private + `,"tools":[ {"name":"a", "n":1e400} ],"nextCursor":"\u0041"}}`,
		`{"Result":{"t\u006fols":[{"n\u0061me":"\u0068idden"}],"TOOLS":[{"name":"a","Name":"hidden"}]}}`: `{"Result":{"t\u006fols":[],"TOOLS":[],` + private + `}}`,
		`{"result":{"tools":[{"name":"hidden","x":{"name":"a"}},{"name":1},{"name":"a\u0000"}]}}`:        `{"result":{"tools":[],` + private + `}}`,

		`{"result":{"cacheScope":"public","prompts":[{"name":"hidden"}]}}`: "",
		`{"result":{"structuredContent":{"tools":[{"name":"hidden"}]}}}`:   "",
		`{"id":1,"error":{"code":1,"message":"no"}}`:                       "",
		"Accepted": "",
	} {
		if want == "" {
			want = body
		}
		got := answer(true, typeJSON, body, 7)
		if got.Code != 200 || got.Body.String() != want || got.Header().Get("Content-Length") != fmt.Sprint(len(want)) {
			t.Errorf("%s\n got %d %s\nwant %s", body, got.Code, got.Body, want)
		}
	}
}

func TestWhatCannotBeFilteredIsWithheld(t *testing.T) {
	for name, body := range map[string]string{
		"trailing data":  "{}" + list,
		"trailing junk":  list + "x",
		"Python's NaN":   `{"result":{"tools":[{"name":"hidden","default":NaN}]}}`,
		"not an array":   `{"result":{"tools":{"hidden":{}}}}`,
		"trailing comma": `{"result":{"tools":[{"name":"hidden"},]}}`,
		"too large":      list + strings.Repeat(" ", maxMessage),
	} {
		for contentType, body := range map[string]string{typeJSON: body, eventStream: "data: " + body + "\n\n"} {
			got := answer(true, contentType, body, 32<<10)
			if text := got.Body.String(); strings.Contains(text, "hidden") || !strings.Contains(text, `"id":1,"error"`) ||
				contentType == typeJSON && got.Code != 502 {
				t.Errorf("%s as %s: %d %.200s", name, contentType, got.Code, text)
			}
		}
	}
	for cut := 1; cut < len(list); cut++ {
		if got := answer(true, "text/plain", list[:cut], 100); got.Code != 502 {
			t.Errorf("%s: %d %s", list[:cut], got.Code, got.Body)
		}
	}
}

func TestACompressedAnswerIsWithheld(t *testing.T) {
	out := httptest.NewRecorder()
	w := newWriter(out, false, eventStream)
	w.Header().Set("Content-Encoding", "gzip")
	if _, err := w.Write([]byte("\x1f\x8b")); err == nil || out.Code != 502 || out.Header().Get("Content-Encoding") != "" {
		t.Errorf("%v, %d, %v", err, out.Code, out.Header())
	}
}

func TestStreams(t *testing.T) {
	const others = ": hello\n\nevent: endpoint\ndata: /messages?s=1\n\nid: 1\ndata:\n\ndata: {\"method\":\"x\"}\r\n\r\n"
	for body, want := range map[string]string{
		others + "id: 2\ndata: " + list + "\n\n":                       others + "id: 2\ndata: " + filtered + "\n\n",
		"\uFEFFdata:" + list + "\r\r":                                  "data: " + filtered + "\n\n",
		"data: " + list:                                                "data: " + filtered + "\n\n",
		"id: 3\ndata: " + list[:45]:                                    "",
		"data: " + strings.Replace(list, ",", ",\ndata: ", 1) + "\n\n": "data: " + strings.Replace(filtered, ",", ",\ndata: ", 1) + "\n\n",
	} {
		for _, piece := range []int{1, 5, 1000} {
			if got := answer(false, "Text/Event-Stream; charset", body, piece).Body.String(); strings.TrimPrefix(got, "\uFEFF") != want {
				t.Errorf("%q in pieces of %d:\n got %q\nwant %q", body, piece, got, want)
			}
		}
	}
}

func TestOtherAnswersPass(t *testing.T) {
	if got := answer(false, "text/html", "<p>{", 2).Body.String(); got != "<p>{" {
		t.Errorf("a page became %q", got)
	}
	out := httptest.NewRecorder()
	w := newWriter(out, true, "text/plain")
	w.WriteHeader(404)
	_, _ = w.Write([]byte("no {session"))
	if w.Close(); out.Code != 404 || out.Body.String() != "no {session" {
		t.Errorf("an error became %d %q", out.Code, out.Body)
	}
}

func TestFilteringAgreesWithEncodingJSON(t *testing.T) {
	type tool struct {
		Name        string `json:"name"`
		Description string `json:"description"`
	}
	type message struct {
		Result struct {
			Before string `json:"cacheScope,omitempty"`
			Tools  []tool `json:"tools"`
			Cursor string `json:"nextCursor"`
		} `json:"result"`
	}
	random := rand.New(rand.NewPCG(2, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 2000 {
		var sent, got message
		sent.Result.Before, sent.Result.Cursor, sent.Result.Tools = pick("", "public"), pick("", "]}"), []tool{}
		for range random.IntN(5) {
			sent.Result.Tools = append(sent.Result.Tools, tool{pick("a", "é<", "hidden", `hidden"`), pick("", `"},{"name":"hidden`, `\`)})
		}
		body, _ := json.Marshal(sent)
		if indent := pick("", " ", "\r\t"); indent != "" {
			body, _ = json.MarshalIndent(sent, "", indent)
		}
		sent.Result.Before = "private"
		sent.Result.Tools = slices.DeleteFunc(sent.Result.Tools, func(t tool) bool { return !visible(t.Name) })
		out := answer(true, typeJSON, string(body), 1+random.IntN(100)).Body.Bytes()
		if err := json.Unmarshal(out, &got); err != nil || !reflect.DeepEqual(got, sent) {
			t.Fatalf("%s\nbecame %s (%v)", body, out, err)
		}
	}
}

func FuzzFilter(f *testing.F) {
	f.Add([]byte(list))
	f.Add([]byte(`[{"result":{"cacheScope":1,"tools":[ 1 , {"name":"a"} , {} ]}}]`))
	f.Fuzz(func(t *testing.T, body []byte) {
		out, err := jsonrpc.Lists{Tools: visible}.Filter(body)
		if err != nil {
			return
		}
		if out == nil {
			out = body
		}
		var read struct {
			Result struct{ Tools []struct{ Name string } }
		}
		_ = json.Unmarshal(out, &read) // What it could read counts.
		if !json.Valid(out) || slices.ContainsFunc(read.Result.Tools, func(t struct{ Name string }) bool { return !visible(t.Name) }) {
			t.Fatalf("%s became %s", body, out)
		}
	})
}

func BenchmarkFilter(b *testing.B) {
	const entry = `{"name":"%s_%d","description":"Searches the notes of the signed-in person, and returns the best matches with their titles and \"snippets\".",` +
		`"inputSchema":{"type":"object","properties":{"query":{"type":"string","description":"What to look for."},` +
		`"limit":{"type":"integer","minimum":1,"maximum":100}},"required":["query"]},"annotations":{"readOnlyHint":true}}`
	rules, err := policy.New(nil, []*policy.Rule{
		{Kind: policy.Tool, Names: []string{"hidden_*"}, Conditions: policy.Conditions{Groups: []string{"admins"}}},
		{Kind: policy.Tool, Names: []string{"*"}},
	})
	if err != nil {
		b.Fatal(err)
	}
	for _, tools := range []int{1000, 10000} {
		var entries []string
		for i := range tools {
			entries = append(entries, fmt.Sprintf(entry, []string{"search", "hidden"}[i%2], i))
		}
		message := `{"jsonrpc":"2.0","id":1,"result":{"tools":[` + strings.Join(entries, ",") + `]}}`
		for _, form := range [][3]string{{"JSON", typeJSON, message}, {"SSE", eventStream, "data: " + message + "\n\n"}} {
			b.Run(fmt.Sprint(form[0], "/", tools), func(b *testing.B) {
				body := []byte(form[2])
				b.SetBytes(int64(len(body)))
				b.ReportAllocs()
				for b.Loop() {
					w := newWriter(new(httptest.ResponseRecorder), true, form[1]) // It keeps no body.
					w.Header().Set("Content-Length", fmt.Sprint(len(body)))
					w.Lists, w.Withheld = rules.Lists(new(verify.Identity)), func(err error) { b.Fatal(err) }
					for piece := range slices.Chunk(body, 32<<10) {
						_, _ = w.Write(piece)
					}
					w.Close()
				}
			})
		}
	}
}
