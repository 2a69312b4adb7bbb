package sse

import (
	"strings"
	"testing"
)

func TestEnderStopsAtTheNextBoundaryWhereverItIsAsked(t *testing.T) {
	events := []string{"id: 1\ndata: a\ndata: b\n\n", "data: c\r\r", ": ping\n\n", "data: d\n\n"}
	stream := strings.Join(events, "")
	for at := range len(stream) {
		var out strings.Builder
		ends := 0
		e := Ender{Out: &out, OnEnd: func() { ends++ }}
		_, _ = e.Write([]byte(stream[:at]))
		e.End()
		if n, err := e.Write([]byte(stream[at:])); n != len(stream)-at || err != nil {
			t.Fatalf("at %d: wrote %d, %v", at, n, err)
		}
		want := ""
		for i := 0; len(want) < at; i++ {
			want += events[i]
		}
		if strings.HasSuffix(stream[:at], "ping\n") {
			want = stream[:at]
		}
		if out.String() != want || ends != 1 || !e.Ended() {
			t.Errorf("at %d: got %q and %d ends, want %q", at, out.String(), ends, want)
		}
	}
}
