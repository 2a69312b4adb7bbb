package mcpauth

import (
	"context"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// Frappe is not accepted yet.
type Frappe struct{}

func (h *Handler) parseFrappe(d *caddyfile.Dispenser) error { return d.Err("frappe is not supported") }

// advertise adds the authorization server, in oauth mode, and makes the resource's URL canonical.
func (f *Frappe) advertise(settings, *wellknown.ResourceConfig) {}

func (h *Handler) provisionFrappe(s settings) { s.fail("url", "frappe is not supported") }

type frappeSignIn struct{}

func (f *frappeSignIn) identify(context.Context, credential.Credential) (*verify.Identity, *refusal) {
	return nil, unauthorized(reasonUnknownToken, wellknown.InvalidToken, "frappe is not supported")
}
