package sse

import (
	"slices"
	"strings"
	"testing"
)

func addStreams(f *testing.F) {
	for _, stream := range []string{
		"id: 1\ndata: a\nretry: 5\ndata:b\n\ndata: c\n\n",
		"\uFEFFevent: endpoint\r\ndata: /m?s=1\r\n\r\n: ping\ndata\r\rdata: cut",
		": ping\r\n: ping\r\nevent: x\n\n\uFEFFdata: a\ndata: b\r\r\n",
	} {
		f.Add(stream, uint8(3), uint8(9))
	}
}

// readByClient leaves out the events without data, which no client dispatches.
func readByClient(stream string) []event {
	return slices.DeleteFunc(interpret(stream), func(e event) bool { return e.data == "" })
}

// Whenever a stream is ended, the client has its start, and no part of an event.
func FuzzEnder(f *testing.F) {
	addStreams(f)
	f.Fuzz(func(t *testing.T, stream string, size, at uint8) {
		stream += "\n\n"
		before := stream[:min(int(at), len(stream))]
		var out strings.Builder
		ends := 0
		e := Ender{Out: &out, OnEnd: func() { ends++ }}
		for _, part := range []string{before, stream[len(before):]} {
			for piece := range slices.Chunk([]byte(part), int(size)+1) {
				if n, err := e.Write(piece); n != len(piece) || err != nil {
					t.Fatalf("Write = %d, %v", n, err)
				}
			}
			e.End()
		}
		got := out.String()
		if ends != 1 || !strings.HasPrefix(got, before) || !strings.HasPrefix(stream, got) {
			t.Fatalf("%q, ended %d times after %q, became %q", stream, ends, before, got)
		}
		if read := readByClient(got); len(read) != len(readByClient(got+"\n\n")) || len(read) > len(readByClient(before))+1 {
			t.Fatalf("%q, ended after %q, stops inside an event or too late: %q", stream, before, got)
		}
	})
}
