package sse

import (
	"io"
	"sync"
)

// Ender passes a stream on until it is told to end it, which it does between
// two events. End may be called from another goroutine than Write.
type Ender struct {
	Out io.Writer
	// OnEnd is called once, when Out has been promised its last byte. What is
	// written after that is dropped.
	OnEnd func()

	mu            sync.Mutex
	split         Splitter
	ending, ended bool
}

func (e *Ender) Write(p []byte) (int, error) {
	// Out may block on a slow client, so it is called without the lock.
	if _, err := e.Out.Write(p[:e.admit(p)]); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (e *Ender) admit(p []byte) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	rest := p
	for len(rest) > 0 && !e.ended {
		_, _, rest = e.split.Next(rest)
		e.endIfDue()
	}
	return len(p) - len(rest)
}

// End ends the stream now, or after the event that is under way.
func (e *Ender) End() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ending = true
	e.endIfDue()
}

// Ended reports whether the stream has been ended.
func (e *Ender) Ended() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.ended
}

// Resumable reports whether the stream has given its client an event id.
func (e *Ender) Resumable() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.split.Resumable()
}

func (e *Ender) endIfDue() {
	if e.ending && !e.ended && e.split.BetweenEvents() {
		e.ended = true
		e.OnEnd()
	}
}
