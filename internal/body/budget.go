package body

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// callerShare is the memory for one caller's large bodies. All callers
	// together get two shares, so one caller cannot shut out the others.
	callerShare = 64 << 20
	// budgetWait is how long a body waits for memory.
	budgetWait = 5 * time.Second
)

type budget struct {
	share int64
	all   *semaphore.Weighted

	mu      sync.Mutex
	callers map[string]*account
}

type account struct {
	memory *semaphore.Weighted
	users  int
}

func newBudget(bodyLimit int64) *budget {
	// A buffer is a power of two, so it may be nearly twice its body.
	share := max(callerShare, 2*bodyLimit)
	return &budget{share: share, all: semaphore.NewWeighted(2 * share), callers: map[string]*account{}}
}

func (b *budget) reserve(ctx context.Context, caller string, size int64) (giveBack func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, budgetWait)
	defer cancel()
	own := b.join(caller)
	if own.memory.Acquire(ctx, size) == nil {
		if b.all.Acquire(ctx, size) == nil {
			return func() {
				b.all.Release(size)
				own.memory.Release(size)
				b.leave(caller, own)
			}, nil
		}
		own.memory.Release(size)
	}
	b.leave(caller, own)
	return nil, ErrBusy
}

func (b *budget) join(caller string) *account {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.callers[caller]
	if own == nil {
		own = &account{memory: semaphore.NewWeighted(b.share)}
		b.callers[caller] = own
	}
	own.users++
	return own
}

func (b *budget) leave(caller string, own *account) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if own.users--; own.users == 0 {
		delete(b.callers, caller)
	}
}
