// Package ratelimit counts each caller's requests against limits, in the process and, if
// there is one, in Redis.
//
// A limit is a token bucket, kept as the time at which it is full again (the generic cell
// rate algorithm): Count requests may come at once, and then one for each Window/Count.
package ratelimit

import (
	"fmt"
	"hash/maphash"
	"time"
)

var seed = maphash.MakeSeed()

// Limit is a budget that each caller has on their own.
type Limit struct {
	count    int
	window   time.Duration
	interval time.Duration
	name     string
	id       uint64
}

// NewLimit returns a limit of count requests in a window; both are positive. Limits that are
// alike in all three arguments are the same budget.
func NewLimit(name string, count int, window time.Duration) *Limit {
	l := &Limit{count: count, window: window, interval: max(1, window/time.Duration(count))}
	l.name = fmt.Sprintf("%q %s", name, l)
	l.id = maphash.String(seed, l.name)
	return l
}

// String returns the count and the window.
func (l *Limit) String() string { return fmt.Sprintf("%d %s", l.count, l.window) }

// wait returns how long a bucket that is full again after refill has no room.
func (l *Limit) wait(refill time.Duration) time.Duration {
	return refill - l.interval*time.Duration(l.count-1)
}

// Refusal says which limit has no room, and for how long. The zero value is no refusal.
type Refusal struct {
	Limit *Limit
	Wait  time.Duration
}

// note keeps the longest wait, after which every limit has room.
func (r *Refusal) note(l *Limit, wait time.Duration) {
	if wait > r.Wait {
		*r = Refusal{l, wait}
	}
}

// Limiter is safe for concurrent use.
type Limiter struct {
	Local *Counters
	// Shared may be nil.
	Shared *Redis
}

// Take spends one request of each limit, or of none.
//
// The process counts even while Redis does. A caller who is over the limit here then costs
// Redis nothing, and an outage hands nobody a fresh budget.
func (l Limiter) Take(caller string, limits []*Limit) Refusal {
	no := l.Local.take(caller, limits)
	if no.Limit == nil && l.Shared != nil {
		if no = l.Shared.take(caller, limits); no.Limit != nil {
			l.Local.giveBack(caller, limits)
		}
	}
	return no
}
