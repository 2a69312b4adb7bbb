package verify

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/lookup"
)

// DefaultCacheTTL is the default of [IntrospectionConfig.CacheTTL].
const DefaultCacheTTL = 10 * time.Second

const (
	opaqueCacheBytes = 20 << 20
	signedCacheBytes = 4 << 20
)

// IntrospectionConfig says how to ask an issuer about its tokens.
type IntrospectionConfig struct {
	// URL is the endpoint. Default: the preset's [Preset.TokenInfo], else
	// "introspection_endpoint" from the issuer's metadata.
	URL string
	// ClientID and ClientSecret are sent as HTTP Basic. Required, except for
	// tokeninfo, which takes none.
	ClientID, ClientSecret string
	// CacheTTL is how long an answer is reused, and so how long a revoked token
	// may still pass. With 0 every call asks. Default: 10 seconds.
	CacheTTL *time.Duration
	// Timeout limits the wait for a turn to ask, and then the answer. Default: 5 seconds.
	Timeout time.Duration
	// AllowHTTP admits plain http off loopback.
	AllowHTTP bool
	// Transport makes the requests. Default: a shared connection pool.
	Transport http.RoundTripper
}

// String leaves the credentials out, which keeps them out of messages.
func (IntrospectionConfig) String() string { return "introspection" }

// IntrospectionStats are an [Introspector]'s counts since it was made.
type IntrospectionStats struct {
	// Lookups counts attempts to ask the issuer, and Failures those without a verdict.
	Lookups, Failures uint64
	// Shed counts the tokens that were not asked about, to spare the issuer.
	Shed uint64
}

// Introspector verifies opaque tokens by asking their issuer (RFC 7662). It is
// safe for concurrent use and needs no closing.
//
// Calls with the same token share a look-up, and answers are cached under the
// token's digest. Once look-ups of unknown tokens have failed 500 times, only 50
// more a second may; tokens that were good in the last hour are exempt.
type Introspector struct {
	policy
	endpoint *endpoint
	// JWTs have passed their own checks, so junk must not use up their share.
	opaque, signed *lookup.Table[verdict]
}

// verdict is an identity or a refusal. For a JWT that is still active it is neither.
type verdict struct {
	identity *Identity
	refusal  error
}

// NewIntrospector returns a verifier that judges the issuer's answers as a [JWT]
// made from issuer judges claims; Keys and Algorithms are not used. It does no I/O.
func NewIntrospector(issuer JWTConfig, cfg IntrospectionConfig) (*Introspector, error) {
	issuer.Keys = nil
	p, err := newPolicy(issuer)
	if err != nil {
		return nil, err
	}
	ttl := DefaultCacheTTL
	if cfg.CacheTTL != nil {
		ttl = *cfg.CacheTTL
	}
	if ttl < 0 || cfg.Timeout < 0 {
		return nil, errors.New("introspection: cache_ttl and timeout must not be negative")
	}
	v := &Introspector{policy: p}
	if v.endpoint, err = newEndpoint(issuer.Issuer, p.preset.TokenInfo, cfg); err != nil {
		return nil, err
	}
	table := lookup.Config[verdict]{Ask: v.askOpaque, TTL: ttl, Timeout: cfg.Timeout, MaxBytes: opaqueCacheBytes, Now: p.cfg.Now}
	v.opaque = lookup.New(table)
	table.Ask, table.MaxBytes = v.askSigned, signedCacheBytes
	v.signed = lookup.New(table)
	return v, nil
}

// Verify returns the caller that an opaque token stands for. Every error is an
// [*Error]. A JWT is refused unsent, since it may be another issuer's: [Issuers]
// takes both kinds.
func (v *Introspector) Verify(ctx context.Context, token string) (*Identity, error) {
	if err := v.checkSendable(token); err != nil {
		return nil, err
	}
	return consult(ctx, v.opaque, token)
}

func (v *Introspector) checkSendable(token string) error {
	if err := checkLength(token); err != nil {
		return err
	}
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return refuse(ReasonMalformed, "the token holds a space or a character outside ASCII")
	}
	switch header := joseHeader(token); {
	case header != nil && header["enc"] == nil:
		return refuse(ReasonMalformed, "the token is a JWT, not an opaque token")
	case header["iss"] != nil && header.text("iss") != v.cfg.Issuer: // RFC 7519 section 5.3; Auth0 does so
		return refuse(ReasonMalformed, "the token is encrypted, and its header names an issuer that has no introspection; "+
			"have that issuer send a signed JWT (at Auth0, turn on the Resource Parameter Compatibility Profile)")
	}
	return nil
}

// confirm asks whether a JWT that passed every check has been revoked.
func (v *Introspector) confirm(ctx context.Context, token string) error {
	_, err := consult(ctx, v.signed, token)
	return err
}

func consult(ctx context.Context, table *lookup.Table[verdict], token string) (*Identity, error) {
	answer, err := table.Get(ctx, token)
	switch {
	case err == nil:
		return answer.identity, answer.refusal
	case errors.Is(err, lookup.ErrBusy):
		return nil, &Error{Reason: ReasonIntrospection, Err: err, Hint: "many unknown tokens are arriving, or the issuer is slow or failing"}
	case errors.Is(err, errCredentials):
		return nil, &Error{Reason: ReasonIntrospection, Err: err, Hint: "check introspection's client_id and client_secret, and that the client may use client_secret_basic"}
	}
	return nil, &Error{Reason: ReasonIntrospection, Err: err, Hint: "check that the issuer is up and reachable from here, and introspection's URL"}
}

func inactive() lookup.Answer[verdict] {
	return lookup.Answer[verdict]{Value: verdict{refusal: refuse(ReasonInactive,
		`the token is expired, revoked or unknown, or introspection's client may not ask about it (Keycloak and Zitadel want that client in "aud")`)}}
}

func (v *Introspector) askSigned(ctx context.Context, token string) (lookup.Answer[verdict], error) {
	switch c, err := v.endpoint.ask(ctx, token); {
	case errors.Is(err, errInactive):
		return inactive(), nil
	case err == nil, errors.Is(err, errTokenType): // An issuer that keeps no record of JWTs revokes none.
		answer := lookup.Answer[verdict]{Good: true}
		if exp, ok := c["exp"].(float64); ok { // RFC 7662 section 4
			answer.Expires = numericDate(exp)
		}
		return answer, nil
	default:
		return lookup.Answer[verdict]{}, err
	}
}

func (v *Introspector) askOpaque(ctx context.Context, token string) (lookup.Answer[verdict], error) {
	c, err := v.endpoint.ask(ctx, token)
	if errors.Is(err, errInactive) || errors.Is(err, errTokenType) {
		return inactive(), nil
	} else if err != nil {
		return lookup.Answer[verdict]{}, err
	}
	// Some issuers repeat the token, as "jti" for one, and the claims are kept.
	maps.DeleteFunc(c, func(_ string, value any) bool { return value == token })
	id, refusal := v.judge(token, c)
	if refusal != nil {
		return lookup.Answer[verdict]{Value: verdict{refusal: refusal}, Size: 2 * maxShown}, nil
	}
	raw, err := json.Marshal(c)
	id.payload = base64.RawURLEncoding.EncodeToString(raw)
	answer := lookup.Answer[verdict]{Value: verdict{identity: id}, Good: true, Size: id.footprint() + len(id.payload)}
	if !id.Expires.IsZero() {
		answer.Expires = id.Expires.Add(-v.leeway)
	}
	return answer, err
}

// judge applies the rules for a JWT's claims. RFC 7662 section 2.2 lets an answer
// leave out "iss" and "exp", for which the endpoint and "active" vouch; nothing
// vouches for "aud".
func (v *Introspector) judge(token string, c claims) (*Identity, error) {
	if c["iss"] == nil {
		c["iss"] = v.cfg.Issuer
	}
	if err := v.checkAddressee(c); err != nil {
		return nil, err
	}
	_, expires, err := c.lifetime(v.cfg.Now(), v.leeway, c["exp"] != nil)
	if err != nil {
		return nil, err
	}
	if err := checkBearer(c, isOtherOpaqueType(token, c)); err != nil {
		return nil, err
	}
	if v.preset.TokenInfo != "" && c["sub"] == nil { // All its users would be one caller, the client.
		return nil, refuse(ReasonSub, "add openid and email to scopes_supported")
	}
	id, err := v.identify(c)
	if err != nil {
		return nil, err
	}
	if name := c.text("username"); id.Subject == "" && name != "" && name != id.Client {
		return nil, refuse(ReasonSub, `the answer has "username" but no "sub", so all of the client's users would be one caller; have the issuer send "sub"`)
	}
	id.Expires, id.Leeway = expires, v.leeway
	return id, nil
}

// isOtherOpaqueType finds refresh tokens, which are "active" too. Most issuers
// give them a type or no "aud"; Authelia and authentik do neither.
func isOtherOpaqueType(token string, c claims) bool {
	for _, name := range [...]string{"token_type", "token_use", "token_usage"} {
		switch strings.ToLower(c.text(name)) {
		case "bearer", "access", "access_token", "dpop": // DPoP has a refusal of its own.
		default:
			if c[name] != nil {
				return true
			}
		}
	}
	fromAuthentik := strings.HasPrefix(c.text("acr"), "goauthentik.io/") // Its access tokens are JWTs.
	return namesOtherType(c.text("typ")) || strings.HasPrefix(token, "authelia_rt_") || fromAuthentik && !strings.Contains(token, ".")
}

// Stats returns the counts so far.
func (v *Introspector) Stats() IntrospectionStats {
	a, b := v.opaque.Stats(), v.signed.Stats()
	return IntrospectionStats{Lookups: a.Lookups + b.Lookups, Failures: a.Failures + b.Failures, Shed: a.Shed + b.Shed}
}
