package testbed

import (
	"encoding/json"
	"net"
	"regexp"
	"strings"
	"testing"
)

// Site returns the Caddyfile of one site, guarded by mcp_auth with these lines
// of options besides its resource, in front of the upstream at that address.
func Site(upstream string, options ...string) string {
	return `{{url}} {
	mcp_auth {
		resource {{url}}/mcp
		` + strings.Join(options, "\n\t\t") + `
	}
	reverse_proxy ` + upstream + ` {
		header_up Host {upstream_hostport}
	}
}
`
}

// globals keep a test's Caddy on loopback, and away from ACME and the trust store.
var globals = []string{
	"default_bind 127.0.0.1",
	"auto_https disable_redirects",
	"local_certs",
	"skip_install_trust",
	"grace_period 1s",
}

var globalBlock = regexp.MustCompile(`\A(\s|#.*\n)*\{[ \t]*\r?\n`)

// prepare returns config as Caddy is to get it, and the name of its adapter.
func (c *Caddy) prepare(t testing.TB, config string) (text, adapter string) {
	t.Helper()
	_, port, err := net.SplitHostPort(c.Addr)
	must(t, err)
	config = strings.NewReplacer("{{url}}", c.URL, "{{addr}}", c.Addr, "{{port}}", port, "{{dir}}", c.Dir).Replace(config)
	if json.Valid([]byte(config)) {
		checkListeners(t, config)
		return config, ""
	}

	if !globalBlock.MatchString(config) {
		config = "{\n}\n" + config
	}
	at := len(globalBlock.FindString(config))
	var added strings.Builder
	for _, option := range globals {
		name, _, _ := strings.Cut(option, " ")
		if !strings.Contains(config, name) {
			added.WriteString("\t" + option + "\n")
		}
	}
	return config[:at] + added.String() + config[at:], "caddyfile"
}

func checkListeners(t testing.TB, config string) {
	t.Helper()
	var parsed struct {
		Apps struct {
			HTTP struct {
				Servers map[string]struct{ Listen []string }
			}
		}
	}
	must(t, json.Unmarshal([]byte(config), &parsed))
	for name, server := range parsed.Apps.HTTP.Servers {
		for _, addr := range server.Listen {
			if !strings.HasPrefix(addr, "127.0.0.1:") {
				t.Fatalf("server %s listens on %s: use {{addr}}", name, addr)
			}
		}
	}
}
