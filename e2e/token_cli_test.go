package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestTokenCommandPrintsALineThatSignsInItsToken(t *testing.T) {
	t.Parallel()
	text := testbed.Run(t, []string{"mcp-auth", "token"})
	printed := regexp.MustCompile(`(?ms)^  (\S+)$.*^  (token automation sha256:\S+)$`).FindStringSubmatch(text.Stdout)
	if text.Code != 0 || printed == nil {
		t.Fatalf("%+v", text)
	}
	var made struct{ Name, Token, Digest, Caddyfile string }
	script := testbed.Run(t, []string{"mcp-auth", "token", "büro.backup", "--json"})
	if err := json.Unmarshal([]byte(script.Stdout), &made); err != nil || made.Caddyfile != "token "+made.Name+" "+made.Digest {
		t.Fatalf("%v: %+v", err, script)
	}

	caddy := testbed.Start(t, testbed.Site(testbed.NewUpstream(t).Addr, printed[2], made.Caddyfile))
	for name, token := range map[string]string{"automation": printed[1], "büro.backup": made.Token} {
		caddy.Call(t, token, name).Want(t, 200)
		if via := caddy.CallTo(t, name).Via; via != name {
			t.Errorf("signed in as %q, want %q", via, name)
		}
	}
	// The config line is no secret.
	caddy.Call(t, made.Digest, "search").Want(t, 401)
	caddy.Call(t, strings.TrimPrefix(made.Digest, "sha256:"), "search").Want(t, 401)
}

func TestTokenCommandRefusesNamesThatWouldNotLoad(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"OAuth": "reserved", "two words": "letters", "{env.X}": "letters", "": "letters"} {
		if got := testbed.Run(t, []string{"mcp-auth", "token", name}); got.Code != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("%q: %+v", name, got)
		}
	}
}
