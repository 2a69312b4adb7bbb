package mcpauth

import (
	"context"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
)

// warnIfHidden looks, once the routes are complete, for a path matcher that keeps
// clients from the metadata. Caddy would answer them with an empty 200.
func (h *Handler) warnIfHidden(ctx caddy.Context, _ settings) {
	if len(h.resource.AuthorizationServers()) == 0 {
		return
	}
	h.app.starts = append(h.app.starts, func() error {
		module, _ := ctx.AppIfConfigured("http")
		servers, ok := module.(*caddyhttp.App)
		probe, err := http.NewRequestWithContext(context.WithValue(ctx, caddy.ReplacerCtxKey, caddy.NewReplacer()), http.MethodGet, h.resource.MetadataURL(), nil)
		if ok && err == nil && h.hiddenIn(servers, probe) {
			h.log.Warn("a path matcher hides the resource's metadata, so clients cannot sign in; add mcp_discovery to the site, outside its handle blocks",
				zap.String("url", h.resource.MetadataURL()))
		}
		return nil
	})
}

func (h *Handler) hiddenIn(app *caddyhttp.App, probe *http.Request) bool {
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
		for _, matcher := range set {
			if m, ok := matcher.(M); ok {
				matches, _ := m.MatchWithError(probe)
				return matches
			}
		}
		return true
	})
}
