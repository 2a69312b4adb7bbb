package sse

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// event is what can be known at a blank line.
type event struct {
	data                         string
	message, endpoint, resumable bool
}

// split feeds the stream in pieces whose sizes come from size.
func split(stream string, size func() int) (events []event, betweenEvents bool) {
	var s Splitter
	var data []byte
	for len(stream) > 0 {
		n := min(len(stream), size())
		for p := []byte(stream[:n]); len(p) > 0; {
			kind, piece, rest := s.Next(p)
			if data, p = append(data, piece...), rest; kind == End {
				events = append(events, event{string(data), s.TypeIs("message"), s.TypeIs("endpoint"), s.Resumable()})
				data = nil
			}
		}
		stream = stream[n:]
	}
	return events, s.BetweenEvents()
}

// interpret is the standard's algorithm, over a whole stream.
func interpret(stream string) (events []event) {
	stream = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(stream, "\uFEFF"))
	lines := strings.Split(stream, "\n")
	var data, eventType, id string
	for _, line := range lines[:len(lines)-1] {
		name, value, _ := strings.Cut(line, ":")
		value = strings.TrimPrefix(value, " ")
		switch {
		case line == "":
			eventType = cmp.Or(eventType, "message")
			events = append(events, event{strings.TrimSuffix(data, "\n"), eventType == "message", eventType == "endpoint", id != ""})
			data, eventType = "", ""
		case name == "data":
			data += value + "\n"
		case name == "event":
			eventType = value
		case name == "id" && !strings.Contains(value, "\x00"):
			id = value
		}
	}
	return events
}

func TestSplitter(t *testing.T) {
	message := func(data string) event { return event{data: data, message: true} }
	for name, tc := range map[string]struct {
		stream  string
		want    []event
		between bool
	}{
		"LF":                        {"data: a\n\ndata: b\n\n", []event{message("a"), message("b")}, true},
		"CR":                        {"data: a\r\rdata: b\r\r", []event{message("a"), message("b")}, true},
		"CRLF":                      {"data: a\r\ndata: b\r\n\r\n", []event{message("a\nb")}, true},
		"a byte order mark":         {"\uFEFFdata: a\n\n\uFEFFdata: b\n\n", []event{message("a"), message("")}, true},
		"only one space is dropped": {"data:a\ndata:  b\ndata\n\n", []event{message("a\n b\n")}, true},
		"comments and other fields": {":data: a\nData: b\ndata : c\nretry: 1\n\n", []event{message("")}, true},
		"a type lasts one event":    {"event: endpoint\ndata: /m\n\ndata: a\n\n", []event{{data: "/m", endpoint: true}, message("a")}, true},
		"a priming event":           {"event: prime\nid: 1\ndata:\n\n", []event{{resumable: true}}, true},
		"an empty id resets":        {"id: 1\n\nid\n\n", []event{{message: true, resumable: true}, message("")}, true},
		"an unfinished event":       {"id: 1\ndata: a\n", nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			for size := 1; size <= len(tc.stream); size++ {
				if got, between := split(tc.stream, func() int { return size }); !slices.Equal(got, tc.want) || between != tc.between {
					t.Fatalf("in pieces of %d: got %+v, between events %v", size, got, between)
				}
			}
		})
	}
}

func checkStream(t *testing.T, stream string, seed uint64) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	got, _ := split(stream, func() int { return random.IntN(2 << random.IntN(11)) })
	if want := interpret(stream); !slices.Equal(got, want) {
		t.Fatalf("%q: got %+v, want %+v", stream, got, want)
	}
}

func TestSplitterAgreesWithTheStandardsAlgorithm(t *testing.T) {
	parts := []string{
		"\n", "\n", "\r", "\r\n", "\n\n", "data", "data:", "\ndata: ", "\nevent: ", "event", "\nid:", "id", ":", " ",
		"message", "endpoint", "x", "\x00", "\uFEFF", "\xEF", "\xEF\xBB", strings.Repeat("long", 70),
	}
	random := rand.New(rand.NewPCG(1, 2))
	for seed := range uint64(20000) {
		var stream strings.Builder
		for range random.IntN(30) {
			stream.WriteString(parts[random.IntN(len(parts))])
		}
		checkStream(t, stream.String(), seed)
	}
}

func FuzzSplitter(f *testing.F) {
	f.Add("\uFEFFid: 1\r\nevent: endpoint\rdata: a\ndata\n\n: ping\r\n\r\n", uint64(1))
	f.Fuzz(checkStream)
}

func TestIsStream(t *testing.T) {
	for value, want := range map[string]bool{
		"text/event-stream": true, "Text/Event-Stream ; charset=utf-8": true, "text/event-streams": false, "application/json": false,
	} {
		if got := IsStream(http.Header{"Content-Type": {value}}); got != want {
			t.Errorf("%q: got %v", value, got)
		}
	}
}

func BenchmarkSplitter(b *testing.B) {
	for name, stream := range map[string]string{
		"oneLine": "data: " + strings.Repeat("x", 1<<20) + "\n\n",
		"shortLF": strings.Repeat("data: {\"progress\":1}\n\n", 1<<20/22),
		"shortCR": strings.Repeat("data: {\"progress\":1}\r\r", 1<<20/22),
	} {
		b.Run(name, func(b *testing.B) {
			stream := []byte(stream)
			b.SetBytes(int64(len(stream)))
			b.ReportAllocs()
			for b.Loop() {
				var s Splitter
				for p := stream; len(p) > 0; {
					_, _, p = s.Next(p)
				}
			}
		})
	}
}
