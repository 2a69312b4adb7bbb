package verify

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
)

// DefaultLeeway is the default of [JWTConfig.Leeway].
const DefaultLeeway = 60 * time.Second

// Keys is a source of signing keys: a [*jwks.Client] or a fixed [*jwks.Set].
type Keys interface {
	// KeySet returns the current keys, after trying to get kid if it is not among
	// them. It is called for remembered tokens too, so it must be fast.
	KeySet(ctx context.Context, kid string) (*jwks.Set, error)
}

// JWTConfig says which tokens a [JWT] accepts and how it reads them.
type JWTConfig struct {
	// Issuer must equal the "iss" claim exactly. Required.
	Issuer string
	// Resource must be in the "aud" claim. A bare origin matches with or without
	// its final slash. Required.
	Resource string
	// Preset is one of [PresetNames]. It supplies defaults for the other fields.
	Preset string
	// Keys are the issuer's signing keys. Required.
	Keys Keys
	// Algorithms are the accepted ones among [jwks.Algorithms]. Default: whichever
	// fits the key.
	Algorithms []string
	// Audiences are accepted in "aud" besides Resource.
	Audiences []string
	// Clients are the only OAuth clients accepted. Default: any.
	Clients []string
	// Claims says where the issuer puts what an [Identity] needs.
	Claims ClaimPaths
	// TrustEmail treats every address as verified, whatever "email_verified" says.
	TrustEmail bool
	// Leeway allows for clock differences in "exp" and "nbf". Default: 60 seconds.
	Leeway *time.Duration
	// Now is the clock. Default: [time.Now].
	Now func() time.Time
}

// JWT verifies the access tokens of one issuer. It is safe for concurrent use,
// starts no goroutine and needs no closing.
//
// It remembers accepted tokens, in at most 64 MiB, so that a signature is
// checked once. That shows only as speed: lifetime and key are checked each time.
type JWT struct {
	policy
	memory     *memory
	lastSigner atomic.Pointer[signer]
}

// NewJWT checks cfg and returns a verifier. It does no I/O. The slices in cfg
// must not be changed afterwards.
func NewJWT(cfg JWTConfig) (*JWT, error) { return newJWT(cfg, &memory{limit: memoryLimit}) }

func newJWT(cfg JWTConfig, m *memory) (*JWT, error) {
	p, err := newPolicy(cfg)
	switch {
	case err != nil:
		return nil, err
	case p.preset.TokenInfo != "":
		return nil, fmt.Errorf("preset %s: its access tokens are opaque, and need an Introspector", cfg.Preset)
	case cfg.Keys == nil:
		return nil, errors.New("a source of keys is required")
	}
	for _, alg := range cfg.Algorithms {
		if known := jwks.Algorithms(); !slices.Contains(known, alg) {
			return nil, fmt.Errorf("algorithms: %q is not accepted; choose from %s", alg, strings.Join(known, ", "))
		}
	}
	p.cfg.Algorithms = orElse(p.cfg.Algorithms, jwks.Algorithms())
	return &JWT{policy: p, memory: m}, nil
}

// Verify returns the caller that token stands for. Every error is an [*Error]
// with the first rule that failed. ctx only bounds a wait for the issuer's keys.
func (v *JWT) Verify(ctx context.Context, token string) (*Identity, error) {
	if err := checkLength(token); err != nil {
		return nil, err
	}
	if known, ok := v.memory.tokens.Load(token); ok {
		return v.verifyKnown(ctx, token, known)
	}
	return v.verifyText(ctx, token, nil)
}

func (v *JWT) verifyKnown(ctx context.Context, token string, known remembered) (*Identity, error) {
	set, err := v.keySet(ctx, known.signer.kid)
	if err != nil {
		return nil, err
	}
	if known.signer.isIn(set) && checkLifetime(v.cfg.Now(), time.UnixMicro(known.notBefore), time.UnixMicro(known.expires)) == nil {
		return known.identity(token), nil
	}
	// The full check finds the reason, so that it is the same as for a new token.
	v.memory.forget(token)
	return v.verifyText(ctx, token, set)
}

func (v *JWT) verifyText(ctx context.Context, token string, set *jwks.Set) (*Identity, error) {
	t, err := parse(token)
	if err != nil {
		return nil, err
	}
	return v.verifyNew(ctx, t, set)
}

// verifyNew applies every rule. set is nil unless the keys were just asked for.
func (v *JWT) verifyNew(ctx context.Context, t *parsed, set *jwks.Set) (_ *Identity, err error) {
	if err := v.checkHeader(t); err != nil {
		return nil, err
	}
	if set == nil {
		if set, err = v.keySet(ctx, t.kid); err != nil {
			return nil, err
		}
	}
	key, err := checkSignature(t, set)
	if err != nil {
		return nil, advise(err, t)
	}
	if err := v.checkAddressee(t.claims); err != nil {
		return nil, err
	}
	now := v.cfg.Now()
	notBefore, expires, err := t.claims.lifetime(now, v.leeway, true)
	if err != nil {
		return nil, err
	}
	if err := checkBearer(t.claims, isOtherType(t) || !v.preset.marksAccessToken(t.claims)); err != nil {
		return nil, err
	}
	id, err := v.identify(t.claims)
	if err != nil {
		return nil, err
	}
	id.Expires = expires
	stored, known := remember(t.text, id, notBefore, v.signerOf(t, key, set))
	v.memory.put(stored, known, now)
	// From the entry, so that a token's first identity cannot differ from its later ones.
	return known.identity(stored), nil
}

func (v *JWT) keySet(ctx context.Context, kid string) (*jwks.Set, error) {
	set, err := v.cfg.Keys.KeySet(ctx, kid)
	if err != nil {
		return nil, &Error{Reason: ReasonJWKS, Hint: "check that the issuer is up and reachable from here, or set jwks_uri", Err: err}
	}
	return set, nil
}

// checkHeader runs before the keys are asked for, so that a token which could
// never pass causes no fetch.
func (v *JWT) checkHeader(t *parsed) error {
	if strings.HasPrefix(t.alg, "HS") {
		return refuse(ReasonAlg, "HMAC is never accepted; have the issuer sign with a key pair")
	}
	if t.method == nil || !slices.Contains(v.cfg.Algorithms, t.alg) {
		return refuse(ReasonAlg, "accepted algorithms: "+strings.Join(v.cfg.Algorithms, ", "))
	}
	if _, ok := t.header["crit"]; ok {
		return refuse(ReasonCrit, "") // RFC 7515 section 4.1.11
	}
	if t.kid == "" {
		return refuse(ReasonKID, `the token's header has no "kid"`)
	}
	return nil
}

// checkSignature returns the key that signed t.
func checkSignature(t *parsed, set *jwks.Set) (crypto.PublicKey, error) {
	keys, err := set.Lookup(t.kid, t.alg)
	if errors.Is(err, jwks.ErrAlgorithm) {
		return nil, refuse(ReasonAlg, "the key that the token names is for another algorithm")
	}
	if err != nil {
		return nil, refuse(ReasonKID, "the issuer's key set has no such key; the token may be from another issuer, or its key was removed")
	}
	for _, key := range keys {
		if t.method.Verify(t.signed, t.signature, key) == nil {
			return key, nil
		}
	}
	return nil, refuse(ReasonSignature, "")
}
