package faults

import (
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func frappeBlock(site *relay, secret string, options ...string) string {
	return block("frappe "+site.url(), append(options, "api_key "+frappetest.VerifierKey, "api_secret "+secret)...)
}

var frappeOAuth = []string{"mode oauth", "client_id " + frappetest.Client}

func TestFrappeFaultsWithOAuth(t *testing.T) {
	t.Parallel()
	s, site := newScene(t), frappetest.New(t, frappetest.Config{}).Bind(t, resource)
	relay := s.relay(t, site.Addr)
	s.Caddy = testbed.Start(t, s.site(frappeBlock(relay, frappetest.APISecret, frappeOAuth...), "scopes "+frappetest.Scope))
	s.askedEveryTime(t, relay, holder("alice", site.Token(resource, nil)), holder("revoked", site.Token(resource, frappetest.Row{"status": "Revoked"})))
}

func TestFrappeFaultsWithATrustedHeader(t *testing.T) {
	t.Parallel()
	const secret = "shared-secret-0123456789-0123456789"
	s, site := newScene(t), frappetest.New(t, frappetest.Config{}).Bind(t, resource)
	relay := s.relay(t, site.Addr)
	s.Caddy = testbed.Start(t, s.site(frappeBlock(relay, frappetest.APISecret, "shared_secret "+secret)))
	as := func(name, email string) caller {
		return caller{name: name, headers: []string{testbed.Bearer(secret), "X-MCP-User-Email: " + email}}
	}
	s.askedEveryTime(t, relay, as("alice", frappetest.Alice), as("disabled", frappetest.Bob))
}
