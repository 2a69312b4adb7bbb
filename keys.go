package mcpauth

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/assertion"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/keyring"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/session"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

const (
	// storageTimeout outlasts the 10 s after which a dead instance's file lock is stale.
	storageTimeout = 15 * time.Second
	storagePause   = time.Second
)

// ownKeys is what the handler signs with.
type ownKeys struct {
	sessions   *session.Binder
	assertions *assertion.Signer
}

// keyHolder has a handler's keys. Without a secret they come from storage at
// first use: validating writes nothing, and a stateless server never needs them.
type keyHolder struct {
	loaded  atomic.Pointer[ownKeys]
	storage keyring.Storage

	mu      sync.Mutex
	err     error
	retryAt time.Time
}

func (h *Handler) provisionKeys(ctx caddy.Context, s settings) {
	for _, issuer := range h.resource.AuthorizationServers() {
		if strings.HasSuffix(issuer, assertion.IssuerPath) {
			s.fail("issuer", "%s issues assertions, which are for upstreams and never sign anyone in; name the authorization server", issuer)
		}
	}
	if h.PreviousSecret.set && !h.Secret.set {
		s.fail("previous_secret", "stands without secret; set both")
	}
	var secrets []keyring.Secret
	for _, v := range []Value{h.Secret, h.PreviousSecret} {
		if text := s.text("secret", v); utf8.RuneCountInString(text) >= keyring.MinLength {
			secrets = append(secrets, keyring.Secret(text))
		} else if v.set {
			s.fail("secret", "is shorter than %d characters; make one with: openssl rand -hex 32", keyring.MinLength)
		}
	}
	if secrets != nil {
		h.useSecrets(secrets...)
	}
	h.own.storage = ctx.Storage()
}

func (h *Handler) useSecrets(secrets ...keyring.Secret) {
	h.own.loaded.Store(&ownKeys{
		sessions:   session.NewBinder(h.resource.URL(), secrets),
		assertions: assertion.NewSigner(h.resource.Origin(), h.resource.URL(), secrets),
	})
}

func (h *Handler) keys() (*ownKeys, *refusal) {
	if keys := h.own.loaded.Load(); keys != nil {
		return keys, nil
	}
	if err := h.loadKeys(); err != nil {
		no := unavailable(reasonStorage, "the server cannot read its session key")
		no.cause, no.hint = err, "make Caddy's storage readable and writable, or set the secret option"
		return nil, no
	}
	return h.own.loaded.Load(), nil
}

func (h *Handler) loadKeys() error {
	own := &h.own
	own.mu.Lock()
	defer own.mu.Unlock()
	if own.loaded.Load() != nil || time.Now().Before(own.retryAt) {
		return own.err
	}
	ctx, cancel := context.WithTimeout(context.Background(), storageTimeout)
	defer cancel()
	secret, created, err := keyring.FromStorage(ctx, own.storage)
	if own.err, own.retryAt = err, time.Now().Add(storagePause); err != nil {
		return err
	}
	if created {
		h.log.Info("made a new key for sessions and assertions; instances must share this storage, or set the secret option",
			zap.String("storage", fmt.Sprint(own.storage)), zap.String("key", keyring.StorageKey))
	}
	h.useSecrets(secret)
	return nil
}

// assert gives the upstream a signed statement of who is calling. It travels in
// Authorization, the one header that Caddy keeps out of its logs.
func (x *exchange) assert() *refusal {
	if !x.h.Assertion {
		return nil
	}
	keys, no := x.h.keys()
	if no == nil {
		x.r.Header["Authorization"] = []string{keys.assertions.Authorization(x.who, time.Now())}
	}
	return no
}

// assertionKeys returns the page with the assertion keys of a host, or nil.
func (a *app) assertionKeys(host wellknown.Host) http.Handler {
	var asserting []*Handler
	for _, h := range a.handlers {
		if h.Assertion && slices.Contains(host, h.resource) {
			asserting = append(asserting, h)
		}
	}
	if asserting == nil {
		return nil
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var signers []*assertion.Signer
		for _, h := range asserting {
			keys, no := h.keys()
			if no != nil {
				_ = (&exchange{h: h, r: r}).refuse(w, no)
				return
			}
			signers = append(signers, keys.assertions)
		}
		wellknown.Document(assertion.KeySet(signers)).ServeHTTP(w, r)
	})
}
