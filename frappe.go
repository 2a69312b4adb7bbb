package mcpauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// FrappeSite says how to reach a Frappe site's REST API.
type FrappeSite struct {
	// The site's root, as Caddy reaches it. Required.
	URL Value `json:"url,omitzero"`

	// The site's public root, for OAuth. Default: `url`.
	IssuerURL Value `json:"issuer_url,omitzero"`

	// Sent as X-Frappe-Site-Name. Default: the host of `url` picks the site.
	Site Value `json:"site,omitzero"`

	// Allow plain http off loopback for `url`.
	AllowHTTP bool `json:"allow_http,omitempty"`

	// The API key and secret of a user of the site.
	APIKey    Value `json:"api_key,omitzero"`
	APISecret Value `json:"api_secret,omitzero"`
}

// Frappe accepts the users of a Frappe or ERPNext site. The options of the mode
// that is not in use are ignored, and may be empty.
type Frappe struct {
	FrappeSite

	// Exactly `trusted_header` or `oauth`. Default, also for an unset variable:
	// `trusted_header`.
	Mode Value `json:"mode,omitzero"`

	// For trusted_header: the bearer token of the client that may name the user
	// in X-MCP-User-Email. 32 characters or more.
	SharedSecret Value `json:"shared_secret,omitzero"`

	// For oauth: the name or id of the OAuth Client whose tokens are accepted.
	ClientID Value `json:"client_id,omitzero"`

	// For oauth: the site's time zone. Default: asked from the site.
	TimeZone Value `json:"time_zone,omitzero"`

	// How long an acceptance is reused, an hour at most. Default: 0, so that
	// every request is checked.
	CacheTTL Value `json:"cache_ttl,omitzero"`
}

func (f *FrappeSite) options() block {
	return block{
		"issuer_url": valueOrNone(&f.IssuerURL, "<url>"),
		"site":       value(&f.Site, "<name>"),
		"allow_http": flag(&f.AllowHTTP),
		"api_key":    value(&f.APIKey, "<key>"),
		"api_secret": value(&f.APISecret, "<secret>"),
	}
}

// valueOrNone is for an option of one mode, whose {$VARIABLE} is unset in the other.
func valueOrNone(target *Value, usage string) option {
	return once(func(d *caddyfile.Dispenser) error {
		if *target = Text(""); d.CountRemainingArgs() == 0 {
			return nil
		}
		return values(d, usage, target)
	})
}

func (h *Handler) parseFrappe(d *caddyfile.Dispenser) error {
	f := new(Frappe)
	h.Frappe = f
	if err := values(d, "<site url> { ... }", &f.URL); err != nil {
		return err
	}
	options := f.options()
	options["mode"] = once(func(d *caddyfile.Dispenser) error {
		if d.CountRemainingArgs() == 0 { // An unset {$VARIABLE}.
			return nil
		}
		return values(d, "trusted_header|oauth", &f.Mode)
	})
	options["shared_secret"] = valueOrNone(&f.SharedSecret, "<secret>")
	options["client_id"] = valueOrNone(&f.ClientID, "<name or id>")
	options["time_zone"] = valueOrNone(&f.TimeZone, "<zone>")
	options["cache_ttl"] = value(&f.CacheTTL, "<duration>")
	return options.parse(d, "frappe")
}

// address resolves where the site is; config adds the key.
func (f *FrappeSite) address(s settings) frappe.SiteConfig {
	return frappe.SiteConfig{
		URL:  s.required("url", f.URL, "the site's root, like https://erp.example.com"),
		Name: s.text("site", f.Site), AllowHTTP: f.AllowHTTP,
	}
}

func (f *FrappeSite) config(s settings, role string) frappe.SiteConfig {
	cfg := f.address(s)
	cfg.APIKey = s.required("api_key", f.APIKey, "the API key of a user with the role "+role)
	cfg.APISecret = s.required("api_secret", f.APISecret, "the secret of that API key")
	return cfg
}

func (f *FrappeSite) issuer(s settings) string {
	issuer, err := frappe.CanonicalIssuer(cmp.Or(s.text("issuer_url", f.IssuerURL), f.address(s).URL))
	if f.IssuerURL.set {
		s.in("issuer_url").check(err)
	} else {
		s.in("issuer_url, which defaults to the site's URL").check(err)
	}
	return issuer
}

func (f *Frappe) mode(s settings) frappe.Mode {
	text, set := s.exact("mode", f.Mode)
	if mode := frappe.Mode(text); mode == frappe.OAuth || mode == frappe.TrustedHeader {
		return mode
	}
	if set {
		s.fail("mode", "must be exactly trusted_header or oauth, without white space; leave it unset for trusted_header")
	}
	return frappe.TrustedHeader
}

// advertise, in oauth mode, adds the authorization server and makes the resource's URL canonical.
func (f *Frappe) advertise(s settings, cfg *wellknown.ResourceConfig) {
	if f.mode(s.in("frappe")) != frappe.OAuth {
		return
	}
	var err error
	cfg.URL, err = frappe.CanonicalURL(cfg.URL)
	s.in("resource").check(err)
	cfg.AuthorizationServers = append(cfg.AuthorizationServers, f.issuer(s.in("frappe")))
}

// frappeKey is every setting that shapes a verifier.
type frappeKey struct {
	url, site, apiKey, apiSecret, timeZone   string
	allowHTTP                                bool
	mode                                     frappe.Mode
	sharedSecret, issuer, clientID, resource string
	cacheTTL                                 time.Duration
}

func (h *Handler) provisionFrappe(s settings) {
	f := h.Frappe
	cfg := frappe.Config{Site: f.config(s, frappe.VerifierRole), Mode: f.mode(s)}
	if ttl := s.durationOrZero("cache_ttl", f.CacheTTL); ttl != nil {
		cfg.CacheTTL = *ttl
	}
	if cfg.Mode == frappe.OAuth {
		cfg.Issuer, cfg.Resource, cfg.Site.TimeZone = f.issuer(s), h.resource.URL(), s.text("time_zone", f.TimeZone)
		cfg.ClientID = s.required("client_id", f.ClientID, "the OAuth Client's name or id")
		if len(h.scopes) == 0 {
			s.fail("mode", "oauth needs at least one scope; add scopes <scope> to mcp_auth")
		}
	} else {
		cfg.SharedSecret = s.required("shared_secret", f.SharedSecret, "the client's bearer token, or choose mode oauth")
	}
	if *s.err != nil {
		return
	}
	site := cfg.Site
	cfg.OnStartup = func(err error) { logFrappeStartup(site.URL, err) }
	key := frappeKey{
		site.URL, site.Name, site.APIKey, site.APISecret, site.TimeZone, site.AllowHTTP,
		cfg.Mode, cfg.SharedSecret, cfg.Issuer, cfg.ClientID, cfg.Resource, cfg.CacheTTL,
	}
	verifier, err := share(&h.held, key, func() (*frappe.Verifier, error) { return frappe.NewVerifier(cfg) }, (*frappe.Verifier).Close)
	if s.check(err); err != nil {
		return
	}
	h.frappe = &frappeSignIn{verifier, cfg.Mode, site.URL}
	h.app.starts = append(h.app.starts, func() error {
		verifier.Start()
		return nil
	})
}

func logFrappeStartup(site string, err error) {
	if err != nil {
		sharedLog().Error("Frappe start-up checks failed; requests get 503 until they pass", zap.String("site", site), zap.Error(err))
	} else {
		sharedLog().Info("Frappe start-up checks passed", zap.String("site", site))
	}
}

type frappeSignIn struct {
	verifier *frappe.Verifier
	mode     frappe.Mode
	site     string
}

// noCredential is the answer to a request without one, or nil where the usual one will do.
func (f *frappeSignIn) noCredential() *refusal {
	if f == nil || f.mode != frappe.TrustedHeader {
		return nil
	}
	return unauthorized(reasonNoCredential, "", frappe.CodeNoCredential+": send the shared secret as Authorization: Bearer")
}

func (f *frappeSignIn) identify(ctx context.Context, c credential.Credential) (*verify.Identity, *refusal) {
	who, err := f.verifier.Verify(ctx, c.Token, c.Email)
	if err == nil {
		return who, nil
	}
	failure, ok := errors.AsType[*frappe.Error](err)
	if !ok {
		failure = &frappe.Error{Reason: frappe.ReasonUnavailable, Err: err}
	}
	reason := failure.Reason
	no := &refusal{
		status: reason.Status(), reason: string(reason), oauthCode: reason.Code(), message: reason.Description(),
		got: failure.Got, want: failure.Want, hint: failure.Hint, cause: failure.Err,
	}
	switch no.status {
	case http.StatusServiceUnavailable:
		no.oauthCode, no.retryAfter = "temporarily_unavailable", retrySoon
	case http.StatusUnauthorized:
		no.oauthCode, no.challenge = wellknown.InvalidToken, true
		if reason.Code() != "" {
			no.message = reason.Code() + ": " + no.message
		}
	}
	return nil, no
}
