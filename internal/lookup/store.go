package lookup

import "time"

const (
	// entryBytes is an entry with its share of the map.
	entryBytes = 256
	// minSweep keeps a nearly empty store from being swept at every answer.
	minSweep = 256 << 10
)

// entry is an answer. It is not changed once stored.
type entry[V any] struct {
	value V
	good  bool
	// The answer is reused before freshUntil, and forgotten from keepUntil.
	freshUntil, keepUntil time.Time
	size                  int
}

func newEntry[V any](a Answer[V], askedAt time.Time, ttl time.Duration) *entry[V] {
	keep := max(ttl, knownFor)
	if !a.Good {
		ttl = min(ttl, refusalTTL)
		keep = ttl
	}
	if !a.Expires.IsZero() {
		left := a.Expires.Sub(askedAt)
		ttl, keep = min(ttl, left), min(keep, left)
	}
	e := &entry[V]{good: a.Good, keepUntil: askedAt.Add(keep), size: entryBytes}
	if ttl > 0 {
		e.value, e.freshUntil, e.size = a.Value, askedAt.Add(ttl), entryBytes+a.Size
	}
	return e
}

func (e *entry[V]) fresh(now time.Time) bool { return e != nil && now.Before(e.freshUntil) }

func (e *entry[V]) known(now time.Time) bool { return e != nil && e.good && now.Before(e.keepUntil) }

// store holds entries in bounded space. It is swept whenever its size has
// doubled, which costs a constant per entry.
type store[V any] struct {
	entries              map[digest]*entry[V]
	limit, size, sweepAt int
}

func (s *store[V]) put(key digest, e *entry[V], now time.Time) {
	s.drop(key)
	if s.size+e.size > s.sweepAt {
		s.sweep(now)
	}
	if now.Before(e.keepUntil) && s.size+e.size <= s.limit {
		s.entries[key] = e
		s.size += e.size
	}
}

func (s *store[V]) drop(key digest) {
	if e, ok := s.entries[key]; ok {
		s.size -= e.size
		delete(s.entries, key)
	}
}

// sweep drops what is over, and keeps of a stale answer only that it was good.
// Near the limit, refusals go first and then arbitrary entries.
func (s *store[V]) sweep(now time.Time) {
	target := s.limit - s.limit/8
	for key, e := range s.entries {
		switch {
		case !now.Before(e.keepUntil), !e.good && s.size > target:
			s.drop(key)
		case !e.fresh(now) && e.size > entryBytes:
			s.entries[key] = &entry[V]{good: e.good, keepUntil: e.keepUntil, size: entryBytes}
			s.size -= e.size - entryBytes
		}
	}
	for key := range s.entries {
		if s.size <= target {
			break
		}
		s.drop(key)
	}
	s.sweepAt = min(max(2*s.size, minSweep), s.limit)
}
