package mcpauth

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// issuerSet is the handler's verifier, with what it was made from.
type issuerSet struct {
	*verify.Issuers
	sources []issuerSource
}

// issuerSource is where one issuer's tokens are checked.
type issuerSource struct {
	url, preset  string
	keys         verify.Keys          // nil if all its tokens are opaque
	introspector *verify.Introspector // nil without introspection
}

func (h *Handler) provisionIssuers(s settings) {
	set := new(issuerSet)
	var signed []verify.JWTConfig
	var introspector *verify.Introspector
	for _, i := range h.Issuers {
		url := i.identifier(s)
		s := s.in("issuer " + url)
		if slices.ContainsFunc(set.sources, func(other issuerSource) bool { return other.url == url }) {
			s.check(errors.New("is given twice; keep one"))
		}
		cfg := i.tokenRules(s, url, h.resource.URL())
		preset := h.presetOf(s, cfg)
		source := issuerSource{url: url, preset: preset.Name}
		if i.Introspection != nil || preset.TokenInfo != "" {
			if introspector != nil {
				s.fail("introspection", "another issuer has it already (preset google implies it), and an opaque token may be shown to one only; have one of them sign JWTs")
			}
			introspector = h.introspector(s, cfg, i)
			source.introspector = introspector
		}
		if preset.TokenInfo == "" {
			source.keys = h.keySource(s, url, i)
			cfg.Keys = source.keys
			signed = append(signed, cfg)
		} else if i.JWKSURI.set || i.JWKSFile.set || i.JWKSTTL.set || i.JWKSMinRefresh.set || i.Algorithms != nil {
			s.fail("preset "+preset.Name, "its access tokens are not signed; remove algorithms and the jwks options")
		}
		set.sources = append(set.sources, source)
		for _, warning := range cfg.Warnings() {
			h.log.Warn(warning, zap.String("issuer", url))
		}
	}
	if slices.Contains(h.scopes, "offline_access") {
		h.log.Warn("scopes: offline_access asks for a refresh token, and many issuers leave it out of access tokens, which are then refused; move it to scopes_supported")
	}
	if *s.err == nil {
		verifier, err := verify.NewIssuers(signed, introspector)
		s.check(err)
		set.Issuers, h.oauth = verifier, set
	}
}

func (i Issuer) identifier(s settings) string {
	return s.required("issuer", i.URL, "the authorization server's URL, like https://auth.example.com")
}

func (i Issuer) tokenRules(s settings, url, resource string) verify.JWTConfig {
	return verify.JWTConfig{
		Issuer:     url,
		Resource:   resource,
		Preset:     s.text("preset", i.Preset),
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
}

// presetOf checks what a preset demands outside its issuer's block.
func (h *Handler) presetOf(s settings, cfg verify.JWTConfig) verify.Preset {
	preset, err := verify.FindPreset(cfg.Preset)
	s.check(err)
	if preset.OpenToAll && len(h.Allow) == 0 {
		s.fail("preset "+preset.Name, "anybody with an account can get a token; add an allow block, such as allow { emails *@example.com }")
	}
	if preset.NoScopes && len(h.scopes) > 0 && cfg.Claims.Scope == nil {
		s.fail("preset "+preset.Name, "its tokens carry no scopes, so scopes would refuse them all; use scopes_supported, and an allow block with groups")
	}
	return preset
}

// introspectorKey is a digest of everything that shapes an introspector, whose
// cache and known tokens thus survive a reload that leaves those alone.
type introspectorKey [sha256.Size]byte

func (h *Handler) introspector(s settings, rules verify.JWTConfig, i Issuer) *verify.Introspector {
	in, block := cmp.Or(i.Introspection, new(Introspection)), s.in("introspection")
	cfg := verify.IntrospectionConfig{
		URL:          s.privateURL("introspection", in.URL, i.AllowHTTP),
		ClientID:     block.text("client_id", in.ClientID),
		ClientSecret: block.text("client_secret", in.ClientSecret),
		CacheTTL:     block.durationOrZero("cache_ttl", in.CacheTTL),
		Timeout:      s.duration("timeout", i.Timeout),
		AllowHTTP:    i.AllowHTTP,
	}
	shape, err := json.Marshal(struct {
		verify.JWTConfig
		Now           bool // hides the function, which has no JSON
		Introspection verify.IntrospectionConfig
	}{JWTConfig: rules, Introspection: cfg})
	s.check(err)
	introspector, err := share(&h.held, introspectorKey(sha256.Sum256(shape)), func() (*verify.Introspector, error) {
		return verify.NewIntrospector(rules, cfg)
	}, nil)
	s.check(err)
	return introspector
}

// issuerState is a snapshot of one issuer, for metrics and reports.
type issuerState struct {
	url, preset string
	// keys is nil if the issuer's tokens are all opaque. For a jwks_file, fixedKeys
	// is true and only Keys and KeyIDs are set.
	keys      *jwks.State
	fixedKeys bool
	// introspection is nil without it.
	introspection *verify.IntrospectionStats
}

// issuerStates lists the issuers in the order of the config. Handlers with equal
// settings share their counts, which survive a reload.
func (h *Handler) issuerStates() (states []issuerState) {
	if h.oauth == nil {
		return nil
	}
	for _, source := range h.oauth.sources {
		state := issuerState{url: source.url, preset: source.preset}
		switch keys := source.keys.(type) {
		case *jwks.Client:
			state.keys = new(keys.State())
		case *jwks.Set:
			state.keys, state.fixedKeys = &jwks.State{Keys: keys.Len(), KeyIDs: keys.IDs()}, true
		}
		if source.introspector != nil {
			state.introspection = new(source.introspector.Stats())
		}
		states = append(states, state)
	}
	return states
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
