package jwks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
)

// Defaults of [Config].
const (
	DefaultTTL        = 10 * time.Minute
	DefaultMinRefresh = time.Minute
	DefaultTimeout    = fetch.DefaultTimeout
)

// coldRetry is the pause between fetches while there has never been a key set.
// Nobody can sign in until there is one, so a minute would be too long.
const coldRetry = time.Second

// Config says where an issuer's keys are and how long to keep them.
type Config struct {
	// Issuer is the issuer's URL. It is required unless URI is set.
	Issuer string
	// URI is the key set's URL. Default: "jwks_uri" from the issuer's metadata,
	// else Issuer + "/jwks".
	URI string
	// AllowHTTP admits plain http off loopback.
	AllowHTTP bool
	// TTL is the time from a good fetch to the next. Default: 10 minutes.
	TTL time.Duration
	// MinRefresh is the pause after a failed fetch, and between fetches caused by
	// an unknown kid. Default: 1 minute.
	MinRefresh time.Duration
	// Timeout limits the search for metadata, the request for the keys, and how
	// long a caller waits for both together. Default: 5 seconds.
	Timeout time.Duration
	// Transport makes the requests. Default: a shared connection pool.
	Transport http.RoundTripper
	// OnFetch is told of every attempt, one at a time, before the callers that
	// wait for it go on. It may call [Client.State] and must not block.
	OnFetch func(Fetch)
}

// Fetch describes one attempt to get the key set.
type Fetch struct {
	// URI is the URL that was asked for keys, without its query.
	URI string
	// Duration is the time that the attempt took.
	Duration time.Duration
	// Err is why it failed, or nil.
	Err error
	// MetadataErr is why the issuer's metadata named no key set, when it was
	// asked. The attempt may have succeeded all the same.
	MetadataErr error
	// Keys counts the usable keys that were fetched.
	Keys int
	// Skipped lists the fetched entries that cannot be used.
	Skipped []Skipped
}

// State is a snapshot of a [Client].
type State struct {
	// URI is the key set's URL, without its query; empty while it has yet to be looked for.
	URI string
	// Keys counts the keys in use, and KeyIDs names them.
	Keys   int
	KeyIDs []string
	// FetchedAt is the time of the last good fetch; zero if there was none.
	FetchedAt time.Time
	// LastError is why the latest attempt failed; nil if it did not.
	LastError error
	// Fetches counts all attempts, and Failures the failed ones among them.
	Fetches, Failures uint64
}

// Client keeps an issuer's current keys. It is safe for concurrent use.
//
// The first use fetches them. From then on a timer refreshes them, so no caller
// waits for a known key, and the first caller after a quiet week does not meet
// last week's keys. While fetches fail the keys stay in use, without an age
// limit: an issuer's outage signs nobody out.
type Client struct {
	cfg    Config
	source source
	set    atomic.Pointer[Set]
	closed atomic.Bool

	mu        sync.Mutex
	state     State
	flight    chan struct{} // closed when the running fetch ends; nil without one
	holdUntil time.Time     // no caller starts a fetch before this
	refreshAt time.Time
	timer     *time.Timer
}

// New checks cfg and returns a Client. It does no I/O. Call [Client.Close] when
// the Client is no longer needed.
func New(cfg Config) (*Client, error) {
	if cfg.TTL < 0 || cfg.MinRefresh < 0 || cfg.Timeout < 0 {
		return nil, errors.New("jwks_ttl, jwks_min_refresh and timeout must not be negative")
	}
	cfg.TTL = cmp.Or(cfg.TTL, DefaultTTL)
	cfg.MinRefresh = cmp.Or(cfg.MinRefresh, DefaultMinRefresh)
	cfg.Timeout = cmp.Or(cfg.Timeout, DefaultTimeout)
	if err := checkSource(cfg); err != nil {
		return nil, err
	}
	return &Client{cfg: cfg, source: source{cfg: cfg}, state: State{URI: withoutQuery(cfg.URI)}}, nil
}

// KeySet returns the current keys. If kid is among them, it neither waits nor
// takes a lock. Otherwise it waits for a fetch that all callers share, when
// [Config.MinRefresh] allows one; the Set may still lack kid after that.
//
// It fails only if no key set was ever fetched, or ctx ends while it waits.
func (c *Client) KeySet(ctx context.Context, kid string) (*Set, error) {
	if set := c.set.Load(); set.has(kid) {
		if c.closed.Load() {
			c.refreshIfDue()
		}
		return set, nil
	}

	limit := time.NewTimer(c.cfg.Timeout)
	defer limit.Stop()
	// A fetch that was already running may have been answered before the key was
	// published, so joining one leaves the caller a second try.
	for range 2 {
		flight, started := c.join(kid)
		if flight == nil {
			break
		}
		select {
		case <-flight:
		case <-limit.C:
			return c.current()
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for the issuer's keys: %w", ctx.Err())
		}
		if started {
			break
		}
	}
	return c.current()
}

func (c *Client) current() (*Set, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if set := c.set.Load(); set != nil {
		return set, nil
	}
	if c.state.LastError != nil {
		return nil, c.state.LastError
	}
	return nil, fmt.Errorf("the issuer sent no keys within %s: %w", c.cfg.Timeout, context.DeadlineExceeded)
}

// join returns the fetch to wait for, or nil if none is needed or allowed.
func (c *Client) join(kid string) (flight <-chan struct{}, started bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	set := c.set.Load()
	if set.has(kid) {
		return nil, false
	}
	if c.flight == nil && !time.Now().Before(c.holdUntil) {
		c.start(set != nil)
		started = true
	}
	return c.flight, started
}

func (c *Client) refreshIfDue() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flight == nil && !time.Now().Before(c.refreshAt) {
		c.start(false)
	}
}

// start begins a fetch, with c.mu held. The fetch belongs to no caller, so one
// that leaves does not cancel it for the others.
func (c *Client) start(forUnknownKID bool) {
	flight := make(chan struct{})
	c.flight = flight
	go func() {
		set, report := c.source.fetch(context.Background())
		c.record(set, report)
		if c.cfg.OnFetch != nil {
			c.cfg.OnFetch(report)
		}
		c.schedule(report.Err != nil, forUnknownKID)
		close(flight)
	}()
}

func (c *Client) record(set *Set, report Fetch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.URI, c.state.LastError = report.URI, report.Err
	c.state.Fetches++
	if report.Err != nil {
		c.state.Failures++
		return
	}
	c.state.FetchedAt = time.Now()
	c.set.Store(set)
}

// schedule ends the running fetch and decides when the next may and must start.
func (c *Client) schedule(failed, forUnknownKID bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flight = nil
	now := time.Now()
	if c.set.Load() == nil {
		c.holdUntil = now.Add(min(coldRetry, c.cfg.MinRefresh))
		return
	}
	if failed || forUnknownKID {
		c.holdUntil = now.Add(c.cfg.MinRefresh)
	}
	c.refreshAt = c.state.FetchedAt.Add(c.cfg.TTL)
	if failed && c.refreshAt.Before(c.holdUntil) {
		c.refreshAt = c.holdUntil
	}
	c.stopTimer()
	if !c.closed.Load() {
		c.timer = time.AfterFunc(c.refreshAt.Sub(now), c.refreshIfDue)
	}
}

func (c *Client) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

// State returns a snapshot for health pages and metrics.
func (c *Client) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.state
	if set := c.set.Load(); set != nil {
		state.Keys, state.KeyIDs = set.Len(), set.IDs()
	}
	return state
}

// Close stops the timer; a running fetch ends within its time limit. The Client
// still serves requests that outlive it, fetching only when they call for it.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed.Store(true)
	c.stopTimer()
}
