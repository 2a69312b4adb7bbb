package mcpauth

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/assertion"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

func init() {
	caddy.RegisterModule(new(app))
}

const appName = "mcp_auth"

// app is what the handlers of one config have in common. Nobody configures it:
// Caddy makes one per config when the first handler asks.
type app struct {
	handlers  []*Handler
	directory wellknown.Directory
	// starts run when the config goes live, which under `caddy validate` is never.
	starts []func() error
	// started is closed once they have all passed.
	started   chan struct{}
	abandoned <-chan struct{}
	stopped   atomic.Bool
}

// CaddyModule returns the Caddy module information.
func (*app) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appName, New: func() caddy.Module { return new(app) }}
}

// Provision implements [caddy.Provisioner].
func (a *app) Provision(ctx caddy.Context) error {
	a.started, a.abandoned = make(chan struct{}), ctx.Done()
	return nil
}

// hasStarted waits to learn whether the config goes live. Caddy starts its apps
// in any order, so the HTTP server may be listening for one that then fails.
func (a *app) hasStarted() bool {
	select {
	case <-a.started:
		return true
	default:
	}
	select {
	case <-a.started:
		return true
	case <-a.abandoned:
		return false
	}
}

func appOf(ctx caddy.Context) (*app, error) {
	module, err := ctx.App(appName)
	if err != nil {
		return nil, fmt.Errorf("loading the %s app: %w", appName, err)
	}
	return module.(*app), nil
}

func (a *app) add(h *Handler) {
	a.handlers = append(a.handlers, h)
	a.directory.Add(h.resource)
}

// Start implements [caddy.App].
func (a *app) Start() error {
	for _, start := range a.starts {
		if err := start(); err != nil {
			return err
		}
	}
	close(a.started)
	return nil
}

// Stop has every open stream checked against the config that has taken over.
func (a *app) Stop() error {
	a.stopped.Store(true)
	for s := range openStreams.Range {
		s.(*stream).checkIn(0)
	}
	return nil
}

// liveHandlers returns the handlers of the running config.
func liveHandlers() []*Handler {
	module, err := caddy.ActiveContext().AppIfConfigured(appName)
	if err != nil {
		return nil
	}
	return module.(*app).handlers
}

// successors returns h, or after a reload, the handlers that guard its resource now.
func (h *Handler) successors() []*Handler {
	if !h.app.stopped.Load() {
		return []*Handler{h}
	}
	return slices.DeleteFunc(slices.Clone(liveHandlers()), func(live *Handler) bool { return live.resource.URL() != h.resource.URL() })
}

// page returns the well-known document at a path of a host, or nil.
func (a *app) page(host wellknown.Host, path string) http.Handler {
	if path == assertion.KeysPath {
		return a.assertionKeys(host)
	}
	if document := host.Metadata(path); document != nil {
		return document
	}
	return nil
}

var (
	_ caddy.App         = (*app)(nil)
	_ caddy.Provisioner = (*app)(nil)
)
