package lookup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const latency = 10 * time.Millisecond

var errDown = errors.New("down")

// server accepts credentials that begin with "good", as they stood when asked.
type server struct {
	revoked, down atomic.Bool
	expires       time.Time
	size          int

	mu            sync.Mutex
	running, peak int
}

func (s *server) count(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running += n
	s.peak = max(s.peak, s.running)
}

func (s *server) ask(ctx context.Context, credential string) (Answer[bool], error) {
	s.count(1)
	defer s.count(-1)
	good := strings.HasPrefix(credential, "good") && !s.revoked.Load()
	if strings.HasPrefix(credential, "hang") {
		<-ctx.Done()
	}
	time.Sleep(latency)
	if s.down.Load() || ctx.Err() != nil {
		return Answer[bool]{}, errDown
	}
	return Answer[bool]{Value: good, Good: good, Expires: s.expires, Size: s.size}, nil
}

func inBubble(t *testing.T, ttl time.Duration, test func(*testing.T, *server, *Table[bool])) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		test(t, s, New(Config[bool]{Ask: s.ask, TTL: ttl}))
	})
}

func want(t *testing.T, table *Table[bool], credential string, good bool, wantErr error) {
	t.Helper()
	if got, err := table.Get(t.Context(), credential); got != good || !errors.Is(err, wantErr) {
		t.Errorf("Get(%q) = %v, %v; want %v, %v", credential, got, err, good, wantErr)
	}
}

func wantLookups(t *testing.T, table *Table[bool], n uint64) {
	t.Helper()
	if got := table.Stats().Lookups; got != n {
		t.Errorf("%d look-ups, want %d", got, n)
	}
}

func TestAnAnswerLastsForItsTTLAndNeverPastItsExpiry(t *testing.T) {
	inBubble(t, 10*time.Second, func(t *testing.T, s *server, table *Table[bool]) {
		s.expires = time.Now().Add(12 * time.Second)
		for _, step := range []struct {
			after   time.Duration
			lookups uint64
		}{{0, 1}, {9 * time.Second, 1}, {time.Second, 2}, {time.Second, 2}, {time.Second, 3}} {
			time.Sleep(step.after)
			want(t, table, "good", true, nil)
			wantLookups(t, table, step.lookups)
		}
	})
}

func TestARefusalLastsASecondAndAFailureNotAtAll(t *testing.T) {
	inBubble(t, time.Minute, func(t *testing.T, s *server, table *Table[bool]) {
		want(t, table, "junk", false, nil)
		want(t, table, "junk", false, nil)
		wantLookups(t, table, 1)
		time.Sleep(time.Second)
		s.down.Store(true)
		want(t, table, "junk", false, errDown)
		s.down.Store(false)
		want(t, table, "junk", false, nil)
		if got := table.Stats(); got != (Stats{Lookups: 3, Failures: 1}) {
			t.Errorf("stats: %+v", got)
		}
	})
}

func TestALookupIsSharedAndOutlivesTheCallerThatBeganIt(t *testing.T) {
	inBubble(t, time.Minute, func(t *testing.T, _ *server, table *Table[bool]) {
		ctx, cancel := context.WithTimeout(t.Context(), latency/2)
		defer cancel()
		if _, err := table.Get(ctx, "good"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the caller that left got %v", err)
		}
		var all sync.WaitGroup
		for range 100 {
			all.Go(func() { want(t, table, "good", true, nil) })
		}
		all.Wait()
		wantLookups(t, table, 1)
	})
}

func TestWithoutATTLNoCallerGetsAnAnswerOlderThanItsCall(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, s *server, table *Table[bool]) {
		var all sync.WaitGroup
		all.Go(func() { want(t, table, "good", true, nil) })
		synctest.Wait()
		s.revoked.Store(true)
		for range 100 {
			all.Go(func() { want(t, table, "good", false, nil) })
		}
		all.Wait()
		wantLookups(t, table, 2)
	})
}

func TestAFloodIsCappedAndLeavesKnownCredentialsAlone(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, s *server, table *Table[bool]) {
		want(t, table, "good", true, nil)
		s.down.Store(true) // An outage does not make it unknown.
		want(t, table, "good", false, errDown)
		s.down.Store(false)

		const seconds = 3
		var all sync.WaitGroup
		for tick := range seconds * 10 {
			for i := range 500 {
				all.Go(func() { _, _ = table.Get(t.Context(), fmt.Sprint("junk", tick, "-", i)) })
			}
			synctest.Wait()
			start := time.Now()
			if want(t, table, "good", true, nil); time.Since(start) != latency {
				t.Errorf("the known credential waited %s", time.Since(start))
			}
			time.Sleep(100*time.Millisecond - latency)
		}
		all.Wait()
		stats := table.Stats()
		if most := uint64(junkBurst + seconds*junkRate + laneSlots + seconds*10 + 2); stats.Lookups > most || stats.Shed == 0 {
			t.Errorf("stats: %+v; want at most %d look-ups", stats, most)
		}
		if s.peak > laneSlots+1 {
			t.Errorf("%d look-ups ran at once", s.peak)
		}
		time.Sleep(time.Second)
		want(t, table, "good, and new", true, nil)
	})
}

func TestHangingLookupsFillOnlyTheirOwnLane(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, _ *server, table *Table[bool]) {
		want(t, table, "good", true, nil)
		var all sync.WaitGroup
		for i := range laneSlots + laneQueue {
			all.Go(func() { _, _ = table.Get(t.Context(), fmt.Sprint("hang", i)) })
		}
		synctest.Wait()
		want(t, table, "good", true, nil)
		want(t, table, "good, and new", false, ErrBusy)
		all.Wait()
		wantLookups(t, table, laneSlots+2)
	})
}

func TestGoodCredentialsAreNotRationed(t *testing.T) {
	inBubble(t, time.Minute, func(t *testing.T, _ *server, table *Table[bool]) {
		var all sync.WaitGroup
		for i := range 3 * junkBurst {
			all.Go(func() { want(t, table, fmt.Sprint("good", i), true, nil) })
		}
		all.Wait()
	})
}

func TestTheCacheIsBoundedAndJunkEvictsNoGoodAnswer(t *testing.T) {
	inBubble(t, time.Hour, func(t *testing.T, s *server, table *Table[bool]) {
		s.size = DefaultMaxBytes / 50
		want(t, table, "good", true, nil)
		for _, kind := range []string{"junk", "good"} {
			for i := range 200 {
				want(t, table, fmt.Sprint(kind, i), kind == "good", nil)
			}
			if n := len(table.answers.entries); n > 50 {
				t.Errorf("%d entries of %d bytes are kept", n, s.size)
			}
			if kind == "junk" {
				want(t, table, "good", true, nil)
				wantLookups(t, table, 201)
			}
		}
	})
}

func BenchmarkCached(b *testing.B) {
	table := New(Config[bool]{Ask: new(server).ask, TTL: time.Hour})
	credential := "good" + strings.Repeat("x", 39)
	_, _ = table.Get(b.Context(), credential)
	b.ReportAllocs()
	for b.Loop() {
		if good, _ := table.Get(b.Context(), credential); !good {
			b.Fatal("refused")
		}
	}
}
