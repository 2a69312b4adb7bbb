package listfilter

import (
	"errors"
	"net/http"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/sse"
)

var errStray = errors.New("a list came as the answer to another request; the client may have reused an id")

// Guard cuts an answer in which a list turns up that was not asked for. Within a session, servers
// route results by id, so a client that reuses one can have a list sent on a tool call's stream.
// Results may be of any size, so they are watched and not held.
type Guard struct {
	http.ResponseWriter
	Lists jsonrpc.Lists
	// Withheld is told when the answer is cut.
	Withheld func(error)

	split   sse.Splitter
	scanner jsonrpc.Scanner
	cut     bool
}

func (g *Guard) Write(p []byte) (int, error) {
	if !g.cut && g.strays(p) {
		g.cut = true
		g.Withheld(errStray)
	}
	if g.cut {
		return 0, errStray
	}
	return g.ResponseWriter.Write(p)
}

func (g *Guard) strays(p []byte) bool {
	if !sse.IsStream(g.Header()) {
		return g.scan(p)
	}
	for len(p) > 0 {
		kind, data, rest := g.split.Next(p)
		if p = rest; kind == sse.End {
			g.scanner.Reset(nil)
		} else if g.scan(data) {
			return true
		}
	}
	return false
}

func (g *Guard) scan(p []byte) bool {
	g.scanner.Scan(p)
	m, _ := g.scanner.Message()
	return m.Result.HasTools && g.Lists.Tools != nil || m.Result.HasPrompts && g.Lists.Prompts != nil
}

// Unwrap lets [http.ResponseController] flush and set deadlines.
func (g *Guard) Unwrap() http.ResponseWriter { return g.ResponseWriter }
