// Package lateflush lets an answer's header leave in one write with a body that
// is already at hand.
//
// A proxy flushes the header of an event stream by itself. Where the result
// arrived with the header, that system call is a tenth of the cost of the call.
package lateflush

import (
	"net/http"
	"runtime"
	"sync"
)

// Pending is a flush that has not happened yet. The zero value has none.
type Pending struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

// Start flushes w as soon as the goroutines that are ready to run have had their
// turn. It waits for no input and no clock.
func (p *Pending) Start(w http.ResponseWriter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.w = w
	go func() {
		runtime.Gosched()
		p.Finish()
	}()
}

// Finish flushes now, unless that has happened. It or Cancel must come before any
// other use of the writer, and before the handler returns.
func (p *Pending) Finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.w != nil {
		_ = http.NewResponseController(p.w).Flush() // The next write meets the same error.
		p.w = nil
	}
}

// Cancel reports whether the flush has not happened, and so falls to its caller.
func (p *Pending) Cancel() (owed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	owed, p.w = p.w != nil, nil
	return owed
}
