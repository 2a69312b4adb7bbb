package verify

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Issuers verifies the access tokens of any number of issuers. It is safe for
// concurrent use and needs no closing.
//
// A JWT is checked by the issuer that its "iss" names, and by no other. If that
// issuer is the [Introspector]'s, a JWT that passes is then shown to it, so that
// revocation takes effect. An opaque token goes to the Introspector.
//
// Remembered tokens and the Introspector's cache take at most 64 MiB together.
type Issuers struct {
	signed       map[string]*JWT
	urls         []string
	introspector *Introspector
	memory       *memory
	// opaqueHint is for a token that is no JWT, when there is no introspector.
	opaqueHint string
}

// NewIssuers returns a verifier for the issuers in signed, and for the issuer of
// introspector, which may be nil. That one has JWTs accepted only if it is in
// signed as well. NewIssuers does no I/O.
func NewIssuers(signed []JWTConfig, introspector *Introspector) (*Issuers, error) {
	v := &Issuers{signed: map[string]*JWT{}, introspector: introspector, memory: &memory{limit: memoryLimit}}
	for _, cfg := range signed {
		jwt, err := newJWT(cfg, v.memory)
		if err == nil && v.signed[cfg.Issuer] != nil {
			err = errors.New("is given twice; keep one")
		}
		if err != nil {
			return nil, fmt.Errorf("issuer %s: %w", cfg.Issuer, err)
		}
		v.signed[cfg.Issuer], v.urls = jwt, append(v.urls, cfg.Issuer)
		v.opaqueHint = joinHints(v.opaqueHint, jwt.preset.opaqueHint)
	}
	if introspector != nil {
		v.memory.limit -= opaqueCacheBytes + signedCacheBytes
		if url := introspector.cfg.Issuer; v.signed[url] == nil {
			v.urls = append(v.urls, url)
		}
	}
	if len(v.urls) == 0 {
		return nil, errors.New("an issuer is required")
	}
	return v, nil
}

// Verify returns the caller that token stands for. Every error is an [*Error].
// ctx only bounds this caller's wait for an issuer.
func (v *Issuers) Verify(ctx context.Context, token string) (id *Identity, err error) {
	if err := checkLength(token); err != nil {
		return nil, err
	}
	switch known, ok := v.memory.tokens.Load(token); {
	case ok:
		id, err = known.signer.by.verifyKnown(ctx, token, known)
	case v.introspector != nil && !isSigned(token):
		return v.introspector.Verify(ctx, token)
	default:
		id, err = v.verifyNew(ctx, token)
	}
	if err == nil && v.introspector != nil && id.Issuer == v.introspector.cfg.Issuer {
		if err := v.introspector.confirm(ctx, token); err != nil {
			return nil, err
		}
	}
	return id, err
}

func (v *Issuers) verifyNew(ctx context.Context, token string) (*Identity, error) {
	t, err := parse(token)
	if no, ok := errors.AsType[*Error](err); ok {
		if v.introspector == nil {
			no.Hint = joinHints(no.Hint, v.opaqueHint)
		}
		return nil, no
	}
	iss := t.claims.text("iss")
	if len(v.urls) == 1 { // Its checks come in their usual order, "iss" among them.
		iss = v.urls[0]
	}
	switch jwt := v.signed[iss]; {
	case jwt != nil:
		return jwt.verifyNew(ctx, t, nil)
	case slices.Contains(v.urls, t.claims.text("iss")):
		return nil, refuse(ReasonTyp, "this issuer's access tokens are opaque, so the client sent an ID token")
	}
	return nil, advise(wrongIssuer(t.claims.text("iss"), v.urls...), t)
}

// Checks lists what [Issuers.Verify] checks of token, in order, each by the
// Reason that its failure has. The checks before a refusal's Reason passed.
func (v *Issuers) Checks(token string) []Reason {
	if v.introspector != nil && !isSigned(token) {
		return append([]Reason{ReasonMalformed, ReasonIntrospection, ReasonInactive}, claimChecks...)
	}
	checks := JWTChecks()
	if len(v.urls) > 1 {
		checks = slices.DeleteFunc(checks, func(r Reason) bool { return r == ReasonIss })
		checks = slices.Insert(checks, 1, ReasonIss)
	}
	if t, err := parse(token); err == nil && v.introspector != nil && t.claims.text("iss") == v.introspector.cfg.Issuer {
		checks = append(checks, ReasonIntrospection, ReasonInactive)
	}
	return checks
}

// joseHeader returns the header of a JWS or JWE, however broken the rest is, and
// nil for any other token.
func joseHeader(token string) claims {
	segment, _, dotted := strings.Cut(token, ".")
	segment = strings.TrimLeft(segment, `"'<`)       // pasted with its quotes
	if !dotted || !strings.HasPrefix(segment, "e") { // "{" encodes to "e…"
		return nil
	}
	var header claims
	raw, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(segment, "="))
	if err != nil || json.Unmarshal(raw, &header) != nil {
		return nil
	}
	return header
}

// isSigned tells a JWT, which says whose it is, from a token that only its
// issuer can read. Dots do not: Google's and Authelia's opaque tokens have some.
func isSigned(token string) bool {
	header := joseHeader(token)
	return header != nil && header["enc"] == nil
}
