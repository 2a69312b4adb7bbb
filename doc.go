// Package mcpauth is a Caddy module that puts sign-in in front of an MCP
// server: bearer verification, CORS, RFC 9728 discovery and one log line per
// tool call.
//
// It registers the HTTP handler mcp_auth and its Caddyfile directive:
//
//	mcp.example.com {
//		mcp_auth {
//			resource https://mcp.example.com/mcp
//			issuer https://auth.example.com
//		}
//		reverse_proxy localhost:8080 {
//			header_up Host {upstream_hostport}
//		}
//	}
//
// It also registers mcp_discovery, mcp_frappe_oauth and the caddy mcp-auth
// commands.
//
// This package is the Caddy wiring and the request pipeline (serve.go). The
// packages verify, jwks, frappe, wellknown and calllog work without Caddy.
package mcpauth
