package mcpauth

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"go.uber.org/zap"
)

// checkRoutes looks at where the handler stands among the others. The routes
// are only complete when the config starts, so `caddy validate` cannot do this.
func (h *Handler) checkRoutes(ctx caddy.Context, _ settings) {
	h.app.starts = append(h.app.starts, func() error {
		module, _ := ctx.AppIfConfigured("http")
		servers, ok := module.(*caddyhttp.App)
		if !ok {
			return nil
		}
		for _, server := range servers.Servers {
			p := placement{h: h}
			p.walk(siteOf(h, server.Routes), false)
			if p.last && p.openProxy {
				return fmt.Errorf("%s: nothing follows mcp_auth in its block, and a reverse_proxy of the site can be reached without it; "+
					"put mcp_auth and then its reverse_proxy in one block", h.resource.URL())
			}
			if p.behindAnother {
				h.log.Warn("another mcp_auth comes first and takes the token off, so this one refuses everyone; give each a handle block of its own")
			}
		}
		if h.metadataHidden(ctx, servers) {
			h.log.Warn("a path matcher hides the resource's metadata, so clients cannot sign in; add mcp_discovery to the site, outside its handle blocks",
				zap.String("url", h.resource.MetadataURL()))
		}
		return nil
	})
}

// placement is what a walk through a site's routes shows about one handler.
type placement struct {
	h             *Handler
	found         bool
	last          bool // no handler follows it in its own routes
	behindAnother bool
	openProxy     bool // some request reaches a reverse_proxy without meeting an mcp_auth
}

// walk returns whether every request that comes out of routes has met an mcp_auth.
func (p *placement) walk(routes caddyhttp.RouteList, guarded bool) bool {
	var last caddyhttp.MiddlewareHandler
	for _, route := range routes {
		inRoute := guarded
		for _, last = range route.Handlers {
			switch handler := last.(type) {
			case *caddyhttp.Subroute:
				inRoute = p.walk(handler.Routes, inRoute)
			case *reverseproxy.Handler:
				p.openProxy = p.openProxy || !inRoute
			case *Handler:
				if handler == p.h {
					p.found, p.behindAnother = true, inRoute
				}
				inRoute = true
			}
		}
		if len(route.MatcherSets) == 0 && route.Group == "" {
			guarded = inRoute
		}
	}
	p.last = p.last || last == caddyhttp.MiddlewareHandler(p.h)
	return guarded
}

// siteOf returns the route for h's host names or, if it has none, all such routes.
func siteOf(h *Handler, routes caddyhttp.RouteList) (site caddyhttp.RouteList) {
	for _, route := range routes {
		p := placement{h: h}
		p.walk(caddyhttp.RouteList{route}, false)
		switch {
		case !slices.ContainsFunc(route.MatcherSets, has[*caddyhttp.MatchHost]):
			site = append(site, route)
		case p.found:
			return caddyhttp.RouteList{route}
		}
	}
	return site
}

func has[M caddyhttp.RequestMatcherWithError](set caddyhttp.MatcherSet) bool {
	_, found := matcherOf[M](set)
	return found
}

func matcherOf[M caddyhttp.RequestMatcherWithError](set caddyhttp.MatcherSet) (m M, found bool) {
	for _, matcher := range set {
		if m, found = matcher.(M); found {
			break
		}
	}
	return m, found
}

// metadataHidden reports a path matcher that keeps clients from the metadata.
// Caddy would answer them with an empty 200.
func (h *Handler) metadataHidden(ctx caddy.Context, app *caddyhttp.App) bool {
	probe, err := http.NewRequestWithContext(context.WithValue(ctx, caddy.ReplacerCtxKey, caddy.NewReplacer()), http.MethodGet, h.resource.MetadataURL(), nil)
	if err != nil || h.resource.MetadataURL() == "" {
		return false
	}
	var hidden, served bool
	var walk func(routes caddyhttp.RouteList, pathFits, hostFits bool)
	walk = func(routes caddyhttp.RouteList, pathFits, hostFits bool) {
		for _, route := range routes {
			pathFits := pathFits && admits[*caddyhttp.MatchPath](route, probe)
			hostFits := hostFits && admits[*caddyhttp.MatchHost](route, probe)
			for _, handler := range route.Handlers {
				switch handler := handler.(type) {
				case *caddyhttp.Subroute:
					walk(handler.Routes, pathFits, hostFits)
				case *Handler, *Discovery:
					hidden = hidden || handler == caddyhttp.MiddlewareHandler(h) && !pathFits
					served = served || pathFits && hostFits
				}
			}
		}
	}
	for _, server := range app.Servers {
		walk(server.Routes, true, true)
	}
	return hidden && !served
}

// admits judges a route by its matchers of type M alone: others may need more
// of a request than a probe has.
func admits[M caddyhttp.RequestMatcherWithError](route caddyhttp.Route, probe *http.Request) bool {
	return len(route.MatcherSets) == 0 || slices.ContainsFunc(route.MatcherSets, func(set caddyhttp.MatcherSet) bool {
		m, found := matcherOf[M](set)
		if !found {
			return true
		}
		matches, _ := m.MatchWithError(probe)
		return matches
	})
}
