package mcpauth

import (
	"errors"

	"github.com/caddyserver/caddy/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/metrics"
)

// metricsKey is a service's name. Handlers of one name count together.
type metricsKey string

func (h *Handler) provisionMetrics(ctx caddy.Context, s settings) {
	name := h.resource.Name()
	h.metrics, _ = share(&h.held, metricsKey(name), func() (*metrics.Service, error) { return metrics.NewService(name), nil }, nil)
	if h.AllowQueryToken {
		for _, token := range h.static.Names() {
			h.metrics.ExpectQueryToken(token)
		}
	}
	for _, collector := range []prometheus.Collector{h.metrics, metrics.StateFunc(h.app.state)} {
		// Each config has a registry of its own, and several handlers.
		err := ctx.GetMetricsRegistry().Register(collector)
		if _, already := errors.AsType[prometheus.AlreadyRegisteredError](err); !already {
			s.in("metrics").check(err)
		}
	}
}

// state reads what issuers and writers count for themselves.
func (a *app) state() metrics.State {
	state := metrics.State{LostLines: map[string]uint64{}}
	for _, h := range a.handlers {
		service := h.resource.Name()
		if h.calls != nil {
			state.LostLines[service] = max(state.LostLines[service], h.calls.Failures())
		}
		for _, d := range h.describeIssuers() {
			issuer := metrics.Issuer{Service: service, URL: d.Issuer}
			if d.Keys != nil && d.Keys.State != "fixed" {
				issuer.Fetches, issuer.KeysFetchedAt = &metrics.Attempts{All: d.Keys.Fetches, Failed: d.Keys.Failures}, d.Keys.FetchedAt
			}
			if d.Lookups != nil {
				issuer.Lookups = &metrics.Attempts{All: d.Lookups.Lookups, Failed: d.Lookups.Failures}
			}
			state.Add(issuer)
		}
	}
	return state
}
