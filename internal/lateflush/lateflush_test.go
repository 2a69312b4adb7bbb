package lateflush

import (
	"net/http"
	"testing"
	"testing/synctest"
)

type counter struct {
	http.ResponseWriter
	flushes int
}

func (c *counter) Flush() { c.flushes++ }

func TestTheFlushHappensOnceWhoeverMakesIt(t *testing.T) {
	for name, next := range map[string]func(*Pending, *counter){
		"nobody": func(*Pending, *counter) {},
		"Finish": func(p *Pending, _ *counter) { p.Finish() },
		"Cancel": func(p *Pending, w *counter) {
			if p.Cancel() {
				w.Flush()
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			for range 1000 {
				var p Pending
				var w counter
				p.Start(&w)
				next(&p, &w)
				if synctest.Wait(); w.flushes != 1 || p.Cancel() {
					t.Fatalf("%s: %d flushes, or one more is owed", name, w.flushes)
				}
			}
		})
	}
}
