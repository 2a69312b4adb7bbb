//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// arm is one proxy under test.
type arm struct {
	name string
	// directive is what a Caddy arm has in front of its reverse_proxy.
	directive string
	without   string
	// program and command are for the other products.
	program string
	command func(l *lab, p *proxy) ([]string, error)
	// logs says that every call must leave one line on stdout.
	logs bool
}

const signIn = `
	resource ` + resource + `
	issuer {$ISSUER}`

var (
	bare       = arm{name: "bare"}
	defaults   = arm{name: "mcp_auth", logs: true, directive: "mcp_auth {" + signIn + "\n}"}
	withStatic = arm{name: "mcp_auth", logs: true, directive: "mcp_auth {" + signIn + "\ntoken ci " + staticToken + "\n}"}
	everything = arm{name: "everything", logs: true, directive: "mcp_auth {" + signIn + allOptions() + "\n}"}
	baseline   = arm{name: "straightforward", logs: true, directive: "straightforward {$ISSUER}"}
	oauthProxy = arm{name: "oauth2-proxy", program: "oauth2-proxy", command: oauthProxyCommand}
	haproxy    = arm{name: "HAProxy", program: "haproxy", command: haproxyCommand}
)

// allOptions adds rules, a rate limit that is never reached, and the assertion.
// Sessions, metrics and the call log are always on.
func allOptions() string {
	options := "\nassertion\nrate_limit 1000000 1m\nscopes notes:read\nallow {\nemails *@example.com\n}\n"
	for _, verb := range verbs {
		options += "tool " + verb + "_* {\nscopes notes:read\n}\n"
	}
	return options
}

// A Caddy arm gets the reverse_proxy settings of examples/Caddyfile, but for those it is without.
const (
	requestBuffers  = "request_buffers 4KiB\n"
	idleConnections = "transport http {\nkeepalive_idle_conns_per_host 256\n}\n"
	proxySettings   = requestBuffers + idleConnections
)

var plainBare, plainDefaults = bare.lacking("plain bare", proxySettings), defaults.lacking("plain mcp_auth", proxySettings)

func (a arm) lacking(name, settings string) arm {
	a.name, a.without = name, settings
	return a
}

const caddyfile = `{
	admin %[1]s
	persist_config off
	grace_period 1s
}
http://:%[2]s {
	bind 127.0.0.1
	%[3]s
	reverse_proxy %[4]s {
		header_up Host {upstream_hostport}
		%[5]s
	}
}
`

func caddyCommand(l *lab, p *proxy) ([]string, error) {
	_, port, _ := strings.Cut(p.addr, ":")
	config := filepath.Join(p.dir, "Caddyfile")
	content := fmt.Sprintf(caddyfile, p.admin, port, p.arm.directive, l.upstream.Listener.Addr(), strings.Replace(proxySettings, p.arm.without, "", 1))
	return []string{"run", "--config", config}, os.WriteFile(config, []byte(content), 0o600)
}

func oauthProxyCommand(l *lab, p *proxy) ([]string, error) {
	return []string{
		"--http-address", p.addr, "--upstream", l.upstream.URL, "--provider", "oidc", "--oidc-issuer-url", l.issuer.server.URL,
		"--client-id", resource, "--client-secret", "unused", "--cookie-secret", "0123456789abcdef0123456789abcdef",
		"--email-domain", "*", "--skip-jwt-bearer-tokens",
	}, nil
}

// HAProxy checks the signature, iss, aud and exp. It reads no body and logs nothing.
const haproxyConfig = `global
	nbthread 1
	maxconn 1000
defaults
	mode http
	timeout connect 5s
	timeout client 10m
	timeout server 10m
frontend mcp
	bind %[1]s
	http-request set-var(txn.token) http_auth_bearer
	http-request set-var(txn.now) date
	http-request deny deny_status 401 unless { var(txn.token),jwt_verify(RS256,"%[2]s") -m int 1 }
	http-request deny deny_status 401 unless { var(txn.token),jwt_payload_query('$.iss') -m str %[3]s }
	http-request deny deny_status 401 unless { var(txn.token),jwt_payload_query('$.aud') -m str %[4]s }
	http-request deny deny_status 401 unless { var(txn.token),jwt_payload_query('$.exp','int'),sub(txn.now) -m int gt 0 }
	http-request set-header X-User %%[var(txn.token),jwt_payload_query('$.sub')]
	http-request del-header Authorization
	default_backend upstream
backend upstream
	http-reuse always
	server mcp %[5]s
`

func haproxyCommand(l *lab, p *proxy) ([]string, error) {
	key, config := filepath.Join(p.dir, "key.pem"), filepath.Join(p.dir, "haproxy.cfg")
	if err := os.WriteFile(key, l.issuer.rsaPEM, 0o600); err != nil {
		return nil, err
	}
	content := fmt.Sprintf(haproxyConfig, p.addr, key, l.issuer.server.URL, resource, l.upstream.Listener.Addr())
	return []string{"-db", "-f", config}, os.WriteFile(config, []byte(content), 0o600)
}
