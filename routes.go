package mcpauth

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/assertion"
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
			p := place(h, server)
			if p.guardsNothing && p.openProxy {
				return fmt.Errorf("%s: no server follows mcp_auth in its block, and a reverse_proxy of the site can be reached without it; "+
					"put mcp_auth and then its reverse_proxy in one block, and give mcp_auth no order line", h.resource.URL())
			}
			if p.tooLate {
				h.log.Warn("a reverse_proxy comes before mcp_auth, and is open to everyone; if that is not meant, remove mcp_auth's order line, or move it up in its route block")
			}
			if p.behindAnother {
				h.log.Warn("another mcp_auth comes first and takes the token off, so this one refuses everyone; give each a handle block of its own")
			}
		}
		warnIfHidden := func(url, loss string) {
			if h.isHidden(ctx, servers, url) {
				h.log.Warn("a path matcher hides "+loss+"; add mcp_discovery to the site, outside its handle blocks", zap.String("url", url))
			}
		}
		if url := h.resource.MetadataURL(); url != "" {
			warnIfHidden(url, "the resource's metadata, so clients cannot sign in")
		}
		if h.Assertion {
			warnIfHidden(h.resource.Origin()+assertion.KeysPath, "the assertion's key set, so the upstream cannot fetch it")
		}
		return nil
	})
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

// isHidden reports a path matcher that keeps a well-known URL from h. Caddy would
// answer it with an empty 200.
func (h *Handler) isHidden(ctx caddy.Context, app *caddyhttp.App, url string) bool {
	probe, err := http.NewRequestWithContext(context.WithValue(ctx, caddy.ReplacerCtxKey, caddy.NewReplacer()), http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	var hidden, served bool
	var named namedRoutes
	var walk func(routes caddyhttp.RouteList, pathFits, hostFits bool)
	walk = func(routes caddyhttp.RouteList, pathFits, hostFits bool) {
		for _, route := range routes {
			pathFits := pathFits && admits[*caddyhttp.MatchPath](route, probe)
			hostFits := hostFits && admits[*caddyhttp.MatchHost](route, probe)
			for _, handler := range route.Handlers {
				switch handler := handler.(type) {
				case *caddyhttp.Subroute:
					walk(handler.Routes, pathFits, hostFits)
				case *caddyhttp.Invoke:
					named.visit(handler, func(routes caddyhttp.RouteList) { walk(routes, pathFits, hostFits) })
				case *Handler, *Discovery:
					hidden = hidden || handler == caddyhttp.MiddlewareHandler(h) && !pathFits
					served = served || pathFits && hostFits
				}
			}
		}
	}
	for _, server := range app.Servers {
		named = namedRoutesOf(server)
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
