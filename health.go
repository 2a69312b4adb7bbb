package mcpauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

const (
	defaultHealthPath = "/health"
	probeTimeout      = 5 * time.Second
	maxProbeAnswer    = 64 << 10
)

type healthCheck struct {
	answer            *wellknown.Health // nil when off
	path              string
	upstream          string
	version, protocol string
}

func (h *Handler) provisionHealth(_ caddy.Context, s settings) {
	s = s.in("health")
	h.health.version, h.health.protocol = s.text("version", h.Health.Version), s.text("protocol", h.Health.Protocol)
	path := cmp.Or(s.text("path", h.Health.Path), defaultHealthPath)
	if h.Health.Off || path == "off" {
		return
	}
	h.health.path = s.urlPath("path", path).EscapedPath()
	if h.resource.URL() == h.resource.Origin()+h.health.path {
		s.fail("path", "%s is the resource's own path; choose another, or write: health off", path)
	}
	if upstream := s.text("upstream", h.Health.Upstream); upstream != "" {
		h.health.upstream = s.urlPath("upstream", upstream).RequestURI()
	}
	cfg := wellknown.HealthConfig{
		Resource:    h.resource,
		Version:     h.health.version,
		Protocol:    h.health.protocol,
		QueryTokens: h.AllowQueryToken,
		Fields:      map[string]json.RawMessage{},
	}
	for name, value := range h.Health.Fields {
		var text string
		if bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &text) == nil {
			value, _ = json.Marshal(s.text("field "+name, Text(text)))
		}
		cfg.Fields[name] = value
	}
	var err error
	h.health.answer, err = wellknown.NewHealth(cfg)
	s.check(err)
}

func (s settings) urlPath(option, path string) *url.URL {
	u, err := url.ParseRequestURI(path)
	if err != nil || !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "?#*") {
		s.fail(option, "not a path; write it like /health")
		return &url.URL{}
	}
	return u
}

func (h *Handler) healthPage(next caddyhttp.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if h.health.upstream == "" {
			h.health.answer.Serve(w, nil)
			return
		}
		h.health.answer.Serve(w, func() ([]byte, error) {
			answer, err := h.probe(r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server), next)
			if err != nil && h.log.cap.Allow("health") {
				h.log.Warn("the upstream's health check failed", zap.String("path", h.health.upstream), zap.Error(err))
			}
			return answer, err
		})
	}
}

// probe sends a new request down the rest of the route. Its answer is shared,
// so it has nothing of the client that caused it, not even its context.
func (h *Handler) probe(server *caddyhttp.Server, next caddyhttp.Handler) (_ []byte, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, h.health.upstream, http.NoBody)
	if err != nil {
		return nil, err
	}
	r.Host, r.RemoteAddr, r.RequestURI = h.resource.Host(), "127.0.0.1:0", h.health.upstream
	r.Header.Set("Accept", "application/json")
	answer := &probeAnswer{header: http.Header{}}
	repl := caddy.NewReplacer()
	repl.Map(new(exchange).placeholder)

	if cut := catchAbort(func() { err = next.ServeHTTP(answer, caddyhttp.PrepareRequest(r, repl, answer, server)) }); cut {
		return nil, errors.New("the answer was cut off, too slow, or larger than 64 KiB")
	}
	if err == nil && answer.status/100 != 2 {
		err = fmt.Errorf("status %d", answer.status)
	}
	return answer.body, err
}

// catchAbort runs serve and reports whether it ended as reverse_proxy does when
// a stream is cut.
func catchAbort(serve func()) (cut bool) {
	defer func() {
		if cause := recover(); cause != nil {
			if cut = cause == http.ErrAbortHandler; !cut { //nolint:errorlint // net/http compares it so.
				panic(cause)
			}
		}
	}()
	serve()
	return false
}

type probeAnswer struct {
	header http.Header
	status int
	body   []byte
}

func (a *probeAnswer) Header() http.Header { return a.header }

func (a *probeAnswer) WriteHeader(status int) {
	if a.status < http.StatusOK {
		a.status = status
	}
}

func (a *probeAnswer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	if len(a.body)+len(p) > maxProbeAnswer {
		return 0, errors.New("the health answer is larger than 64 KiB")
	}
	a.body = append(a.body, p...)
	return len(p), nil
}
