package jsonrpc

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// checkGrammar holds our verdict on a text, alone and where each part of the parser meets it,
// against encoding/json and jsontext. It reports whether the text alone is JSON.
func checkGrammar(t *testing.T, text string) bool {
	t.Helper()
	for _, body := range []string{text, `{"params":` + text + `}`, call(`{"arguments":` + text + `,"name":"a"}`)} {
		body := []byte(body)
		_, refusal := ParseRequest(body)
		ours := refusal == nil || refusal.Code != CodeParse
		if std := json.Valid(body); std != jsontext.Value(body).IsValid(lenient...) || ours != (std && utf8.Valid(body)) {
			t.Fatalf("%.300q: encoding/json says %v, but the refusal is %v", body, std, refusal)
		}
	}
	return json.Valid([]byte(text))
}

func TestEveryShortTextGetsTheVerdictOfTheLibraries(t *testing.T) {
	for _, tokens := range [][]string{
		{"{", "}", "[", "]", ",", ":", `"a"`, `"a":1`, " "},
		{"0", "1", "9", "-", "+", ".", "e", "E", ":"},
	} {
		var extend func(text string, room int)
		extend = func(text string, room int) {
			if checkGrammar(t, text); room > 0 {
				for _, token := range tokens {
					extend(text+token, room-1)
				}
			}
		}
		extend("", 5)
	}
}

func TestEveryByteAtEveryPlace(t *testing.T) {
	for _, text := range []string{
		`{"a":[true,false,null,-0.5e+10,{},[],{"b":1,"c":""}], "d" : 1234567890123456789.01234567890123}`,
		`"` + strings.Repeat("plain é ", 20) + `"`,
		`"\"\\\/\b\f\n\r\t\u09af\uAF00 and then a block or two with no escape in it, ` + strings.Repeat("é", 24) + `\ud800"`,
	} {
		if !checkGrammar(t, text) {
			t.Fatalf("%q is not JSON", text)
		}
		for i := range len(text) {
			checkGrammar(t, text[:i])
			for c := range 256 {
				checkGrammar(t, text[:i]+string([]byte{byte(c)})+text[i+1:])
			}
		}
	}
}

func TestAnEscapeMayCrossAnyBlock(t *testing.T) {
	for before := range 140 {
		for _, escape := range []string{`\"`, `\\`, `\u00e9`, `\`, `\u`, `\u0`, `\u00`, `\u00e`, `"`, "\x1f"} {
			for _, after := range []int{0, 7, 80} {
				rest := strings.Repeat("x", before) + escape + strings.Repeat("x", after) + `"`
				checkGrammar(t, `"`+rest)
				checkGrammar(t, `"\n`+rest)
				checkGrammar(t, `"`+strings.Repeat(`\u00e9\t`, 120)+rest)
			}
		}
	}
}

func TestDepthIsCountedAsTheLibrariesDo(t *testing.T) {
	for depth := maxDepth - 3; depth <= maxDepth+1; depth++ {
		checkGrammar(t, strings.Repeat("[", depth)+strings.Repeat("]", depth))
		checkGrammar(t, strings.Repeat(`{"a":`, depth)+"1"+strings.Repeat("}", depth))
	}
}

func TestInvalidUTF8IsFoundAnywhere(t *testing.T) {
	for _, sequence := range []string{
		"\u0080", "\u0800", "\ud7ff", "\ue000", "\U00010000", "\U0010ffff",
		"\x80", "\xc1\xbf", "\xc3", "\xe0\x9f\xbf", "\xe2\x82", "\xed\xa0\x80", "\xf0\x8f\xbf\xbf", "\xf0\x9f\x98", "\xf4\x90\x80\x80", "\xf8",
	} {
		for before := range 100 {
			for _, after := range []int{0, 70} {
				checkGrammar(t, `"`+strings.Repeat("x", before)+sequence+strings.Repeat("x", after)+`"`)
			}
		}
	}
}

func FuzzGrammar(f *testing.F) {
	g := generator{rand.New(rand.NewPCG(9, 10))}
	for range 30 {
		f.Add(g.value(3))
	}
	f.Fuzz(func(t *testing.T, text string) { checkGrammar(t, text) })
}

func TestNestingAgreesWithJSONText(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(11, 12))}
	for range 5000 {
		text := "["
		for range g.IntN(30) {
			text += g.pick(g.value(3), `"]}"`, `[[[[]]]]`, `{"[":{"{":1}}`, `"ݛݝ¢ܜ"`, `"`+strings.Repeat("]", g.IntN(90))+`"`, "12345") + ","
		}
		source := []byte(text + `0]` + g.pick(``, `,"id":[[[["]`, `]]]]]]]]`))
		value, err := jsontext.NewDecoder(bytes.NewReader(source), lenient...).ReadValue()
		if err != nil {
			t.Fatal(err)
		}
		n, end := nesting{depth: 1}, 1
		for piece := range slices.Chunk(source[1:], 1+g.IntN(2<<g.IntN(11))) {
			if length := n.skip(piece); length >= 0 {
				end += length
				break
			}
			end += len(piece)
		}
		if end != len(value) || n.depth != 0 {
			t.Fatalf("%q: ended at %d and depth %d; want %d", source, end, n.depth, len(value))
		}
	}
}
