// Package logcap keeps a flood of events from flooding a log.
package logcap

import (
	"sync"
	"time"
)

// Each kind of event gets Burst entries in a Window, so a flood of one kind
// never hides another.
const (
	Burst  = 30
	Window = 10 * time.Second
)

// Cap counts events by kind. Kinds must come from a closed set.
type Cap struct {
	summary func(kind string, skipped int)

	mu     sync.Mutex
	counts map[string]int
}

// New returns a Cap that calls summary at the end of a window, once for each
// kind that had more events than entries.
func New(summary func(kind string, skipped int)) *Cap {
	return &Cap{summary: summary}
}

// Allow counts an event and reports whether it gets an entry of its own.
func (c *Cap) Allow(kind string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
		time.AfterFunc(Window, c.Flush)
	}
	c.counts[kind]++
	return c.counts[kind] <= Burst
}

// Flush ends the current window.
func (c *Cap) Flush() {
	c.mu.Lock()
	counts := c.counts
	c.counts = nil
	c.mu.Unlock()
	for kind, n := range counts {
		if n > Burst {
			c.summary(kind, n-Burst)
		}
	}
}
