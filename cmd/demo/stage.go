package main

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddymcpauth/caddy-mcp-auth"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
)

// globalOptions keep this Caddy apart from any other on the machine, and quiet
// but for mcp_auth's own warnings.
const globalOptions = `{
	admin off
	persist_config off
	storage file_system %q
	default_bind 127.0.0.1
	grace_period 1s
	log {
		include http.handlers.mcp_auth
		level WARN
	}
}

`

const site = `%[1]s {
	mcp_auth {
		resource %[1]s/mcp
		service calculator
		issuer %[2]s
		scopes calculate
		token curl %[3]s
		allowed_origins http://localhost:6274 http://127.0.0.1:6274
		call_log net %[4]s
		tool add {
			when "args.a <= 1000 && args.b <= 1000"
		}
		tool *
	}
	reverse_proxy %[5]s {
		header_up Host {upstream_hostport}
	}
}
`

// stage is everything that the demo runs.
type stage struct {
	issuer, server string // URLs
	resource       string // the MCP URL at Caddy
	site           string // the Caddyfile's site block
	token          string // the static token
	callLog        chan string

	closers []func() error
}

func (s *stage) start() error {
	var listeners [4]net.Listener
	for i := range listeners {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return fmt.Errorf("listening on loopback: %w", err)
		}
		listeners[i] = ln
		s.closers = append(s.closers, ln.Close)
	}
	issuerAt, serverAt, logAt, caddyAt := listeners[0], listeners[1], listeners[2], listeners[3]

	s.issuer, s.server, s.resource = origin(issuerAt), origin(serverAt), origin(caddyAt)+"/mcp"
	issuer, err := demo.NewIssuer(s.issuer)
	if err != nil {
		return err
	}
	serve(issuerAt, issuer)
	// Without sessions, one curl command is a whole conversation.
	serve(serverAt, demo.NewServer(demo.ServerConfig{JSON: true, Stateless: true}))
	s.callLog = make(chan string)
	go s.receiveCallLog(logAt)

	s.token = rand.Text()
	s.site = fmt.Sprintf(site, origin(caddyAt), s.issuer, s.token, logAt.Addr(), serverAt.Addr())
	// That listener only chose a port. Caddy makes its own.
	if err := caddyAt.Close(); err != nil {
		return err
	}
	return s.startCaddy()
}

func (s *stage) startCaddy() error {
	dir, err := os.MkdirTemp("", "mcp-auth-demo")
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { return os.RemoveAll(dir) })
	// Caddy keeps its instance id in the data directory, whatever the storage.
	if err := os.Setenv("XDG_DATA_HOME", dir); err != nil {
		return err
	}
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(fmt.Sprintf(globalOptions, dir)+s.site), nil)
	if err != nil {
		return fmt.Errorf("reading the Caddyfile: %w", err)
	}
	if err := caddy.Load(config, true); err != nil {
		return fmt.Errorf("starting Caddy: %w", err)
	}
	s.closers = append(s.closers, caddy.Stop)
	return nil
}

func (s *stage) receiveCallLog(ln net.Listener) {
	for {
		conn, err := ln.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				s.callLog <- lines.Text()
			}
		}()
	}
}

func (s *stage) close() {
	for _, closer := range slices.Backward(s.closers) {
		_ = closer() // the process is about to end
	}
}

func origin(ln net.Listener) string { return "http://" + ln.Addr().String() }

// serve answers on ln until it is closed.
func serve(ln net.Listener, h http.Handler) {
	server := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(ln) }()
}
