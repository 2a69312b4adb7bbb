package ratelimit

import (
	"hash/maphash"
	"math"
	"sync"
	"time"
)

const (
	// maxBuckets is how many pairs of a caller and a limit are remembered.
	maxBuckets = 1 << 18
	shards     = 256
	// candidates is how many buckets are compared to find one to forget.
	candidates = 32
)

// Counters are the buckets of one process, in bounded memory.
type Counters struct {
	start  time.Time
	shards [shards]shard
}

// NewCounters returns counters in which every bucket is full.
func NewCounters() *Counters { return &Counters{start: time.Now()} }

// A shard has all the buckets of its callers, so that one lock covers a request's limits.
type shard struct {
	sync.Mutex
	buckets map[bucketKey]bucket
	_       [48]byte // A cache line of its own.
}

// bucketKey holds hashes under a secret seed, so its size does not depend on the caller.
type bucketKey struct{ caller, limit uint64 }

type bucket struct {
	fullAt time.Duration // Since start.
	window time.Duration
}

func (c *Counters) lock(caller string) (*shard, uint64) {
	id := maphash.String(seed, caller)
	s := &c.shards[id%shards]
	s.Lock()
	return s, id
}

func (c *Counters) take(caller string, limits []*Limit) (no Refusal) {
	s, id := c.lock(caller)
	defer s.Unlock()
	now := time.Since(c.start)
	for _, l := range limits {
		no.note(l, l.wait(s.buckets[bucketKey{id, l.id}].fullAt-now))
	}
	if no.Limit != nil {
		return no
	}
	for _, l := range limits {
		key := bucketKey{id, l.id}
		b, known := s.buckets[key]
		if !known {
			s.makeRoom(now)
		}
		s.buckets[key] = bucket{max(b.fullAt, now) + l.interval, l.window}
	}
	return no
}

func (c *Counters) giveBack(caller string, limits []*Limit) {
	s, id := c.lock(caller)
	defer s.Unlock()
	for _, l := range limits {
		key := bucketKey{id, l.id}
		if b, known := s.buckets[key]; known {
			s.buckets[key] = bucket{b.fullAt - l.interval, b.window}
		}
	}
}

// makeRoom forgets the least used of some buckets if the shard is full. To have an exhausted
// bucket forgotten, one must first exhaust most of the others, in every shard.
func (s *shard) makeRoom(now time.Duration) {
	if s.buckets == nil {
		s.buckets = map[bucketKey]bucket{}
	}
	if len(s.buckets) < maxBuckets/shards {
		return
	}
	var victim bucketKey
	least, seen := math.Inf(1), 0
	for key, b := range s.buckets { // Starts at random.
		if used := float64(b.fullAt-now) / float64(b.window); used < least {
			victim, least = key, used
		}
		if seen++; seen == candidates || least <= 0 {
			break
		}
	}
	delete(s.buckets, victim)
}
