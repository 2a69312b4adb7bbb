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
	for _, collector := range []prometheus.Collector{h.metrics, metrics.StateFunc(h.app.state)} {
		// Each config has a registry of its own, and several handlers.
		err := ctx.GetMetricsRegistry().Register(collector)
		if _, already := errors.AsType[prometheus.AlreadyRegisteredError](err); !already {
			s.in("metrics").check(err)
		}
	}
}

func (a *app) state() metrics.State {
	state := metrics.State{LostLines: map[string]uint64{}}
	return state
}
