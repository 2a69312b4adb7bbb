package jsonrpc

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

func mebibyte(unit string) string { return strings.Repeat(unit, 1<<20/len(unit)) }

var payloads = []struct{ name, json string }{
	{"small", `{"query":"what changed in the quarterly report since last week","limit":20,"tags":["finance","draft"],"archived":false,"sort":{"by":"date","order":"desc"}}`},
	{"prose", `{"text":"` + mebibyte(`The committee met on Tuesday and agreed, after a long debate, that the \"new\" plan would have to wait until the café had reopened in the spring.\n`) + `"}`},
	{"base64", `{"data":"` + mebibyte("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ") + `"}`},
	{"jsonInString", `{"text":"` + mebibyte(`{\"id\":123,\"name\":\"widget\",\"tags\":[\"a\",\"b\"]},`) + `"}`},
	{"objects", `{"rows":[` + mebibyte(`{"id":123,"name":"widget","price":9.5,"ok":true},`) + `{}]}`},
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
