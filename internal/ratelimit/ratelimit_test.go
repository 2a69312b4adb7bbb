package ratelimit

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// taken returns how many of n requests pass.
func taken(l Limiter, n int, caller string, limits ...*Limit) (passed int) {
	for range n {
		if l.Take(caller, limits).Limit == nil {
			passed++
		}
	}
	return passed
}

func TestABudgetComesBackEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, limit := Limiter{Local: NewCounters()}, NewLimit("a", 6, time.Minute)
		for _, step := range []struct {
			sleep time.Duration
			want  int
		}{{0, 6}, {10*time.Second - 1, 0}, {1, 1}, {30 * time.Second, 3}, {time.Hour, 6}} {
			time.Sleep(step.sleep)
			if got := taken(l, 20, "ann", limit); got != step.want {
				t.Errorf("after %s more: %d passed, want %d", step.sleep, got, step.want)
			}
		}
		if no := l.Take("ann", []*Limit{limit}); no != (Refusal{limit, 10 * time.Second}) {
			t.Errorf("refusal: %+v", no)
		}
		if got := taken(l, 20, "bob", limit); got != 6 {
			t.Errorf("another caller: %d passed", got)
		}
	})
}

func TestARefusalSpendsNothing(t *testing.T) {
	l, rule, all := Limiter{Local: NewCounters()}, NewLimit("rule", 2, time.Hour), NewLimit("all", 5, time.Hour)
	if under, others := taken(l, 10, "ann", all, rule), taken(l, 10, "ann", all); under != 2 || others != 3 {
		t.Errorf("%d and %d passed, want 2 and 3", under, others)
	}
	if no := l.Take("ann", []*Limit{all, rule}); no.Limit != rule {
		t.Errorf("%+v is not the longer wait", no)
	}
}

func TestConcurrentRequestsShareOneBudget(t *testing.T) {
	l, limit := Limiter{Local: NewCounters()}, NewLimit("a", 100, 100*time.Hour)
	var passed atomic.Int64
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { passed.Add(int64(taken(l, 100, "ann", limit))) })
	}
	if wg.Wait(); passed.Load() != 100 {
		t.Errorf("%d passed", passed.Load())
	}
}

func TestACrowdNeitherGrowsMemoryNorFreesALimitedCaller(t *testing.T) {
	l, limit := Limiter{Local: NewCounters()}, NewLimit("a", 3, 100*time.Hour)
	taken(l, 3, "ann", limit)
	for i := range 2 * maxBuckets {
		if taken(l, 1, strconv.Itoa(i), limit) != 1 {
			t.Fatalf("caller %d was refused", i)
		}
	}
	buckets := 0
	for i := range l.Local.shards {
		buckets += len(l.Local.shards[i].buckets)
	}
	if again := taken(l, 1, "ann", limit); buckets > maxBuckets || again != 0 {
		t.Errorf("%d buckets, and %d more calls passed", buckets, again)
	}
}

func BenchmarkTake(b *testing.B) {
	l, limits := Limiter{Local: NewCounters()}, []*Limit{NewLimit("a", 1e9, time.Second)}
	var callers atomic.Int64
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		caller := "person https://auth.example.com " + strconv.FormatInt(callers.Add(1), 10)
		for pb.Next() {
			l.Take(caller, limits)
		}
	})
}
