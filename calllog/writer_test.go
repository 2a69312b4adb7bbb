package calllog

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// Most of these tests run on synctest's clock, which also fails a test that leaves a goroutine behind.

// sink is an Out and an OnError that remember what they got.
type sink struct {
	accept func(p []byte) (int, error) // By default everything is accepted.

	mu     sync.Mutex
	writes []string
	errs   []error
	lost   int
}

func (s *sink) Write(p []byte) (n int, err error) {
	if n = len(p); s.accept != nil {
		n, err = s.accept(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes = append(s.writes, string(p[:n]))
	return n, err
}

func (s *sink) onError(err error, lost int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errs, s.lost = append(s.errs, err), s.lost+lost
}

func (s *sink) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.writes, "")
}

func (s *sink) writer() *Writer { return NewWriter(WriterConfig{Out: s, OnError: s.onError}) }

func stalledSink() (s *sink, release func()) {
	gate := make(chan struct{})
	return &sink{accept: func(p []byte) (int, error) { <-gate; return len(p), nil }}, func() { close(gate) }
}

func numbered(i int) *Record { return &Record{Tool: "tool" + strconv.Itoa(i), Outcome: OK} }

func lineOf(r *Record) string { return string(r.AppendJSON(nil)) + "\n" }

func held(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func TestLogReturnsOnceOutHasTheLine(t *testing.T) {
	for _, oneLine := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			const callers, calls = 64, 5
			s := &sink{accept: func(p []byte) (int, error) { time.Sleep(time.Millisecond); return len(p), nil }}
			w := NewWriter(WriterConfig{Out: s, OneLinePerWrite: oneLine})
			var wg sync.WaitGroup
			for c := range callers {
				wg.Go(func() {
					for i := range calls {
						r := numbered(c*calls + i)
						if w.Log(r); strings.Count(s.text(), lineOf(r)) != 1 {
							t.Errorf("Out does not have the line of %s once", r.Tool)
						}
					}
				})
			}
			wg.Wait()
			for _, p := range s.writes {
				if len(p) > 4096 || !strings.HasSuffix(p, "}\n") {
					t.Errorf("a write of %d bytes is not whole lines within PIPE_BUF", len(p))
				}
			}
			if n := len(s.writes); oneLine && n != callers*calls || !oneLine && n > callers*calls/4 {
				t.Errorf("%d writes for %d lines with OneLinePerWrite %v", n, callers*calls, oneLine)
			}
		})
	}
}

func TestALongLineIsOneWrite(t *testing.T) {
	s, r := new(sink), &Record{Subject: strings.Repeat("s", 10000)}
	if s.writer().Log(r); !slices.Equal(s.writes, []string{lineOf(r)}) {
		t.Errorf("got %d writes", len(s.writes))
	}
}

func TestAFailingOutIsCountedAndReportedSparingly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &sink{accept: func([]byte) (int, error) { return 0, syscall.ENOSPC }}
		w := s.writer()
		for i := range 300 {
			if d := held(func() { w.Log(numbered(i)) }); d != 0 {
				t.Fatalf("held for %v", d)
			}
			time.Sleep(10 * time.Millisecond)
		}
		w.Close()
		if w.Failures() != 300 || s.lost != 300 || len(s.errs) < 3 || len(s.errs) > 5 || !errors.Is(s.errs[0], syscall.ENOSPC) {
			t.Errorf("%d failures, %d reported in %v", w.Failures(), s.lost, s.errs)
		}
	})
}

func TestAWriteThatFailsHalfwayDoesNotSpoilTheNextLine(t *testing.T) {
	room := 10
	s := &sink{accept: func(p []byte) (int, error) {
		n := min(room, len(p))
		if room -= n; n < len(p) {
			return n, syscall.ENOSPC
		}
		return n, nil
	}}
	w := NewWriter(WriterConfig{Out: s})
	w.Log(numbered(1))
	w.Log(numbered(2))
	room = 1 << 20
	w.Log(numbered(3))
	if want := lineOf(numbered(1))[:10] + "\n" + lineOf(numbered(3)); s.text() != want || w.Failures() != 2 {
		t.Errorf("%d failures, and %q", w.Failures(), s.text())
	}
}

func TestAShortWriteIsFinished(t *testing.T) {
	for _, err := range []error{nil, io.ErrShortWrite} {
		s := &sink{accept: func(p []byte) (int, error) { return min(7, len(p)), err }}
		w := s.writer()
		if w.Log(&sample); s.text() != lineOf(&sample) || w.Failures() != 0 {
			t.Errorf("%d failures, and %q", w.Failures(), s.text())
		}
	}
}

func TestAnOutThatTakesNothingLosesTheLine(t *testing.T) {
	w := NewWriter(WriterConfig{Out: &sink{accept: func([]byte) (int, error) { return 0, nil }}})
	if w.Log(&sample); w.Failures() != 1 {
		t.Errorf("%d failures", w.Failures())
	}
}

func TestAStalledOutHoldsOneCallThenQueuesThenRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, release := stalledSink()
		w := s.writer()
		if d := held(func() { w.Log(&sample) }); d < time.Second/2 || d > time.Second {
			t.Errorf("the first call was held for %v", d)
		}
		fit := 8 << 20 / len(lineOf(&sample))
		if d := held(func() {
			for range fit - 1 + 25 {
				w.Log(&sample)
			}
		}); d != 0 || w.Failures() != 25 {
			t.Errorf("later calls were held for %v, with %d failures", d, w.Failures())
		}

		release()
		w.Close()
		if s.text() != strings.Repeat(lineOf(&sample), fit) {
			t.Errorf("got %d lines, want %d", strings.Count(s.text(), "\n"), fit)
		}
		if s.lost != 25 || !errors.Is(s.errs[0], ErrStalled) || !errors.Is(s.errs[len(s.errs)-1], ErrOverflow) {
			t.Errorf("%d lines reported lost in %v", s.lost, s.errs)
		}
		if w.Log(numbered(1)); !strings.HasSuffix(s.text(), lineOf(numbered(1))) {
			t.Error("after recovery and Close, Log does not wait for its line")
		}
	})
}

func TestASlowOutHoldsNoCallOverASecondAndRecoversUnderLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delay atomic.Int64
		s := &sink{accept: func(p []byte) (int, error) { time.Sleep(time.Duration(delay.Load())); return len(p), nil }}
		w := s.writer()
		var wg sync.WaitGroup
		for i := range 600 {
			switch i {
			case 0, 300:
				delay.Store(int64(15 * time.Millisecond)) // The queue is never empty.
			case 50:
				delay.Store(int64(700 * time.Millisecond))
			}
			wg.Go(func() {
				if d := held(func() { w.Log(numbered(i)) }); d > time.Second {
					t.Errorf("call %d was held for %v", i, d)
				}
				if i > 500 && !strings.Contains(s.text(), lineOf(numbered(i))) {
					t.Errorf("call %d did not wait for its line", i)
				}
			})
			time.Sleep(10 * time.Millisecond)
		}
		wg.Wait()
		w.Close()
		if lines := strings.Count(s.text(), "\n"); lines != 600 || len(s.errs) == 0 {
			t.Errorf("%d lines, with reports %v", lines, s.errs)
		}
	})
}

func TestAnErrorLogOnTheSameStalledPipeHoldsNeitherCallsNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, release := stalledSink()
		defer release()
		w := NewWriter(WriterConfig{Out: s, OnError: func(error, int) { _, _ = s.Write(nil) }})
		big := &Record{Subject: strings.Repeat("s", 1<<20)}
		if d := held(func() {
			for range 10 {
				w.Log(big)
			}
		}); d > time.Second || w.Failures() != 3 {
			t.Errorf("calls were held for %v, with %d failures", d, w.Failures())
		}
		if d := held(w.Close); d > 2*closeWait {
			t.Errorf("Close took %v", d)
		}
	})
}

type countingWriter struct {
	io.Writer
	writes int
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.writes++
	return w.Writer.Write(p)
}

// Run with -cpu 1 for the cost of a line on one core.
func BenchmarkWriter(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(strconv.Itoa(callers)+"callers", func(b *testing.B) {
			file, err := os.Create(filepath.Join(b.TempDir(), "calls.log"))
			if err != nil {
				b.Fatal(err)
			}
			out := &countingWriter{Writer: file}
			w := NewWriter(WriterConfig{Out: out})
			b.ReportAllocs()
			b.ResetTimer()
			var wg sync.WaitGroup
			for c := range callers {
				wg.Go(func() {
					for i := c; i < b.N; i += callers {
						w.Log(&sample)
					}
				})
			}
			wg.Wait()
			w.Close()
			b.ReportMetric(float64(b.N)/float64(out.writes), "lines/write")
			if err := file.Close(); err != nil || w.Failures() != 0 {
				b.Fatalf("%d failures, %v", w.Failures(), err)
			}
		})
	}
}
