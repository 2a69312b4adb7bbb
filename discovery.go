package mcpauth

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/assertion"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

func init() {
	caddy.RegisterModule(new(Discovery))
}

// Discovery answers the well-known paths of every mcp_auth handler whose
// resource is on the request's host. A site needs it when its mcp_auth handlers
// stand in `handle` blocks, which those paths never reach. It has no options.
type Discovery struct {
	app *app
	log *operatorLog
}

// CaddyModule returns the Caddy module information.
func (*Discovery) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  "http.handlers.mcp_discovery",
		New: func() caddy.Module { return new(Discovery) },
	}
}

// Provision implements [caddy.Provisioner].
func (d *Discovery) Provision(ctx caddy.Context) (err error) {
	d.log = newOperatorLog(ctx.Logger())
	d.app, err = appOf(ctx)
	return err
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (d *Discovery) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if !asksToRead(r) {
		return next.ServeHTTP(w, r)
	}
	path := clientRequest(r).URL.EscapedPath()
	if !wellknown.IsProbe(path) && path != assertion.KeysPath {
		return next.ServeHTTP(w, r)
	}
	// Clients copy the query of the MCP URL to their probes.
	if _, sent := takeQueryTokens(r); sent {
		return d.log.withQueryToken(w, r, func(w http.ResponseWriter) (bool, error) { return false, d.answer(w, r, path, next) })
	}
	return d.answer(w, r, path, next)
}

func (d *Discovery) answer(w http.ResponseWriter, r *http.Request, path string, next caddyhttp.Handler) error {
	host := d.app.directory.On(r.Host)
	if page := d.app.page(host, path); page != nil {
		servePublic(w, r, page)
		return nil
	}
	if path != wellknown.MetadataPrefix || host == nil {
		// The site may be an issuer too. Where nothing answers, Caddy would
		// send an empty 200, which clients take for broken metadata.
		if err := next.ServeHTTP(w, r); err != nil || caddyhttp.GetVar(r.Context(), "unhandled") == nil {
			return err
		}
	}
	servePublic(w, r, http.NotFoundHandler())
	return nil
}

var (
	_ caddy.Provisioner           = (*Discovery)(nil)
	_ caddyhttp.MiddlewareHandler = (*Discovery)(nil)
)
