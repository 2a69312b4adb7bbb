package verify

import (
	"crypto"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
)

const (
	// memoryLimit holds 25,000 tokens of 1.5 KiB, or 2,500 with the 200 groups that Entra may send.
	memoryLimit = 64 << 20
	// minSweep keeps a nearly empty memory from being swept at every new token.
	minSweep = 1 << 20
)

// remembered is what it takes to accept a token again without its signature.
type remembered struct {
	by        *JWT // several may share a memory
	identity  *Identity
	notBefore time.Time
	kid, alg  string
	key       crypto.PublicKey
	set       atomic.Pointer[jwks.Set] // the latest set known to hold key
	size      int
}

// keyIsIn compares the key itself, since an issuer may reuse a kid.
func (r *remembered) keyIsIn(set *jwks.Set) bool {
	if r.set.Load() == set {
		return true
	}
	keys, err := set.Lookup(r.kid, r.alg)
	key, ok := r.key.(interface{ Equal(crypto.PublicKey) bool })
	if err != nil || !ok || !slices.ContainsFunc(keys, key.Equal) {
		return false
	}
	r.set.Store(set)
	return true
}

// memory holds accepted tokens in bounded space. Reads take no lock, write
// nothing and start nothing, which caches that track use cannot offer. Expired
// tokens are swept out whenever the size has doubled, so it follows the number
// of live ones at a constant cost per token.
type memory struct {
	tokens sync.Map // token → *remembered

	mu      sync.Mutex // held by writers
	limit   int
	size    int
	sweepAt int
}

func (m *memory) get(token string) *remembered {
	value, _ := m.tokens.Load(token)
	known, _ := value.(*remembered)
	return known
}

func (m *memory) put(token string, known *remembered, now time.Time) {
	known.size = footprint(token, known)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.size+known.size > m.sweepAt {
		m.sweep(now)
	}
	if _, present := m.tokens.LoadOrStore(token, known); !present {
		m.size += known.size
	}
}

func (m *memory) forget(token string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.drop(token)
}

func (m *memory) drop(token any) {
	if value, ok := m.tokens.LoadAndDelete(token); ok {
		m.size -= value.(*remembered).size
	}
}

// sweep drops expired tokens and then, near the limit, arbitrary ones: a token
// that is dropped too early costs one more signature check.
func (m *memory) sweep(now time.Time) {
	for token, value := range m.tokens.Range {
		if now.After(value.(*remembered).identity.Expires) {
			m.drop(token)
		}
	}
	for token := range m.tokens.Range {
		if m.size <= m.limit-m.limit/16 {
			break
		}
		m.drop(token)
	}
	m.sweepAt = min(max(2*m.size, minSweep), m.limit)
}

// footprint estimates the heap that an entry holds on to.
func footprint(token string, known *remembered) int {
	const structs = 384
	return structs + len(token) + len(token)/8 + len(known.kid) + known.identity.footprint()
}

// footprint leaves out the payload, which a JWT's identity shares with its token.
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
