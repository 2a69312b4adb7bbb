package jsonrpc

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// generator makes messages out of the keys and values on which parsers tend to differ.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) text() string {
	s := `"`
	for range g.IntN(1 << g.IntN(7)) {
		s += g.pick(`\"`, `\"`, `\\`, `a`, `word `, `}`, `]`, `{`, `,`, `é`, `\n`, `\u0022`, `\"isError\":true`)
	}
	return s + `"`
}

func (g generator) value(depth int) string {
	switch n := g.IntN(6); {
	case n == 0 && depth > 0:
		return g.object(depth-1, nil, `"id"`, `"name"`, `"isError"`, `"result"`, g.text())
	case n == 1 && depth > 0:
		return "[" + g.value(depth-1) + "," + g.value(depth-1) + "]"
	case n == 2:
		return g.text()
	}
	return g.pick(`1`, `1.0`, `10e-1`, `2`, `"1"`, `true`, `true`, `false`, `null`, `{}`, `[]`, `"task"`,
		`"t\u0061sk"`, `"input_required"`, `"complete"`, `"tools/call"`, `"\ud800"`)
}

// object shuffles the given members among random ones with the given keys.
func (g generator) object(depth int, members []string, keys ...string) string {
	for range g.IntN(3) {
		members = append(members, g.pick(keys...)+g.pick(":", " : ")+g.value(depth))
	}
	g.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return "{" + g.pick("", "\n") + strings.Join(members, g.pick(",", "\t,\r\n")) + g.pick("", " ") + "}"
}

func (g generator) request() []byte {
	params := g.object(2, []string{g.pick(`"name":`, `"n\u0061me":`) + g.text()},
		`"arguments"`, `"arguments"`, `"_meta"`, `"x"`, `"y"`, `"name"`, `"NAME"`, `"argumentſ"`, g.text())
	body := []byte(g.object(2,
		[]string{`"jsonrpc":"2.0"`, `"method":` + g.pick(`"tools/call"`, `"tools\/call"`, `"ping"`), `"params":` + params},
		`"id"`, `"id"`, `"\u0069d"`, `"x"`, `"y"`, `"Method"`, `"method"`, `"paramſ"`, `"result"`))
	if g.IntN(5) == 0 {
		body[g.IntN(len(body))] = g.pick(`"`, `\`, `}`, `,`, ` `, "\xff", "\x00")[0]
	}
	return body
}

func (g generator) answer() []byte {
	result := g.object(3, nil, `"isError"`, `"is\u0045rror"`, `"IsError"`, `"resultType"`, `"task"`, `"content"`, `"id"`, g.text())
	return []byte(g.object(3, []string{`"result":` + result},
		`"id"`, `"\u0069d"`, `"ID"`, `"jsonrpc"`, `"method"`, `"error"`, `"result"`, `"isError"`, g.text()))
}

// checkRequest holds ParseRequest against encoding/json, which ignores letter case and takes the
// last of repeated keys, and against the Go SDK. It reports whether the body was accepted.
func checkRequest(t *testing.T, body []byte) bool {
	t.Helper()
	original := slices.Clone(body)
	got, refusal := ParseRequest(body)
	if !bytes.Equal(body, original) {
		t.Fatalf("%q was changed", original)
	}
	if valid := json.Valid(body) && utf8.Valid(body); valid == (refusal != nil && refusal.Code == CodeParse) {
		t.Fatalf("%q: valid is %v, but the refusal is %v", body, valid, refusal)
	}
	if refusal != nil {
		if reply := AppendError(nil, got.ID, refusal.Code, refusal.Message); !json.Valid(reply) {
			t.Fatalf("%q is refused with %q", body, reply)
		}
		return false
	}

	var std struct {
		Method     string
		ID, Params json.RawMessage
	}
	if err := json.Unmarshal(body, &std); err != nil || std.Method != got.Method || !bytes.Equal(std.ID, got.ID) || !bytes.Equal(std.Params, got.Params) {
		t.Fatalf("%q: encoding/json reads %q, %v; we read %+v", body, std, err, got)
	}
	if got.Method == MethodCallTool {
		var params struct {
			Name      string
			Arguments json.RawMessage
		}
		if err := json.Unmarshal(std.Params, &params); err != nil || params.Name != got.Name || !bytes.Equal(params.Arguments, got.Arguments) {
			t.Fatalf("%q: encoding/json reads %q, %v; we read %+v", body, params, err, got)
		}
	}
	// What the SDK refuses, it does not run.
	if message, err := sdk.DecodeMessage(body); err == nil {
		r, isRequest := message.(*sdk.Request)
		if isRequest == got.IsResponse || isRequest && (r.Method != got.Method || !bytes.Equal(r.Params, got.Params)) {
			t.Fatalf("%q: the SDK reads %+v; we read %+v", body, message, got)
		}
		if isRequest && r.ID.IsValid() {
			echo, err := json.Marshal(r.ID.Raw())
			if err != nil || !sameID(got.ID, echo) {
				t.Fatalf("%q: the SDK would answer with the id %s, %v", body, echo, err)
			}
		}
	}
	return true
}

func TestAcceptedRequestsReadAlikeEverywhere(t *testing.T) {
	g, accepted := generator{rand.New(rand.NewPCG(1, 2))}, 0
	const runs = 10000
	for range runs {
		if checkRequest(t, g.request()) {
			accepted++
		}
	}
	if accepted < runs/5 || accepted > runs*4/5 {
		t.Errorf("%d of %d accepted: the generator is one-sided", accepted, runs)
	}
}

func FuzzParseRequest(f *testing.F) {
	for _, tc := range refusals {
		if len(tc.body) < 200 {
			f.Add([]byte(tc.body))
		}
	}
	f.Add([]byte(call(`{"name":"a","arguments":{"q":"\ud800"}}`)))
	f.Fuzz(func(t *testing.T, body []byte) { checkRequest(t, body) })
}

// decodeMessage is what Scanner must agree with, for the id 1.
func decodeMessage(body []byte) (m Message, ok bool) {
	var top, result map[string]json.RawMessage
	if json.Unmarshal(body, &top) != nil || top == nil {
		return m, false
	}
	var id float64
	var resultType string
	// A value of another type leaves these empty.
	_ = json.Unmarshal(top["id"], &id)
	_ = json.Unmarshal(top["result"], &result)
	_ = json.Unmarshal(result["resultType"], &resultType)
	starts := func(value []byte, c byte) bool { return len(value) > 0 && value[0] == c }
	return Message{
		Versioned: top["jsonrpc"] != nil,
		SameID:    id == 1,
		HasMethod: starts(top["method"], '"'),
		HasResult: top["result"] != nil,
		HasError:  starts(top["error"], '{'),
		Result: Result{
			IsError:    string(result["isError"]) == "true",
			Type:       map[string]ResultType{"input_required": InputRequired, "task": Task}[resultType],
			HasTask:    starts(result["task"], '{'),
			HasContent: starts(result["content"], '['),
		},
	}, true
}

func checkScanner(t *testing.T, body []byte, seed uint64) {
	t.Helper()
	var whole, cut Scanner
	whole.Reset([]byte("1"))
	cut.Reset([]byte("1"))
	whole.Scan(body)
	random := rand.New(rand.NewPCG(seed, 0))
	for rest := body; len(rest) > 0; {
		n := min(len(rest), random.IntN(2<<random.IntN(7)))
		piece := slices.Clone(rest[:n])
		cut.Scan(piece)
		clear(piece) // A proxy reuses its buffer.
		rest = rest[n:]
	}
	got, complete := whole.Message()
	if other, otherComplete := cut.Message(); other != got || otherComplete != complete {
		t.Fatalf("%q: whole %+v, %v; in pieces %+v, %v", body, got, complete, other, otherComplete)
	}
	if want, ok := decodeMessage(body); ok && (!complete || got != want) {
		t.Fatalf("%q: got %+v, %v; want %+v", body, got, complete, want)
	}
}

func TestScannerAgreesWithEncodingJSON(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	for i := range uint64(10000) {
		body := g.answer()
		if !json.Valid(body) {
			t.Fatalf("the generator made %q", body)
		}
		checkScanner(t, body, i)
	}
}

func FuzzScanner(f *testing.F) {
	g := generator{rand.New(rand.NewPCG(5, 6))}
	for i := range uint64(30) {
		f.Add(g.answer(), i)
	}
	f.Fuzz(checkScanner)
}

func TestSkipStringAgreesWithAPlainLoop(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(7, 8))}
	for range 20000 {
		var p []byte
		for range g.IntN(1 << g.IntN(11)) {
			p = append(p, g.pick(`\"`, `\"`, `\\`, `\\\"`, `a`, `#`, `]`, "\xa2", "\xdc", `abcdefg`)...)
		}
		p = append(p, g.pick(``, `\`, `"`, `"rest of it \" "`)...)
		startsEscaped := g.IntN(8) == 0
		want, escaped := -1, startsEscaped
		for i, c := range p {
			if c == '"' && !escaped {
				want = i + 1
				break
			}
			escaped = c == '\\' && !escaped
		}
		if got, endsEscaped := skipString(p, startsEscaped); got != want || endsEscaped != escaped {
			t.Fatalf("%q, escaped %v: got %d, %v; want %d, %v", p, startsEscaped, got, endsEscaped, want, escaped)
		}
	}
}
