package mcpauth

import (
	"fmt"

	"github.com/caddyserver/caddy/v2"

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
}

// CaddyModule returns the Caddy module information.
func (*app) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appName, New: func() caddy.Module { return new(app) }}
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
	return nil
}

// Stop implements [caddy.App].
func (*app) Stop() error { return nil }

var _ caddy.App = (*app)(nil)
