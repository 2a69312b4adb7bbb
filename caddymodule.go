package mcpauth

import (
	"errors"
	"fmt"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/body"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/cors"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/metrics"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

func init() {
	caddy.RegisterModule(new(Handler))
}

const (
	defaultOrigin  = "https://claude.ai"
	defaultMaxBody = 4 << 20
	largestMaxBody = 1 << 30
)

// Handler puts sign-in in front of an MCP server. It guards every request that
// reaches it, whatever the path or method; only resource metadata, health, the
// assertion's key set and CORS preflights are public.
//
// Every value may be one whole `{env.NAME}` or `{file./absolute/path}`, which
// is read when the config loads.
//
// It sets these placeholders, which are empty where there is no value:
//
// Placeholder | Description
// ------------|-------------
// `{http.auth.user.via}` | `oauth`, `trusted_header` or a static token's name
// `{http.auth.user.id}` | The subject, Frappe user or token name
// `{http.auth.user.email}` | The caller's address
// `{http.auth.user.issuer}` | The token's issuer
// `{http.auth.user.client}` | The OAuth client
// `{http.auth.user.scope}` | Scopes, separated by spaces
// `{http.auth.user.groups}` | Groups, separated by commas
// `{http.auth.user.instances}` | A static token's instances, separated by commas
// `{http.auth.user.write}` | Whether a static token may write
// `{http.auth.user.query}` | Whether a static token came in the query
// `{http.mcp.method}` | The JSON-RPC method
// `{http.mcp.name}` | The tool, prompt, resource or task that it names
type Handler struct {
	// The public MCP URL. Tokens must name it in `aud`. Required.
	Resource Value `json:"resource,omitzero"`

	// The name in the call log, health, metadata and metrics. Default: the
	// resource's host.
	Service Value `json:"service,omitzero"`

	// The authorization servers whose tokens are accepted.
	Issuers []Issuer `json:"issuers,omitempty"`

	// A Frappe site whose users are accepted, in place of issuers.
	Frappe *Frappe `json:"frappe,omitempty"`

	// Static tokens.
	Tokens []Token `json:"tokens,omitempty"`

	// Accept static tokens as `?token=` or `?access_token=` too.
	AllowQueryToken bool `json:"allow_query_token,omitempty"`

	// The scopes that every OAuth token needs.
	Scopes List `json:"scopes,omitzero"`

	// The scopes that clients are told to ask for. Default: `scopes`.
	ScopesSupported List `json:"scopes_supported,omitzero"`

	// The web origins that may call, besides the resource's own; `*` is any.
	// Default: https://claude.ai.
	AllowedOrigins List `json:"allowed_origins,omitzero"`

	// The size of the largest request body. Default: 4MiB.
	MaxBody Value `json:"max_body,omitzero"`

	// The health answer. Default: on, at /health.
	Health Health `json:"health,omitzero"`

	// The log of tool calls. Default: on, to stdout.
	CallLog CallLog `json:"call_log,omitzero"`

	// What session ids and assertions are signed with: 32 characters or more,
	// the same on every instance. Default: a key that is made at first use and
	// kept in Caddy's storage.
	Secret Value `json:"secret,omitzero"`

	// A secret that is still accepted, while `secret` is being changed.
	PreviousSecret Value `json:"previous_secret,omitzero"`

	// Send the upstream a signed JWT that states who is calling.
	Assertion bool `json:"assertion,omitempty"`

	// Who may call what, and how often.
	Rules

	app      *app
	log      *operatorLog
	held     holdings
	resource *wellknown.Resource
	origins  *cors.Policy
	health   healthCheck
	static   *verify.Static
	oauth    *issuerSet
	frappe   *frappeSignIn
	rules    *ruleSet
	scopes   []string
	bodies   *body.Reader
	calls    *calllog.Writer
	own      keyHolder
	metrics  *metrics.Service
}

// CaddyModule returns the Caddy module information.
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  "http.handlers.mcp_auth",
		New: func() caddy.Module { return new(Handler) },
	}
}

// Provision resolves and checks the config. It needs no network and writes
// nothing, since `caddy validate` runs it too.
func (h *Handler) Provision(ctx caddy.Context) (err error) {
	if h.app, err = appOf(ctx); err != nil {
		return err
	}
	h.log = newOperatorLog(ctx.Logger())
	s := newSettings()
	for _, step := range []func(caddy.Context, settings){
		h.provisionResource, h.provisionSignIn, h.provisionRequests, h.provisionRules,
		h.provisionKeys, h.provisionHealth, h.provisionCallLog, h.provisionMetrics, h.checkRoutes,
	} {
		if step(ctx, s); *s.err != nil {
			return *s.err
		}
	}
	h.app.add(h)
	return nil
}

func (h *Handler) provisionResource(_ caddy.Context, s settings) {
	h.scopes = s.scopes("scopes", h.Scopes)
	cfg := wellknown.ResourceConfig{
		URL:             s.required("resource", h.Resource, "the public MCP URL, like https://mcp.example.com/mcp"),
		Name:            s.text("service", h.Service),
		ScopesSupported: s.scopes("scopes_supported", h.ScopesSupported),
	}
	if cfg.ScopesSupported == nil {
		cfg.ScopesSupported = h.scopes
	}
	for _, issuer := range h.Issuers {
		cfg.AuthorizationServers = append(cfg.AuthorizationServers, issuer.identifier(s))
	}
	if h.Frappe != nil {
		h.Frappe.advertise(s, &cfg)
	}
	resource, err := wellknown.NewResource(cfg)
	if s.check(err); err == nil {
		h.resource = resource
		h.log = newOperatorLog(h.log.With(zap.String("service", resource.Name())))
	}
}

func (s settings) scopes(option string, l List) []string {
	scopes := s.list(option, l)
	s.in(option).check(wellknown.CheckScopes(scopes))
	s.noCommas(option, scopes)
	return scopes
}

func (h *Handler) provisionRequests(_ caddy.Context, s settings) {
	var origins []string
	for _, item := range h.AllowedOrigins {
		origins = append(origins, s.items("allowed_origins", item)...)
	}
	if origins == nil {
		origins = []string{defaultOrigin}
	}
	var err error
	h.origins, err = cors.New(append(origins, h.resource.Origin()))
	s.in("allowed_origins").check(err)

	maxBody := s.size("max_body", h.MaxBody, largestMaxBody)
	if maxBody == 0 {
		maxBody = defaultMaxBody
	}
	h.bodies = body.NewReader(maxBody)
}

// Cleanup releases what this handler took from the pool. It also runs after a
// failed Provision, and leaves the handler usable: open streams outlive a reload.
func (h *Handler) Cleanup() error {
	if h.log != nil {
		h.log.cap.Flush()
	}
	if err := errors.Join(h.held.release()...); err != nil {
		return fmt.Errorf("releasing shared state: %w", err)
	}
	return nil
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddy.CleanerUpper          = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
