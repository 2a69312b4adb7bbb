package body

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func read(rd *Reader, source io.Reader, length int, caller string) (*Body, error) {
	b := new(Body)
	r := &http.Request{Body: io.NopCloser(source), ContentLength: int64(length)}
	return b, rd.Read(b, r, time.Now(), func() string { return caller })
}

func TestEverySizeUpToTheLimitIsReplayed(t *testing.T) {
	content := make([]byte, 300_001)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for _, limit := range []int{100, 513, small, small + 1, 2 * small, 300_000} {
		rd := NewReader(int64(limit))
		for _, size := range []int{1, 512, 513, small - 1, small, small + 1, 2 * small, limit, limit + 1} {
			for _, length := range []int{size, -1} {
				b, err := read(rd, iotest.HalfReader(bytes.NewReader(content[:size])), length, "a")
				if size > limit {
					if !errors.Is(err, ErrTooLarge) {
						t.Errorf("limit %d, size %d, length %d: %v", limit, size, length, err)
					}
				} else if replayed, _ := io.ReadAll(b); err != nil || !bytes.Equal(replayed, content[:size]) {
					t.Errorf("limit %d, size %d, length %d: %d bytes, %v", limit, size, length, len(replayed), err)
				}
				_ = b.Close()
			}
		}
		if len(rd.budget.callers) != 0 {
			t.Errorf("limit %d: memory is still reserved", limit)
		}
	}
}

func TestOneCallerCannotTakeAllMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 4 << 20
		rd := NewReader(size)
		begin := func(caller string) (*Body, error) {
			return read(rd, bytes.NewReader(make([]byte, 2*small)), size, caller)
		}
		var last *Body
		for _, caller := range []string{"a", "b"} {
			for range callerShare / size {
				var err error
				if last, err = begin(caller); err != nil {
					t.Fatal(err)
				}
			}
			if _, err := begin(caller); !errors.Is(err, ErrBusy) {
				t.Fatalf("%s went past its share: %v", caller, err)
			}
		}
		if _, err := begin("c"); !errors.Is(err, ErrBusy) {
			t.Fatalf("the total was passed: %v", err)
		}
		if _, err := read(rd, strings.NewReader("{}"), 2, "a"); err != nil {
			t.Fatalf("a small body waited: %v", err)
		}
		time.AfterFunc(time.Second, func() { _ = last.Close() })
		if _, err := begin("c"); err != nil {
			t.Fatalf("freed memory was not handed on: %v", err)
		}
		if _, err := last.Read(make([]byte, 1)); !errors.Is(err, http.ErrBodyReadAfterClose) {
			t.Errorf("a closed body can read reused memory: %v", err)
		}
	})
}

type trickle struct{}

func (trickle) Read([]byte) (int, error) {
	time.Sleep(30 * time.Second)
	return 1, nil
}

func TestATrickledBodyEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, err := read(NewReader(1<<20), trickle{}, -1, "a"); !errors.Is(err, ErrTooSlow) {
			t.Error(err)
		}
	})
}

func BenchmarkRead1MiB(b *testing.B) {
	rd, content := NewReader(4<<20), make([]byte, 1<<20)
	b.SetBytes(int64(len(content)))
	b.ReportAllocs()
	for b.Loop() {
		body, err := read(rd, bytes.NewReader(content), len(content), "a")
		if err != nil {
			b.Fatal(err)
		}
		_ = body.Close()
	}
}
