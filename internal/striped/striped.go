// Package striped is a concurrent map for tens of thousands of long-lived
// entries that are read on every request.
//
// A sync.Map spends three small objects on each entry, and the collector visits
// every one in every cycle: with 10,000 callers, that cost a twelfth of a call.
// Plain maps spend none, and striping them leaves no lock that all requests share.
package striped

import (
	"hash/maphash"
	"maps"
	"sync"
)

const stripes = 64

var seed = maphash.MakeSeed()

// Map is ready to use as its zero value.
type Map[V any] struct {
	stripes [stripes]stripe[V]
}

type stripe[V any] struct {
	sync.RWMutex
	entries map[string]V
	_       [32]byte // A cache line each.
}

func (m *Map[V]) stripeOf(key string) *stripe[V] {
	return &m.stripes[maphash.String(seed, key)%stripes]
}

// Load returns the value of key.
func (m *Map[V]) Load(key string) (value V, ok bool) {
	s := m.stripeOf(key)
	s.RLock()
	defer s.RUnlock()
	value, ok = s.entries[key]
	return value, ok
}

// Add stores value unless key has one, and reports whether it did.
func (m *Map[V]) Add(key string, value V) bool {
	s := m.stripeOf(key)
	s.Lock()
	defer s.Unlock()
	if _, present := s.entries[key]; present {
		return false
	}
	if s.entries == nil {
		s.entries = map[string]V{}
	}
	s.entries[key] = value
	return true
}

// Take removes key, and returns the value that it had.
func (m *Map[V]) Take(key string) (value V, ok bool) {
	s := m.stripeOf(key)
	s.Lock()
	defer s.Unlock()
	value, ok = s.entries[key]
	delete(s.entries, key)
	return value, ok
}

// DeleteFunc removes the entries for which drop, which must not use m, returns true.
func (m *Map[V]) DeleteFunc(drop func(key string, value V) bool) {
	for i := range m.stripes {
		s := &m.stripes[i]
		s.Lock()
		maps.DeleteFunc(s.entries, drop)
		s.Unlock()
	}
}
