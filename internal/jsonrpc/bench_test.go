package jsonrpc

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func mebibyte(unit string) string { return strings.Repeat(unit, 1<<20/len(unit)) }

// mixed makes a mebibyte of the pieces in random order. A processor learns a text that repeats, and
// would hide the cost of every branch.
func mixed(pieces ...string) string {
	random := rand.New(rand.NewPCG(1, 1))
	var b strings.Builder
	for b.Len() < 1<<20 {
		b.WriteString(pieces[random.IntN(len(pieces))])
	}
	return b.String()
}

// sentences has the words, a line break about every 60 of them, and a quotation about every 120.
func sentences(words string) string {
	list := strings.SplitAfter(words, " ")
	return `"` + mixed(append(slices.Repeat(list, 120/len(list)), `.\n`, `.\n`, `\"`+list[0]+`\"`)...) + `"`
}

var rows = []string{
	`{"id":123,"name":"widget","price":9.5,"ok":true},`,
	`{"id":70412,"name":"nut","price":120.25,"ok":false},`,
	`{"id":9,"name":"left-handed spanner","price":31,"ok":null},`,
	`{"id":5531,"name":"washers","tags":["a","bulk"],"ok":true},`,
}

func rowsWith(oldNew ...string) (changed []string) {
	for _, row := range rows {
		changed = append(changed, strings.NewReplacer(oldNew...).Replace(row))
	}
	return changed
}

var payloads = []struct{ name, json string }{
	{"small", `{"query":"what changed in the quarterly report since last week","limit":20,"tags":["finance","draft"],"archived":false,"sort":{"by":"date","order":"desc"}}`},
	{"prose", sentences("plan the committee met on Tuesday and agreed that it would have to wait until the café had reopened ")},
	{"chinese", sentences("计划 委员会 在星期二 开会， 同意 等到 咖啡馆 重新 开业。 ")},
	{"asciiOnly", sentences(`\u8ba1\u5212 \u59d4\u5458\u4f1a \u5728 2026 \ud83d\ude00 \u5f00\u4f1a\uff0c `)},
	{"code", `"` + mixed(`\t`, `\t\t`, `if err != nil {\n`, `}\n`, `return `, `open(\"notes\")\n`, `x := `, `\"\\n\"`) + `"`},
	{"base64", `"` + mebibyte("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ") + `"`},
	{"backslashes", `"` + mebibyte(`\\`) + `"`},
	{"jsonInString", `"` + mixed(rowsWith(`"`, `\"`)...) + `"`},
	{"jsonInStringTwice", `"` + mixed(rowsWith(`"`, `\\\"`)...) + `"`},
	{"objects", `[` + mixed(rows...) + `{}]`},
	{"escapedObjects", `[` + mixed(rowsWith(`e"`, `\u00e9"`, `t"`, `t\n"`)...) + `{}]`},
	{"indented", `[` + mixed(rowsWith(`{`, "\n    {\n        ", `,"`, ",\n        \"", `:`, `: `, `}`, "\n    }")...) + `{}]`},
	{"paragraphs", `[` + mixed(`"`+strings.Repeat("word ", 12)+`",`, `"`+strings.Repeat("word ", 31)+`",`, `"`+strings.Repeat(`a longer line of words\n`, 17)+`",`) + `""]`},
	{"numbers", `[` + mixed(`0.0123456789,`, `-0.98765432101234,`, `17,`, `1.5e-7,`, `40213,`) + `0]`},
}

func BenchmarkParseRequest(b *testing.B) {
	for _, payload := range payloads {
		b.Run(payload.name, func(b *testing.B) {
			body := []byte(call(`{"_meta":{"progressToken":"6f1c2a9e-55d1-4c7b"},"arguments":` + payload.json + `,"name":"search_documents"}`))
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := ParseRequest(body); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkParseRequestRefusal(b *testing.B) {
	for name, body := range map[string]string{
		"nesting": strings.Repeat("[", 4<<20),
		"keys":    call(`{` + members(4<<20/12) + `"name":"a"}`),
	} {
		b.Run(name, func(b *testing.B) {
			body := []byte(body)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := ParseRequest(body); err == nil {
					b.Fatal("accepted")
				}
			}
		})
	}
}

func BenchmarkCheckHeaders(b *testing.B) {
	h := http.Header{"Content-Type": {"application/json"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"search"}}
	r := Request{Method: "tools/call", Name: "search"}
	b.ReportAllocs()
	for b.Loop() {
		if CheckMediaType(h) != nil || r.CheckHeaders(h) != nil {
			b.Fatal("refused")
		}
	}
}

func BenchmarkScanner(b *testing.B) {
	for _, payload := range payloads {
		b.Run(payload.name, func(b *testing.B) {
			body := []byte(`{"jsonrpc":"2.0","id":1,"result":{"structuredContent":` + payload.json + `}}`)
			id := []byte("1")
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			var s Scanner
			for b.Loop() {
				s.Reset(id)
				for piece := range slices.Chunk(body, 32<<10) {
					s.Scan(piece)
				}
				if m, ok := s.Message(); !ok || !m.SameID {
					b.Fatal("no result")
				}
			}
		})
	}
}
