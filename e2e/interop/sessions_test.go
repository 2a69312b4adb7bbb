package interop

import (
	"net/http"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// server-everything lets anyone who knows a session's id use it.
func TestSessionBelongsToItsCaller(t *testing.T) {
	t.Parallel()
	const (
		initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25",` +
			`"capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`
		echo = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"message":"mine"}}}`
	)
	start := func(t *testing.T, sse bool) (caddy *testbed.Caddy, owner, other string) {
		t.Parallel()
		upstream, path := everythingServer(t, sse)
		issuer := testbed.NewIssuer(t)
		caddy = testbed.Start(t, siteAt(path, upstream, "issuer "+issuer.URL))
		return caddy, testbed.Bearer(issuer.Token(t, caddy.URL+path, nil)),
			testbed.Bearer(issuer.Token(t, caddy.URL+path, testbed.Claims{"sub": "someone-else"}))
	}

	t.Run("Streamable HTTP", func(t *testing.T) {
		caddy, owner, other := start(t, false)
		session := "Mcp-Session-Id: " + caddy.Post(t, "/mcp", initialize, owner).Want(t, 200).Header.Get("Mcp-Session-Id")
		caddy.Post(t, "/mcp", echo, other, session).Want(t, 404)
		caddy.Do(t, http.MethodDelete, "/mcp", "", other, session).Want(t, 404)
		caddy.Post(t, "/mcp", echo, owner, session).Want(t, 200, "Echo: mine")
	})
	t.Run("HTTP+SSE", func(t *testing.T) {
		caddy, owner, other := start(t, true)
		stream := caddy.Open(t, http.MethodGet, "/sse", "", owner)
		_, messageURL, _ := strings.Cut(stream.Event(t), "data: ")
		messageURL = strings.TrimSpace(messageURL)
		caddy.Post(t, messageURL, initialize, owner).Want(t, 202)
		wantText(t, stream.Event(t), "serverInfo")
		caddy.Post(t, messageURL, echo, other).Want(t, 404)
		caddy.Post(t, messageURL, echo, owner).Want(t, 202)
		wantText(t, stream.Event(t), "Echo: mine")
	})
}
