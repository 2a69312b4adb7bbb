package sse

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

// A client reads the events that it would have read, each with its new data.
func FuzzRewriter(f *testing.F) {
	addStreams(f)
	f.Add("\n\uFEFFevent: ping\ndata: a", uint8(99), uint8(99))
	f.Add("\uFEFF\uFEFFdata: a\ndata: b", uint8(99), uint8(99))
	f.Add("data: a\n\uFEFFdata: b", uint8(99), uint8(99))
	f.Fuzz(func(t *testing.T, stream string, size, limit uint8) {
		run := func(limit int, rewrite func(*Splitter, []byte) ([]byte, error)) (string, error) {
			var out strings.Builder
			r := Rewriter{Out: &out, Limit: limit, Rewrite: rewrite}
			for piece := range slices.Chunk([]byte(stream+"\n\n"), int(size)+1) {
				_, _ = r.Write(piece) // Close repeats the error.
			}
			err := r.Close()
			return out.String(), err
		}
		kept, err := run(len(stream)+2, func(*Splitter, []byte) ([]byte, error) { return nil, nil })
		if err != nil || kept != stream+"\n\n" {
			t.Fatalf("left alone, %q became %q, %v", stream, kept, err)
		}

		want := readByClient(kept)
		for i := range want {
			want[i].data = "<" + want[i].data + ">"
		}
		for _, limit := range []int{len(kept), int(limit)} {
			out, err := run(limit, func(_ *Splitter, data []byte) ([]byte, error) { return []byte("<" + string(data) + ">"), nil })
			got, want := readByClient(out), want
			if errors.Is(err, ErrEventTooLarge) && limit < len(kept) {
				want = want[:min(len(got), len(want))]
			} else if err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%q became %q:\n got %+v\nwant %+v", stream, out, got, want)
			}
		}
	})
}
