// Package check walks up to an MCP server as a client does, and says at which
// step a client would give up and what would mend it.
//
// It registers no client and calls no tool, and it ends the sessions it opens.
package check

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// Defaults of [Config].
const (
	DefaultTimeout = 10 * time.Second
	DefaultOrigin  = "https://claude.ai"
)

// Config says what to check.
type Config struct {
	// URL is the MCP endpoint, as a user would give it to a client.
	URL string
	// Token is sent to URL and nowhere else. Without one the walk ends at sign-in.
	Token string
	// UserEmail goes with the token, for Frappe's trusted_header mode.
	UserEmail string
	// Origin is a web page that must be able to call the server. Without one
	// [DefaultOrigin] is tried, and its refusal is only a warning.
	Origin string
	// Roots are the trusted certificate authorities. Default: the system's.
	Roots *x509.CertPool
	// Timeout limits each request. Default: [DefaultTimeout].
	Timeout time.Duration
	// OnStep is told of each step as it ends.
	OnStep func(Step)
}

// walk is one check, and what it has learnt so far.
type walk struct {
	cfg       Config
	target    *url.URL
	address   string // target without its query, which may hold a secret
	guard     *guard
	transport *http.Transport
	secrets   secrets
	report    Report

	challenge   challenge
	metadata    *wellknown.Metadata
	metadataURL string
	keys        map[string]*jwks.Set // by issuer
}

// Run checks a server. What is wrong with the server is in the report; the
// error is for a Config that cannot be used.
func Run(ctx context.Context, cfg Config) (Report, error) {
	w, err := newWalk(cfg)
	if err != nil {
		return Report{}, err
	}
	return w.run(ctx)
}

func newWalk(cfg Config) (*walk, error) {
	if err := fetch.CheckURL(cfg.URL, false); err != nil {
		return nil, fmt.Errorf("the URL to check: %w", err)
	}
	req, err := http.NewRequest(http.MethodPost, cfg.URL, nil)
	if err != nil {
		return nil, errors.New("the URL to check: not a valid URL")
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, DefaultTimeout)
	w := &walk{cfg: cfg, target: req.URL, guard: &guard{zoneOf: zoneOf}, keys: map[string]*jwks.Set{}}
	w.transport = w.guard.transport(cfg.Roots)

	w.secrets.add(cfg.Token)
	queryTokens := credential.TakeQuery(req)
	for _, token := range queryTokens {
		w.secrets.add(token)
	}
	w.secrets.addQuery(w.target.Query())
	w.address = withoutQuery(w.target)
	w.report = Report{URL: w.secrets.show(w.address, maxDetail), Steps: []Step{}}
	if queryTokens != nil {
		w.add(warn("url", "the token in the URL was taken off and not sent").
			fix("URLs end up in logs and in the shell's history. Have clients send Authorization: Bearer, and give this check the token in MCP_TOKEN."))
	}
	return w, nil
}

func (w *walk) run(ctx context.Context) (Report, error) {
	defer w.transport.CloseIdleConnections()
	w.steps(ctx)
	if ctx.Err() != nil {
		return Report{}, errors.New("the check was interrupted")
	}
	w.report.OK = w.report.Failures == 0
	return w.report, nil
}

func (w *walk) steps(ctx context.Context) {
	if !w.checkChallenge(ctx) {
		return
	}
	w.checkGuard(ctx)
	if w.checkMetadata(ctx); w.metadata != nil {
		w.checkResource()
		w.checkIssuers(ctx)
	}
	w.checkCORS(ctx)
	w.checkSignedIn(ctx)
}

// documents fetches public documents. Its requests never carry the token.
func (w *walk) documents() fetch.Client {
	return fetch.Client{Timeout: w.cfg.Timeout, Transport: w.transport}
}

func (w *walk) origin() string { return w.target.Scheme + "://" + w.target.Host }

func withoutQuery(u *url.URL) string { return u.Scheme + "://" + u.Host + u.EscapedPath() }
