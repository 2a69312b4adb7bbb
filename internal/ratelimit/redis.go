package ratelimit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// callTimeout is the longest that a request waits for Redis. Only the requests that are
	// under way when Redis fails wait at all.
	callTimeout = 250 * time.Millisecond
	probeEvery  = time.Second
	keyPrefix   = "mcp-auth:"
)

// Redis keeps buckets that several processes share. While it fails, it refuses nothing.
type Redis struct {
	client  *redis.Client
	limiter *redis_rate.Limiter
	report  func(address string, err error)
	down    atomic.Bool
	open    context.Context
	close   context.CancelFunc
}

// NewRedis does not connect yet. report is called with the cause when Redis fails, and with nil
// when it is back. No error holds the URL's password.
func NewRedis(url string, report func(address string, err error)) (*Redis, error) {
	options, err := redis.ParseURL(url)
	// An unescaped # or ? in a password would make a host name of its start.
	_, tail, _ := strings.Cut(strings.ReplaceAll(url, "#", "?"), "?")
	if err != nil || strings.Contains(tail, "@") {
		return nil, errors.New("not a Redis URL; write redis://[user:password@]host[:port][/db], rediss://... or unix:///path, " +
			"with special characters in the password percent-encoded")
	}
	options.ContextTimeoutEnabled = true
	options.MaxRetries = -1 // A retry could count a request twice.
	options.DialerRetries = 1
	options.MinIdleConns = 0 // They would be dialed now.
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	capReplies(options)

	r := &Redis{client: redis.NewClient(options), report: report}
	r.limiter = redis_rate.NewLimiter(r.client)
	r.open, r.close = context.WithCancel(context.Background())
	return r, nil
}

// Close ends the connections. Requests that still come are counted in the process alone.
func (r *Redis) Close() {
	r.down.Store(true)
	r.close()
	_ = r.client.Close()
}

func (r *Redis) take(caller string, limits []*Limit) Refusal {
	if r.down.Load() {
		return Refusal{}
	}
	// Not the request's context: a client that leaves says nothing about Redis.
	ctx, cancel := context.WithTimeout(r.open, callTimeout)
	defer cancel()
	no, err := r.takeAll(ctx, caller, limits)
	if err != nil && r.down.CompareAndSwap(false, true) {
		go r.awaitReturn(err)
	}
	return no
}

// takeAll looks at the later limits before it spends the first, since the library changes one
// bucket at a time.
func (r *Redis) takeAll(ctx context.Context, caller string, limits []*Limit) (no Refusal, err error) {
	for _, l := range limits[1:] {
		state, err := r.spend(ctx, caller, l, 0)
		if err != nil {
			return no, err
		}
		no.note(l, l.wait(state.ResetAfter))
	}
	if no.Limit != nil {
		return no, nil
	}
	for i, l := range limits {
		state, err := r.spend(ctx, caller, l, 1)
		if err != nil {
			return no, err
		}
		if state.Allowed == 0 {
			for _, spent := range limits[:i] { // Another request was quicker since we looked.
				_, err = r.spend(ctx, caller, spent, -1)
			}
			return Refusal{l, max(state.RetryAfter, 1)}, err
		}
	}
	return no, nil
}

func (r *Redis) spend(ctx context.Context, caller string, l *Limit, n int) (_ *redis_rate.Result, err error) {
	// The limiter trusts the shape of the reply.
	defer func() {
		if recover() != nil {
			err = errors.New("the reply is not one that Redis gives")
		}
	}()
	// A digest keeps who calls out of Redis, and keys short.
	digest := sha256.Sum256([]byte(l.name + " " + caller))
	return r.limiter.AllowN(ctx, keyPrefix+hex.EncodeToString(digest[:16]), redis_rate.Limit{Rate: l.count, Burst: l.count, Period: l.window}, n)
}

// probe is spent in place of a PING, which a Redis that is read-only or full still answers.
var probe = NewLimit("probe", 1000, time.Second)

func (r *Redis) awaitReturn(cause error) {
	options := r.client.Options()
	if options.Password != "" { // A server may quote a command that it does not know.
		cause = errors.New(strings.ReplaceAll(cause.Error(), options.Password, "REDACTED"))
	}
	r.report(options.Addr, cause)
	for {
		select {
		case <-r.open.Done():
			return
		case <-time.After(probeEvery):
		}
		// The first try may take the client's own timeouts to connect. The second shows
		// whether requests would be answered in time.
		_, err := r.spend(r.open, "", probe, 1)
		if err == nil {
			ctx, cancel := context.WithTimeout(r.open, callTimeout)
			_, err = r.spend(ctx, "", probe, 1)
			cancel()
		}
		if err == nil {
			r.down.Store(false)
			r.report(options.Addr, nil)
			return
		}
	}
}
