package mcpauth

import (
	"cmp"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/cors"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/forward"
)

// ServeHTTP takes a request through the steps below. Their order is a security
// property, so they are straight code.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	x := &exchange{h: h, r: r, start: time.Now()}
	r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).Map(x.placeholder)

	queryTokens, sent := takeQueryTokens(r)
	x.credential = credential.Take(r.Header, queryTokens)
	x.credential.Email = forward.Strip(r.Header)
	if !sent {
		return x.serve(w, next)
	}
	return h.log.withQueryToken(w, r, func(w http.ResponseWriter) (bool, error) {
		err := x.serve(w, next)
		return x.who != nil, err
	})
}

func (x *exchange) serve(w http.ResponseWriter, next caddyhttp.Handler) error {
	if page := x.h.publicPage(x.r, next); page != nil {
		servePublic(w, x.r, page)
		return nil
	}

	origin, allowed := x.h.origins.Check(x.r.Header)
	if !allowed {
		return x.refuse(w, foreignOrigin(origin))
	}
	x.origin = origin
	cors.Set(w.Header(), origin)
	if cors.IsPreflight(x.r) {
		cors.Preflight(w, x.r)
		return nil
	}

	defer x.body.Close()
	if no := x.admit(); no != nil {
		return x.refuse(w, no)
	}
	return x.forward(w, next)
}

// admit returns why the request may not go on, or nil.
func (x *exchange) admit() *refusal {
	if no := x.signIn(); no != nil {
		return no
	}
	// The body is read even from a caller who is about to be refused, since
	// every tool call of a signed-in caller gets its line.
	if no := cmp.Or(x.checkScopes(), x.checkAllow(), x.checkSession(), x.readMessage()); no != nil {
		return x.withRuleScopes(no)
	}
	if no := x.checkRules(); no != nil {
		return no
	}
	return x.assert()
}
