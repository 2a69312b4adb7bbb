package mcpauth

import (
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/cors"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// asksToRead reports whether r could be for a public document.
func asksToRead(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead || cors.IsPreflight(r)
}

// clientRequest returns r as it was before any rewrite.
func clientRequest(r *http.Request) http.Request {
	if original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		return original
	}
	return *r
}

// publicPage returns the answer to a request that needs no sign-in, or nil.
// Paths are compared exactly and escaped; the answers are ours alone, so no
// spelling of a path can lead past us to the upstream.
func (h *Handler) publicPage(r *http.Request, next caddyhttp.Handler) http.Handler {
	if !asksToRead(r) {
		return nil
	}
	// The handler's own resource comes first, in case another has the same URL.
	host := slices.Concat(wellknown.Host{h.resource}, h.app.directory.On(h.resource.Host()))
	for _, path := range []string{clientRequest(r).URL.EscapedPath(), r.URL.EscapedPath()} {
		if page := h.app.page(host, path); page != nil {
			return page
		}
		if h.health.answer != nil && path == h.health.path {
			return h.healthPage(next)
		}
		if wellknown.IsProbe(path) {
			return http.NotFoundHandler()
		}
	}
	return nil
}

// servePublic lets any origin read page.
func servePublic(w http.ResponseWriter, r *http.Request, page http.Handler) {
	cors.Set(w.Header(), cors.Any)
	if cors.IsPreflight(r) {
		cors.Preflight(w, r)
		return
	}
	page.ServeHTTP(w, r)
}
