package verify

import (
	"sync"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/striped"
)

const (
	// memoryLimit holds over 25,000 tokens of 1.5 KiB, or 2,500 with the 200 groups that Entra may send.
	memoryLimit = 64 << 20
	// minSweep keeps a nearly empty memory from being swept at every new token.
	minSweep = 1 << 20
)

// memory holds accepted tokens in bounded space. Reads keep no record of use
// and start nothing. Expired tokens are swept out whenever the size has doubled,
// so it follows the number of live ones at a constant cost per token.
type memory struct {
	tokens striped.Map[remembered]

	mu      sync.Mutex // held by writers
	limit   int
	size    int
	sweepAt int
}

func (m *memory) put(token string, known remembered, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	size := footprint(token, known)
	if m.size+size > m.sweepAt {
		m.sweep(now)
	}
	if m.tokens.Add(token, known) {
		m.size += size
	}
}

func (m *memory) forget(token string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known, ok := m.tokens.Take(token); ok {
		m.size -= footprint(token, known)
	}
}

func (m *memory) drop(unwanted func(remembered) bool) {
	m.tokens.DeleteFunc(func(token string, known remembered) bool {
		if !unwanted(known) {
			return false
		}
		m.size -= footprint(token, known)
		return true
	})
}

// sweep drops expired tokens and then, near the limit, arbitrary ones: a token
// that is dropped too early costs one more signature check.
func (m *memory) sweep(now time.Time) {
	m.drop(func(known remembered) bool { return now.After(time.UnixMicro(known.expires)) })
	m.drop(func(remembered) bool { return m.size > m.limit-m.limit/16 })
	m.sweepAt = min(max(2*m.size, minSweep), m.limit)
}

// footprint estimates the heap that an entry holds on to.
func footprint(token string, known remembered) int {
	const slot = 128 // In a map that is half full.
	block := len(token) + len(known.texts)
	return slot + block + block/8
}

// footprint estimates the same of an identity, without its payload.
func (id *Identity) footprint() int {
	const structs, stringHeader, rounding = 272, 16, 8
	size := structs + len(id.Subject) + len(id.Client) + len(id.Email)
	for _, list := range [...][]string{id.Scopes, id.Groups} {
		size += cap(list) * stringHeader
		for _, item := range list {
			size += len(item) + rounding
		}
	}
	return size
}
