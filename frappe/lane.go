package frappe

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Callers that are known to be good and tokens never seen before have a lane
// each, so that junk can crowd out nothing but other unknown tokens.
const (
	knownSlots, knownQueue     = 32, 4096
	unknownSlots, unknownQueue = 8, 256
	// Look-ups of unknown tokens that end in a refusal are paced, per second.
	junkRate, junkBurst = 50, 100
	maxQueueTime        = 3 * time.Second
)

// lane limits the look-ups that the site works on at once. Waiters take turns.
type lane struct {
	slots   chan struct{}
	queue   int64
	waiting atomic.Int64
	junk    *rate.Limiter
}

func newLane(slots int, queue int64, junk rate.Limit) *lane {
	return &lane{slots: make(chan struct{}, slots), queue: queue, junk: rate.NewLimiter(junk, junkBurst)}
}

// enter takes a slot, unless the queue is full or too slow.
func (l *lane) enter() bool {
	defer l.waiting.Add(-1)
	if l.waiting.Add(1) > l.queue {
		return false
	}
	select {
	case l.slots <- struct{}{}:
		return true
	case <-time.After(maxQueueTime):
		return false
	}
}

// leave frees the slot. After junk it stays taken for as long as the pace
// demands, so a crowd of good new tokens is not slowed at all.
func (l *lane) leave(junk bool) {
	if junk {
		time.AfterFunc(l.junk.Reserve().Delay(), func() { <-l.slots })
	} else {
		<-l.slots
	}
}
