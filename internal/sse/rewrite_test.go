package sse

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
)

func shout(s *Splitter, data []byte) ([]byte, error) {
	if string(data) == "bad" {
		return nil, errors.ErrUnsupported
	}
	if !s.TypeIs("message") {
		return nil, nil
	}
	return bytes.ToUpper(data), nil
}

func TestRewriter(t *testing.T) {
	long := "data: " + strings.Repeat("x", 80) + "\n\n"
	for name, c := range map[string]struct {
		in, want  string
		firstOnly bool
		err       error
	}{
		"other lines stay":     {in: "id: 1\ndata: a\nretry: 5\ndata:b\n\n", want: "id: 1\nretry: 5\ndata: A\ndata: B\n\n"},
		"kept byte for byte":   {in: "event:x\r\ndata:a\r\n\r\n: ping\n", want: "event:x\r\ndata:a\r\n\r\n: ping\n"},
		"BOM and CR":           {in: "\uFEFFdata:a\r\r", want: "data: A\n\n"},
		"no final blank line":  {in: "data: a", want: "data: A\n\n"},
		"over the limit":       {in: "data: a\n\n" + long + "data: b\n\n", want: "data: A\n\n", err: ErrEventTooLarge},
		"the function fails":   {in: "data: bad\n\ndata: b\n\n", err: errors.ErrUnsupported},
		"first only":           {in: "id: 1\n\ndata: a\n\ndata: b\n\n", want: "id: 1\n\ndata: A\n\ndata: b\n\n", firstOnly: true},
		"first over the limit": {in: long + "data: b\n\n", want: long + "data: b\n\n", firstOnly: true},
	} {
		for size := 1; size <= len(c.in); size++ {
			var out strings.Builder
			r := Rewriter{Out: &out, Limit: 64, Rewrite: shout, FirstOnly: c.firstOnly}
			for piece := range slices.Chunk([]byte(c.in), size) {
				_, _ = r.Write(piece) // Close repeats the error.
			}
			err := r.Close()
			// A mark that arrives alone is passed on alone.
			if got := strings.TrimLeft(out.String(), byteOrderMark); got != c.want || !errors.Is(err, c.err) {
				t.Fatalf("%s, in pieces of %d: got %q, %v", name, size, got, err)
			}
		}
	}
}

func TestRewriterHoldsNoKeepAlive(t *testing.T) {
	var out strings.Builder
	r := Rewriter{Out: &out, Limit: 64, Rewrite: shout}
	if _, err := r.Write([]byte(": ping\n")); err != nil || out.String() != ": ping\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
