package e2e

import (
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestCheckFrappeTrustedHeader(t *testing.T) {
	t.Parallel()
	addr := testbed.Addr(t)
	r := startFrappe(t, "trusted-header", frappetest.New(t, frappetest.Config{}).Bind(t, "http://"+addr+"/mcp"), addr)
	r.upstream.Otherwise(demo.NewServer(demo.ServerConfig{}))

	checkRun(t, r.Resource, "").ends(t, 0, 0).has(t, "ok challenge", "plain Bearer").has(t, "note metadata")
	checkRun(t, r.Resource, frappeSecret).ends(t, 0, 0).has(t, "skip handshake", "--user-email")
	checkRun(t, r.Resource, frappeSecret, "--user-email", frappetest.Alice).ends(t, 0, 0).has(t, "ok tools").has(t, "ok session")
	checkRun(t, r.Resource, frappeSecret, "--user-email", frappetest.Bob).ends(t, 1, 0).has(t, "FAIL handshake", "the user is disabled")
}

func TestCheckFrappeOAuth(t *testing.T) {
	t.Parallel()
	r := startFrappeOAuth(t, frappetest.Config{})
	r.upstream.Otherwise(demo.NewServer(demo.ServerConfig{}))

	checkRun(t, r.Resource, r.site.Token(r.Resource, nil)).ends(t, 0, 1).
		has(t, "ok issuer", r.issuer).has(t, "ok pkce").has(t, "WARN registration").has(t, "ok keys", "Frappe").has(t, "ok tools")
}
