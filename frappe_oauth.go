package mcpauth

import (
	"errors"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
)

func init() {
	caddy.RegisterModule(new(FrappeOAuth))
	registerDirective("mcp_frappe_oauth", func() directive { return new(FrappeOAuth) })
}

// FrappeOAuth stands in a Frappe site's own block, before its reverse_proxy. It
// binds the codes and tokens of OAuth Clients that have an MCP Resource, serves
// the authorization server's metadata and checks client secrets. Its API key can
// change any token's user, so guard it like Administrator's password.
type FrappeOAuth struct {
	FrappeSite

	// `on`, or `off` when the mcp_identity app binds tokens on the site; then
	// the key is optional and only reads. Default: `on`.
	Binding Value `json:"binding,omitzero"`

	binder *frappe.Binder
	log    *operatorLog
}

// CaddyModule returns the Caddy module information.
func (*FrappeOAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  "http.handlers.mcp_frappe_oauth",
		New: func() caddy.Module { return new(FrappeOAuth) },
	}
}

// UnmarshalCaddyfile reads the directive. docs/configuration.md has the syntax.
//
//	mcp_frappe_oauth {
//		url <site url>
//		api_key <key>
//		api_secret <secret>
//		...
//	}
func (f *FrappeOAuth) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if d.NextArg() {
		return d.Err("mcp_frappe_oauth takes no matcher or argument; give the site as url <site url> in its block")
	}
	options := f.options()
	options["url"] = value(&f.URL, "<site url>")
	options["binding"] = value(&f.Binding, "on|off")
	return options.parse(d, "mcp_frappe_oauth")
}

// Provision implements [caddy.Provisioner]. It makes no request.
func (f *FrappeOAuth) Provision(ctx caddy.Context) (err error) {
	f.log = newOperatorLog(ctx.Logger())
	s := newSettings()
	binding := s.text("binding", f.Binding)
	if binding != "" && binding != "on" && binding != "off" {
		s.fail("binding", "must be on or off")
	}
	cfg := frappe.BinderConfig{Site: f.address(s), BindingOff: binding == "off"}
	if !cfg.BindingOff || f.APIKey.set || f.APISecret.set {
		cfg.Site = f.config(s, frappe.BinderRole)
	}
	if cfg.Issuer = f.issuer(s); *s.err != nil {
		return *s.err
	}
	f.binder, err = frappe.NewBinder(cfg)
	return err
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler]. Caddy's access and error
// entries print the query and the Location, where codes travel, so a request
// to an OAuth endpoint gets one entry of ours in their place.
func (f *FrappeOAuth) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if !frappe.CarriesSecrets(r) {
		return f.binder.Serve(w, r, next.ServeHTTP)
	}
	r.RequestURI = r.URL.EscapedPath() // reverse_proxy forwards the URL but logs this.
	return f.log.redacted(w, r, "handled OAuth request", func(w http.ResponseWriter) served {
		err := f.binder.Serve(w, r, next.ServeHTTP)
		if no, ok := errors.AsType[*frappe.Refusal](err); ok {
			fields := []zap.Field{zap.String("reason", no.Code), ownText("detail", no.Description)}
			return served{capAs: "frappe_oauth_" + no.Code, level: zap.WarnLevel, fields: fields, err: no.Err}
		}
		return served{capAs: "frappe_oauth", err: err}
	})
}

// Cleanup implements [caddy.CleanerUpper].
func (f *FrappeOAuth) Cleanup() error {
	if f.log != nil {
		f.log.cap.Flush()
	}
	return nil
}

var (
	_ caddy.Provisioner           = (*FrappeOAuth)(nil)
	_ caddy.CleanerUpper          = (*FrappeOAuth)(nil)
	_ caddyhttp.MiddlewareHandler = (*FrappeOAuth)(nil)
)
