package mcpauth

import (
	"bytes"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

func (h *Handler) provisionIssuers(s settings) {
	if len(h.Issuers) > 1 {
		s.fail("issuer", "is given twice; keep one")
	}
	h.oauth = h.jwtVerifier(s, h.Issuers[0])
}

func (i Issuer) identifier(s settings) string {
	return s.required("issuer", i.URL, "the authorization server's URL, like https://auth.example.com")
}

func (h *Handler) jwtVerifier(s settings, i Issuer) *verify.JWT {
	url := i.identifier(s)
	s = s.in("issuer " + url)
	cfg := verify.JWTConfig{
		Issuer:     url,
		Resource:   h.resource.URL(),
		Keys:       h.keySource(s, url, i),
		Algorithms: s.list("algorithms", i.Algorithms),
		Audiences:  s.list("audience", i.Audience),
		Clients:    s.list("clients", i.Clients),
		Claims: verify.ClaimPaths{
			Email:  s.list("claim email", i.Claims.Email),
			Groups: s.list("claim groups", i.Claims.Groups),
			Scope:  s.list("claim scope", i.Claims.Scope),
			Client: s.list("claim client", i.Claims.Client),
		},
		TrustEmail: i.TrustEmail,
		Leeway:     s.durationOrZero("leeway", i.Leeway),
	}
	verifier, err := verify.NewJWT(cfg)
	s.check(err)
	return verifier
}

// keysKey is everything that shapes a key cache.
type keysKey struct {
	issuer, uri              string
	allowHTTP                bool
	ttl, minRefresh, timeout time.Duration
}

func (h *Handler) keySource(s settings, issuer string, i Issuer) verify.Keys {
	key := keysKey{
		issuer: issuer, uri: s.privateURL("jwks_uri", i.JWKSURI, i.AllowHTTP), allowHTTP: i.AllowHTTP,
		ttl:        s.duration("jwks_ttl", i.JWKSTTL),
		minRefresh: s.duration("jwks_min_refresh", i.JWKSMinRefresh),
		timeout:    s.duration("timeout", i.Timeout),
	}
	if path := s.text("jwks_file", i.JWKSFile); path != "" {
		if key.uri != "" {
			s.fail("jwks_file", "stands beside jwks_uri; keep one")
		}
		return h.keyFile(s.in("jwks_file"), path)
	}
	client, err := share(&h.held, key, func() (*jwks.Client, error) {
		return jwks.New(jwks.Config{
			Issuer: key.issuer, URI: key.uri, AllowHTTP: key.allowHTTP,
			TTL: key.ttl, MinRefresh: key.minRefresh, Timeout: key.timeout,
			OnFetch: func(f jwks.Fetch) { logFetch(issuer, f) },
		})
	}, (*jwks.Client).Close)
	s.check(err)
	return client
}

// privateURL returns an optional URL that Caddy asks and clients never see.
func (s settings) privateURL(option string, v Value, allowHTTP bool) string {
	url := s.text(option, v)
	if url == "" {
		return ""
	}
	if err := fetch.CheckURL(url, allowHTTP); errors.Is(err, fetch.ErrPlainHTTP) {
		s.fail(option, "%w, or add allow_http for a network that you trust", err)
	} else {
		s.in(option).check(err)
	}
	return url
}

func (h *Handler) keyFile(s settings, path string) *jwks.Set {
	content, err := readSettingFile(path)
	s.check(err)
	set, err := jwks.Parse(bytes.TrimPrefix(content, []byte(byteOrderMark)))
	if s.check(err); err != nil {
		return nil
	}
	if set.Len() == 0 {
		s.fail(path, "has no usable key; it needs a public signing key with a kid (skipped: %v)", set.Skipped())
	} else if skipped := set.Skipped(); skipped != nil {
		h.log.Warn("keys skipped", zap.String("file", path), zap.Stringers("keys", skipped))
	}
	return set
}

func logFetch(issuer string, f jwks.Fetch) {
	log := sharedLog().With(zap.String("issuer", issuer), zap.String("jwks_uri", f.URI), zap.Duration("duration", f.Duration))
	switch {
	case f.Err != nil:
		log.Error("fetching the key set failed; cached keys stay in use", zap.Error(f.Err), zap.NamedError("metadata_error", f.MetadataErr))
	case f.Keys == 0:
		log.Warn("the key set has no usable key, so every token is refused", zap.Stringers("skipped", f.Skipped))
	default:
		log.Debug("fetched the key set", zap.Int("keys", f.Keys), zap.Stringers("skipped", f.Skipped))
	}
}
