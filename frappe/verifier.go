package frappe

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// Mode says what a bearer token is. Neither mode falls back to the other.
type Mode string

const (
	// TrustedHeader takes a shared secret, whose holder names the user.
	TrustedHeader Mode = verify.ViaTrustedHeader
	// OAuth takes one of the site's own access tokens.
	OAuth Mode = verify.ViaOAuth
)

// MinSecretLength is the number of characters in the shortest shared secret.
const MinSecretLength = 32

// Good credentials are remembered, as digests, for the life of a Frappe token.
const (
	maxKnown = 100_000
	knownFor = time.Hour
)

// Config describes a [Verifier]. The other mode's fields are ignored.
type Config struct {
	Site SiteConfig
	// Mode defaults to [TrustedHeader].
	Mode Mode
	// SharedSecret is the bearer token of [TrustedHeader].
	SharedSecret string
	// Issuer is the site's public root, for [OAuth]. Default: Site.URL.
	Issuer string
	// ClientID is the name or id of the one OAuth Client that is accepted.
	ClientID string
	// Resource is the MCP URL to which client and token must be bound.
	Resource string
	// CacheTTL is how long an acceptance is reused. Default: not at all.
	CacheTTL time.Duration
	// OnStartup is told when the start-up checks pass (nil) or fail in a new way.
	OnStartup func(error)
}

// Stats are a [Verifier]'s counts since it was made.
type Stats struct {
	// Lookups were sent to the site for a credential; Failures of them got no usable answer.
	Lookups, Failures uint64
	// Shed look-ups were not sent, because too many were waiting.
	Shed    uint64
	Startup Startup
}

// Verifier asks a site who is calling. It is safe for concurrent use.
type Verifier struct {
	cfg  Config
	site *Site

	life    context.Context
	end     context.CancelFunc
	started sync.Once
	checked chan struct{} // closed after the first round
	verdict atomic.Pointer[verdict]

	inFlight                singleflight.Group
	known                   *otter.Cache[digest, acceptance]
	knownLane, unknownLane  *lane
	lookups, failures, shed atomic.Uint64
}

type digest = [sha256.Size]byte

type acceptance struct {
	who *verify.Identity
	at  time.Time
}

// NewVerifier checks cfg. It makes no request.
func NewVerifier(cfg Config) (*Verifier, error) {
	site, err := NewSite(cfg.Site)
	if err != nil {
		return nil, err
	}
	switch cfg.Mode = cmp.Or(cfg.Mode, TrustedHeader); cfg.Mode {
	case TrustedHeader:
		if utf8.RuneCountInString(cfg.SharedSecret) < MinSecretLength {
			return nil, fmt.Errorf("shared_secret: needs %d characters or more; make one with `openssl rand -hex 32`", MinSecretLength)
		}
		cfg.Issuer = site.url
	case OAuth:
		if cfg.Issuer, err = CanonicalIssuer(cmp.Or(cfg.Issuer, site.url)); err != nil {
			return nil, fmt.Errorf("issuer_url: %w", err)
		}
		if cfg.Resource, err = CanonicalURL(cfg.Resource); err != nil {
			return nil, fmt.Errorf("resource: %w", err)
		}
		if cfg.ClientID == "" {
			return nil, errors.New("client_id: missing; set it to the OAuth Client's name or id")
		}
	default:
		return nil, errors.New("mode: must be exactly trusted_header or oauth")
	}
	v := &Verifier{
		cfg: cfg, site: site, checked: make(chan struct{}),
		knownLane:   newLane(knownSlots, knownQueue, rate.Inf),
		unknownLane: newLane(unknownSlots, unknownQueue, junkRate),
		known: otter.Must(&otter.Options[digest, acceptance]{
			MaximumSize: maxKnown, ExpiryCalculator: otter.ExpiryWriting[digest, acceptance](knownFor),
		}),
	}
	v.life, v.end = context.WithCancel(context.Background())
	return v, nil
}

// Close ends all work in the background. A Verifier whose checks have passed
// stays usable, for the requests that are still open.
func (v *Verifier) Close() {
	v.end()
	v.known.StopAllGoroutines()
}

// Stats returns the present counts.
func (v *Verifier) Stats() Stats {
	stats := Stats{Lookups: v.lookups.Load(), Failures: v.failures.Load(), Shed: v.shed.Load(), Startup: StartupPending}
	if latest := v.verdict.Load(); latest != nil && latest.err == nil {
		stats.Startup = StartupPassed
	} else if latest != nil {
		stats.Startup = StartupFailing
	}
	return stats
}

// Verify returns the caller behind a bearer token. email holds the values of
// the X-MCP-User-Email header, which only [TrustedHeader] reads. Checking the
// identity's scopes is left to the caller. The error is an [*Error].
func (v *Verifier) Verify(ctx context.Context, token string, email []string) (*verify.Identity, error) {
	var (
		who *verify.Identity
		no  *Error
	)
	if v.cfg.Mode == OAuth {
		who, no = v.verifyToken(ctx, token)
	} else {
		who, no = v.verifyHeader(ctx, token, email)
	}
	if no != nil {
		return nil, no
	}
	return who, nil
}

func (v *Verifier) verifyHeader(ctx context.Context, secret string, email []string) (*verify.Identity, *Error) {
	if !sameSecret(secret, v.cfg.SharedSecret) {
		return nil, &Error{Reason: ReasonSecret}
	}
	address, ok := oneAddress(email)
	if !ok {
		return nil, &Error{Reason: ReasonUserMissing, Hint: "the client must send one X-MCP-User-Email with one bare address"}
	}
	if _, no := v.ready(ctx); no != nil {
		return nil, no
	}
	return v.ask(ctx, address, v.knownLane, func(ctx context.Context) (*verify.Identity, *Error) {
		user, no := v.site.findUser(ctx, "email", address)
		if no != nil {
			return nil, no
		}
		return v.identity(verify.ViaTrustedHeader, user), nil
	})
}

func (v *Verifier) verifyToken(ctx context.Context, token string) (*verify.Identity, *Error) {
	client, no := v.ready(ctx)
	if no != nil {
		return nil, no
	}
	if !tokenShape.MatchString(token) {
		return nil, &Error{Reason: ReasonMalformed, Hint: "a Frappe token is 20 to 63 letters and digits"}
	}
	return v.ask(ctx, token, v.unknownLane, func(ctx context.Context) (*verify.Identity, *Error) {
		return v.lookUpToken(ctx, token, client)
	})
}

type answer struct {
	who *verify.Identity
	no  *Error
}

// ask runs lookUp in a lane, once for all who present the same credential
// meanwhile. Each of them is free to leave.
func (v *Verifier) ask(ctx context.Context, credential string, way *lane, lookUp func(context.Context) (*verify.Identity, *Error)) (*verify.Identity, *Error) {
	key, now := sha256.Sum256([]byte(credential)), v.site.now()
	if last, ok := v.known.GetIfPresent(key); ok {
		if v.cfg.CacheTTL > 0 && now.Sub(last.at) < v.cfg.CacheTTL && !v.expired(last.who) {
			return last.who, nil
		}
		way = v.knownLane
	}
	shared := v.inFlight.DoChan(string(key[:]), func() (any, error) {
		if !way.enter() {
			v.shed.Add(1)
			return answer{no: &Error{Reason: ReasonBusy, Hint: "the site is slow, or someone sends many unknown tokens"}}, nil
		}
		v.lookups.Add(1)
		who, no := lookUp(context.WithoutCancel(ctx))
		way.leave(no != nil)
		switch {
		case no == nil:
			v.known.Set(key, acceptance{who, now})
		case no.Reason.Status() == http.StatusServiceUnavailable:
			v.failures.Add(1)
		default:
			v.known.Invalidate(key)
		}
		return answer{who, no}, nil
	})
	select {
	case result := <-shared:
		got := result.Val.(answer)
		return got.who, got.no
	case <-ctx.Done():
		return nil, unavailable(ctx.Err())
	}
}

func (v *Verifier) identity(via string, user User) *verify.Identity {
	return &verify.Identity{Via: via, ID: user.Name, Subject: user.Name, Issuer: v.cfg.Issuer, Email: user.Email, EmailVerified: true}
}

func (v *Verifier) expired(who *verify.Identity) bool {
	return !who.Expires.IsZero() && !v.site.now().Before(who.Expires)
}
