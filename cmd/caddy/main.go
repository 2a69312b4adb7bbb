// Command caddy is Caddy with its standard modules and mcp_auth: the same
// program that xcaddy builds, for use from a checkout.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddymcpauth/caddy-mcp-auth"
)

func main() {
	caddycmd.Main()
}
