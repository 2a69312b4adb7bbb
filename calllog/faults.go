package calllog

import (
	"sync"
	"sync/atomic"
	"time"
)

const reportInterval = time.Second

type faultKind uint8

const (
	writeFault faultKind = iota
	stallFault
	overflowFault
	faultKinds
)

type fault struct {
	err  error
	lost int
}

// faults counts lost lines and reports them off the path of calls and of writes: the error log may
// well go to the same full disk or stalled pipe as the lines.
type faults struct {
	onError func(err error, lost int)
	total   atomic.Uint64

	mu       sync.Mutex
	reported sync.Cond
	pending  [faultKinds]fault
	timer    *time.Timer // Set while a report is due or under way.
	last     time.Time
	flushing int
}

func (f *faults) add(kind faultKind, err error, lost int) {
	f.total.Add(uint64(lost))
	if f.onError == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending[kind] = fault{err, f.pending[kind].lost + lost}
	if f.timer == nil {
		f.schedule()
	}
}

func (f *faults) schedule() {
	var wait time.Duration
	if f.flushing == 0 {
		wait = time.Until(f.last.Add(reportInterval))
	}
	f.timer = time.AfterFunc(wait, f.report)
}

func (f *faults) report() {
	f.mu.Lock()
	due := f.pending
	clear(f.pending[:])
	f.last = time.Now()
	f.mu.Unlock()

	for _, d := range due {
		if d.err != nil {
			f.onError(d.err, d.lost)
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.timer = nil
	for _, p := range f.pending {
		if p.err != nil {
			f.schedule()
			return
		}
	}
	f.reported.Broadcast()
}

// flush brings forward the report that is due, and waits for it.
func (f *faults) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.flushing++
	if f.timer != nil && f.timer.Stop() {
		f.schedule()
	}
	waitUntil(&f.reported, closeWait, func() bool { return f.timer == nil })
	f.flushing--
}
