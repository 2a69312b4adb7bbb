package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func runFrappe(t *testing.T, site *frappetest.Site, status int, args string, env ...string) string {
	t.Helper()
	got := testbed.Run(t, strings.Fields("mcp-auth frappe "+args), testbed.Env(append(env, "FRAPPE_URL="+site.URL)...))
	if output := got.Stdout + got.Stderr; got.Code != status || strings.Contains(output, frappetest.APISecret) {
		t.Errorf("%s: status %d, want %d and no secret in:\n%s", args, got.Code, status, output)
	}
	if strings.Contains(args, "--json") || status == 0 {
		return got.Stdout
	}
	return got.Stderr
}

func TestFrappeSetupCommand(t *testing.T) {
	t.Parallel()
	site := frappetest.New(t, frappetest.Config{})
	keyFile := testbed.File(t, "key", "\uFEFF"+frappetest.ManagerKey+":"+frappetest.APISecret+" \r\n\r\n")
	setup := "setup --key-file " + keyFile + " --client " + frappetest.Client + " --resource https://mcp.example.com/mcp"

	contains(t, "dry run", runFrappe(t, site, 0, setup+" --dry-run"), "create  field custom_mcp_resource on OAuth Client", "nothing was changed")
	equal(t, "fields after a dry run", len(site.Rows("Custom Field")), 0)
	contains(t, "setup", runFrappe(t, site, 0, setup), "create  binding of client "+frappetest.Client)
	var report struct {
		OK    bool
		Steps []struct{ Action string }
	}
	check(t, json.Unmarshal([]byte(runFrappe(t, site, 0, setup+" --json")), &report))
	equal(t, "second run", []any{report.OK, len(report.Steps), report.Steps[14].Action}, []any{true, 15, "keep"})

	contains(t, "wrong site", runFrappe(t, site, 1, setup+" --json --site other.test"), `"ok": false`, "404")
	contains(t, "no key", runFrappe(t, site, 1, "setup"), "FRAPPE_API_KEY")
	runFrappe(t, site, 1, "setpu")
}

func TestFrappeUserCommand(t *testing.T) {
	t.Parallel()
	site := frappetest.New(t, frappetest.Config{}).Bind(t, "https://mcp.example.com/mcp")
	run := func(status int, args, user string) string {
		return runFrappe(t, site, status, args, "MCP_FRAPPE_USER="+user, "FRAPPE_API_KEY="+frappetest.VerifierKey, "FRAPPE_API_SECRET="+frappetest.APISecret)
	}
	equal(t, "enabled user", run(0, "user", " Alice@example.com "), frappetest.Alice+"\n")
	contains(t, "blank", run(2, "user", " "), "MCP_USER_IDENTITY_MISSING")
	contains(t, "Guest", run(2, "user", "Guest"), "MCP_USER_NOT_FOUND")
	contains(t, "disabled", run(2, "user --json "+frappetest.Bob, frappetest.Alice), `"code": "MCP_USER_DISABLED"`)
	contains(t, "key without the role", runFrappe(t, site, 1, "user "+frappetest.Bob,
		"FRAPPE_API_KEY="+frappetest.PlainKey, "FRAPPE_API_SECRET="+frappetest.APISecret), "MCP Auth Verifier")
	site.Fail("", 502, "")
	contains(t, "site down", run(1, "user", frappetest.Alice), "502")
}
