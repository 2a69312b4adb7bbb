// Command demo shows mcp_auth at work, on loopback and with nothing but Go.
//
// It starts an OAuth issuer, an MCP server, and Caddy between a client and that
// server. It walks through a refused call, the sign-in, a good call and a
// failing one, and then keeps serving until Ctrl-C. With -once it exits after
// the walk. It fails if a step does not go as told.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	once := flag.Bool("once", false, "exit after the walk-through")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*once); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(once bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var s stage
	defer s.close()
	if err := s.start(); err != nil {
		return err
	}
	if err := walk(ctx, &s); err != nil || once {
		return err
	}

	fmt.Printf(`
Still serving. Call a tool with the static token:

  curl %[1]s \
    -H 'Authorization: Bearer %[2]s' \
    -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream' \
    -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"whoami"}}'

Or sign in from MCP Inspector (npx @modelcontextprotocol/inspector), with the
transport Streamable HTTP and the URL

  %[1]s

The call log follows. Ctrl-C stops the demo.
`, s.resource, s.token)
	for {
		select {
		case line := <-s.callLog:
			fmt.Println(line)
		case <-ctx.Done():
			return nil
		}
	}
}
