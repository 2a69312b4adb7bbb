// Package metrics counts calls and refusals for Prometheus. No label takes its
// value from a caller unchecked.
package metrics

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/inert"
)

// A caller chooses the tool's name, so a name becomes a label only once the
// upstream has shown that the tool exists. A success shows that. A tool error
// may not: some SDKs answer an unknown name with one, so those get a quota of
// their own, which cannot crowd out the others.
const (
	// otherTool stands for every name that is not a label.
	otherTool     = "(other)"
	maxTools      = 256
	maxFailedOnly = 32
	maxToolName   = 128 // The MCP specification's limit.
)

var outcomes = [...]calllog.Outcome{
	calllog.OK, calllog.InputRequired, calllog.Task, calllog.ToolError, calllog.RPCError,
	calllog.Denied, calllog.Limited, calllog.HTTPError, calllog.Aborted, calllog.Unknown,
}

// Service is the counters of one service. It is a [prometheus.Collector] that
// any number of registries may hold, so it keeps counting across reloads.
type Service struct {
	calls, refusals, queryTokens *prometheus.CounterVec
	durations                    *prometheus.HistogramVec
	streams                      prometheus.Gauge

	tools sync.Map // name → *tool
	other tool

	mu                  sync.Mutex
	succeeded, failures int
}

// tool keeps its series at hand, since finding one in a vector takes a lock.
type tool struct {
	name   string
	series [len(outcomes)]atomic.Pointer[series]
}

type series struct {
	calls    prometheus.Counter
	duration prometheus.Observer
}

// NewService returns the counters for the service of that name.
func NewService(name string) *Service {
	service := prometheus.Labels{"service": name}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: service}, labels)
	}
	return &Service{
		calls:       counter("caddy_mcp_calls_total", "Tool calls of signed-in callers.", "tool", "outcome"),
		refusals:    counter("caddy_mcp_refusals_total", "Requests that were refused.", "reason"),
		queryTokens: counter("caddy_mcp_query_token_requests_total", "Requests signed in with a token in the URL.", "token"),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "caddy_mcp_call_duration_seconds", Help: "Time from a tool call's arrival to its outcome.", ConstLabels: service,
			Buckets: []float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300},
		}, []string{"tool"}),
		streams: prometheus.NewGauge(prometheus.GaugeOpts{Name: "caddy_mcp_open_streams", Help: "Listening streams that are open.", ConstLabels: service}),
		other:   tool{name: otherTool},
	}
}

// Call counts a tool call.
func (s *Service) Call(r *calllog.Record) {
	t := s.toolOf(r)
	slot := &t.series[slices.Index(outcomes[:], r.Outcome)]
	known := slot.Load()
	if known == nil {
		known = &series{s.calls.WithLabelValues(t.name, string(r.Outcome)), s.durations.WithLabelValues(t.name)}
		slot.Store(known)
	}
	known.calls.Inc()
	known.duration.Observe(r.Duration.Seconds())
}

func (s *Service) toolOf(r *calllog.Record) *tool {
	if t, ok := s.tools.Load(r.Tool); ok {
		return t.(*tool)
	}
	var used *int
	var quota int
	switch r.Outcome {
	case calllog.OK, calllog.InputRequired, calllog.Task:
		used, quota = &s.succeeded, maxTools
	case calllog.ToolError:
		used, quota = &s.failures, maxFailedOnly
	default:
		return &s.other
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if *used == quota || len(r.Tool) > maxToolName || inert.Text(r.Tool) != r.Tool {
		return &s.other
	}
	t, loaded := s.tools.LoadOrStore(r.Tool, &tool{name: r.Tool})
	if !loaded {
		*used++
	}
	return t.(*tool)
}

// Refusal counts a refusal. The reason must come from a closed set.
func (s *Service) Refusal(reason string) { s.refusals.WithLabelValues(reason).Inc() }

// ExpectQueryToken starts the named token's count at 0. Prometheus sees no
// increase in a series that begins at 1.
func (s *Service) ExpectQueryToken(name string) { s.queryTokens.WithLabelValues(name) }

// QueryToken counts a request that signed in with the named token in its URL.
func (s *Service) QueryToken(name string) { s.queryTokens.WithLabelValues(name).Inc() }

// StreamOpened counts a listening stream.
func (s *Service) StreamOpened() { s.streams.Inc() }

// StreamClosed undoes [Service.StreamOpened].
func (s *Service) StreamClosed() { s.streams.Dec() }

func (s *Service) collectors() []prometheus.Collector {
	return []prometheus.Collector{s.calls, s.refusals, s.queryTokens, s.durations, s.streams}
}

// Describe implements [prometheus.Collector].
func (s *Service) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range s.collectors() {
		c.Describe(ch)
	}
}

// Collect implements [prometheus.Collector].
func (s *Service) Collect(ch chan<- prometheus.Metric) {
	for _, c := range s.collectors() {
		c.Collect(ch)
	}
}
