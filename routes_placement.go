package mcpauth

import (
	"maps"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// placement is what a walk through a site's routes shows about one handler.
type placement struct {
	found         bool
	guardsNothing bool // no server follows it in its block
	openProxy     bool // some request reaches a reverse_proxy without meeting an mcp_auth
	tooLate       bool // it stands for the whole site, but after such a proxy
	behindAnother bool

	h       *Handler
	named   namedRoutes
	waiting bool // the walk has passed h, and no server since
	partial bool // h stands for a part of the site
}

// passOn are Caddy's handlers that serve no request themselves. Any other may be an MCP server.
var passOn = []string{
	"authentication", "encode", "headers", "intercept", "log_append", "map", "mcp_discovery", "push",
	"request_body", "rewrite", "templates", "tracing", "vars",
}

// place walks the route for h's host names or, if it has none, all such routes.
func place(h *Handler, server *caddyhttp.Server) *placement {
	walk := func(routes ...caddyhttp.Route) *placement {
		p := &placement{h: h, named: namedRoutesOf(server)}
		p.block(routes, false, false)
		return p
	}
	var anyHost []caddyhttp.Route
	for _, route := range server.Routes {
		if !slices.ContainsFunc(route.MatcherSets, has[*caddyhttp.MatchHost]) {
			anyHost = append(anyHost, route)
		} else if p := walk(route); p.found {
			return p
		}
	}
	return walk(anyHost...)
}

// block is walk for routes at whose end a guard should have met its server.
func (p *placement) block(routes caddyhttp.RouteList, guarded, partial bool) bool {
	before := p.waiting
	guarded = p.walk(routes, guarded, partial)
	if p.waiting && !before {
		p.guardsNothing, p.waiting = true, false
	}
	return guarded
}

// walk returns whether every request that comes out of routes has met an
// mcp_auth. partial says that only some of the site's requests go in.
func (p *placement) walk(routes caddyhttp.RouteList, guarded, partial bool) bool {
	for _, route := range routes {
		takesAll := len(route.MatcherSets) == 0 && route.Group == ""
		isSite := slices.ContainsFunc(route.MatcherSets, func(set caddyhttp.MatcherSet) bool { return len(set) == 1 && has[*caddyhttp.MatchHost](set) })
		inRoute := guarded
		for _, handler := range route.Handlers {
			inRoute = p.pass(handler, inRoute, partial || !takesAll && !isSite)
		}
		if takesAll {
			guarded = inRoute
		}
	}
	return guarded
}

func (p *placement) pass(handler caddyhttp.MiddlewareHandler, guarded, partial bool) bool {
	switch handler := handler.(type) {
	case *caddyhttp.Subroute:
		return p.block(handler.Routes, guarded, partial)
	case *caddyhttp.Invoke:
		p.named.visit(handler, func(routes caddyhttp.RouteList) { guarded = p.walk(routes, guarded, partial) })
	case *Handler:
		if handler == p.h {
			p.found, p.waiting, p.partial = true, true, partial
			p.behindAnother, p.tooLate = guarded, p.openProxy && !partial
		}
		return true
	case *reverseproxy.Handler:
		if forwardAuth := handler.Rewrite != nil && handler.Rewrite.Method == http.MethodGet; !forwardAuth {
			p.openProxy, p.waiting = p.openProxy || !guarded, false
		}
	default:
		// These end many a site, so they count only in a block that was made for them.
		name := caddy.GetModuleName(handler)
		fallback := !p.partial && slices.Contains([]string{"static_response", "file_server", "error"}, name)
		p.waiting = p.waiting && (fallback || slices.Contains(passOn, name))
	}
	return guarded
}

// namedRoutes are a server's named routes, less those that a walk is inside.
type namedRoutes map[string]*caddyhttp.Route

func namedRoutesOf(server *caddyhttp.Server) namedRoutes { return maps.Clone(server.NamedRoutes) }

// visit calls walk with the invoked route, unless that invokes itself.
func (n namedRoutes) visit(invoke *caddyhttp.Invoke, walk func(caddyhttp.RouteList)) {
	if route := n[invoke.Name]; route != nil {
		delete(n, invoke.Name)
		walk(caddyhttp.RouteList{*route})
		n[invoke.Name] = route
	}
}
