// Package lookup asks another server about credentials, on behalf of callers
// who cannot be trusted to send good ones.
//
// Requests with the same credential share a look-up that belongs to none of
// them. Answers are cached under the credential's digest. Credentials that were
// good lately have a lane of their own, which a flood of junk cannot fill.
package lookup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/time/rate"
)

// The limits of a [Table].
const (
	// laneSlots is how many look-ups run at once in each of the two lanes.
	laneSlots = 32
	// laneQueue is how many more may wait in each lane.
	laneQueue = 4096
	// junkRate is how many look-ups a second may end without a good answer, after
	// a first junkBurst, before unknown credentials get [ErrBusy].
	junkRate = 50
	// junkBurst is how many may do so at once.
	junkBurst = 500
	// knownFor is how long a good answer keeps its credential in the known lane.
	knownFor = time.Hour

	// DefaultMaxBytes is the default of [Config.MaxBytes].
	DefaultMaxBytes = 16 << 20

	defaultTimeout = 5 * time.Second
	// A refusal is kept briefly: a new token may not have reached every replica.
	refusalTTL = time.Second
)

// ErrBusy means that the server was not asked, to spare it.
var ErrBusy = errors.New("too many look-ups are waiting or were refused lately")

// Answer is what the server said about a credential, for or against.
type Answer[V any] struct {
	// Value is shared by all callers, and must not hold the credential.
	Value V
	// Good says that the credential was accepted.
	Good bool
	// Expires, unless zero, is the last instant at which the answer may be reused.
	Expires time.Time
	// Size is about how many bytes Value holds on to.
	Size int
}

// Config describes a [Table].
type Config[V any] struct {
	// Ask makes one look-up. An error means that there is no verdict: it is never
	// cached, and a known credential stays known. Required.
	Ask func(ctx context.Context, credential string) (Answer[V], error)
	// TTL is how long a good answer is reused, from when it was asked for. With 0,
	// every caller gets an answer that was asked for after its call began.
	TTL time.Duration
	// Timeout limits the wait for a slot, and then Ask. Default: 5 seconds.
	Timeout time.Duration
	// MaxBytes bounds the cache. Default: 16 MiB.
	MaxBytes int
	// Now is the cache's clock. Default: [time.Now].
	Now func() time.Time
}

// Stats are a [Table]'s counts since it was made.
type Stats struct {
	// Lookups counts the calls of Ask, and Failures those that returned an error.
	Lookups, Failures uint64
	// Shed counts the calls of Get that returned [ErrBusy].
	Shed uint64
}

// Table is safe for concurrent use and needs no closing.
type Table[V any] struct {
	cfg            Config[V]
	known, unknown lane
	junk           *rate.Limiter

	lookups, failures, shed atomic.Uint64

	mu      sync.RWMutex
	answers store[V]
	flights map[digest]*flight[V]
}

type digest [sha256.Size]byte

type lane struct {
	slots   chan struct{}
	flights int // running or waiting; under Table.mu
}

type flight[V any] struct {
	lane    *lane
	askedAt time.Time // zero while it waits for a slot; under Table.mu
	done    chan struct{}
	value   V
	err     error
}

// New returns a Table. It does no I/O.
func New[V any](cfg Config[V]) *Table[V] {
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	return &Table[V]{
		cfg:     cfg,
		known:   lane{slots: make(chan struct{}, laneSlots)},
		unknown: lane{slots: make(chan struct{}, laneSlots)},
		junk:    rate.NewLimiter(junkRate, junkBurst),
		answers: store[V]{entries: map[digest]*entry[V]{}, limit: cmp.Or(cfg.MaxBytes, DefaultMaxBytes)},
		flights: map[digest]*flight[V]{},
	}
}

// Get returns the value of the answer about credential, good or not. The error
// is Ask's, [ErrBusy] or ctx's; ctx bounds this caller's wait and nothing else.
func (t *Table[V]) Get(ctx context.Context, credential string) (value V, err error) {
	// Hashed in place: a conversion would copy every request's credential to the heap.
	key := digest(sha256.Sum256(unsafe.Slice(unsafe.StringData(credential), len(credential)))) //nolint:gosec // Sum256 only reads
	now := t.cfg.Now()
	t.mu.RLock()
	cached := t.answers.entries[key]
	t.mu.RUnlock()
	if cached.fresh(now) {
		return cached.value, nil
	}
	if value, err = t.await(ctx, key, credential, now); errors.Is(err, ErrBusy) {
		t.shed.Add(1)
	}
	return value, err
}

func (t *Table[V]) await(ctx context.Context, key digest, credential string, now time.Time) (none V, _ error) {
	// A look-up that began too long before this call could miss a revocation. The
	// one after it cannot, and all who waited share it.
	for second := false; ; second = true {
		t.mu.Lock()
		if cached := t.answers.entries[key]; cached.fresh(now) {
			t.mu.Unlock()
			return cached.value, nil
		}
		f := t.flights[key]
		if f == nil {
			f = t.start(key, credential, now)
		}
		recent := f != nil && (second || f.askedAt.IsZero() || t.cfg.TTL > 0 && now.Sub(f.askedAt) < t.cfg.TTL)
		t.mu.Unlock()
		if f == nil {
			return none, ErrBusy
		}
		select {
		case <-f.done:
		case <-ctx.Done():
			return none, fmt.Errorf("waiting for a look-up: %w", ctx.Err())
		}
		if recent || f.err != nil {
			return f.value, f.err
		}
	}
}

// start begins a look-up, with t.mu held. It returns nil if there is no room.
func (t *Table[V]) start(key digest, credential string, now time.Time) *flight[V] {
	f := &flight[V]{lane: &t.unknown}
	if t.answers.entries[key].known(now) {
		f.lane = &t.known
	}
	if f.lane.flights >= laneSlots+laneQueue || t.overBudget(f.lane) {
		return nil
	}
	f.done = make(chan struct{})
	f.lane.flights++
	t.flights[key] = f
	go t.run(f, key, strings.Clone(credential))
	return f
}

func (t *Table[V]) overBudget(l *lane) bool { return l == &t.unknown && t.junk.Tokens() < 1 }

func (t *Table[V]) run(f *flight[V], key digest, credential string) {
	answer, err := t.ask(f, credential)
	t.mu.Lock()
	if err == nil {
		f.value = answer.Value
		t.answers.put(key, newEntry(answer, f.askedAt, t.cfg.TTL), t.cfg.Now())
	}
	f.err = err
	f.lane.flights--
	delete(t.flights, key)
	t.mu.Unlock()
	close(f.done)
}

func (t *Table[V]) ask(f *flight[V], credential string) (none Answer[V], _ error) {
	select {
	case f.lane.slots <- struct{}{}:
		defer func() { <-f.lane.slots }()
	case <-time.After(t.cfg.Timeout):
		return none, ErrBusy
	}
	if t.overBudget(f.lane) { // It may have been spent during the wait.
		return none, ErrBusy
	}
	t.mu.Lock()
	f.askedAt = t.cfg.Now()
	t.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), t.cfg.Timeout)
	defer cancel()
	t.lookups.Add(1)
	answer, err := t.cfg.Ask(ctx, credential)
	if err != nil {
		t.failures.Add(1)
	}
	// Charged afterwards, so that good credentials, however many, never pay.
	if f.lane == &t.unknown && (err != nil || !answer.Good) {
		t.junk.Reserve()
	}
	return answer, err
}

// Stats returns the counts so far.
func (t *Table[V]) Stats() Stats {
	return Stats{Lookups: t.lookups.Load(), Failures: t.failures.Load(), Shed: t.shed.Load()}
}
