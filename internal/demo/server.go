package demo

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// ServerConfig chooses among the ways in which an MCP server may answer. The
// zero value keeps sessions and answers with event streams.
type ServerConfig struct {
	JSON      bool // answer with application/json
	Stateless bool // keep no sessions, which revision 2026-07-28 requires
}

// Numbers is the input of the tools add and divide.
type Numbers struct {
	A float64 `json:"a"`
	B float64 `json:"b"`
}

// NewServer returns the sample MCP server as a Streamable HTTP handler.
func NewServer(cfg ServerConfig) http.Handler {
	server := Tools()
	return mcp.NewStreamableHTTPHandler(
		func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{JSONResponse: cfg.JSON, Stateless: cfg.Stateless, SessionTimeout: time.Hour},
	)
}

// Tools returns the sample MCP server, which knows nothing about sign-in. Its
// tools are add, divide (which fails when b is 0) and whoami.
func Tools() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "calculator", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "add", Description: "Add b to a."}, add)
	mcp.AddTool(server, &mcp.Tool{Name: "divide", Description: "Divide a by b. Fails when b is 0."}, divide)
	mcp.AddTool(server, &mcp.Tool{Name: "whoami", Description: "Show the identity headers that this server received."}, whoami)
	return server
}

func add(_ context.Context, _ *mcp.CallToolRequest, n Numbers) (*mcp.CallToolResult, any, error) {
	return number(n.A + n.B), nil, nil
}

func divide(_ context.Context, _ *mcp.CallToolRequest, n Numbers) (*mcp.CallToolResult, any, error) {
	if n.B == 0 {
		return nil, nil, errors.New("cannot divide by zero")
	}
	return number(n.A / n.B), nil, nil
}

// whoami answers with one "Name: value" line per header, sorted.
func whoami(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	if req.Extra == nil {
		return nil, nil, errors.New("this transport does not show headers to tools")
	}
	identity := http.Header{}
	for name, values := range req.Extra.Header {
		if strings.HasPrefix(name, "X-Mcp-User-") {
			identity[name] = values
		}
	}
	var lines strings.Builder
	err := identity.Write(&lines)
	return text(strings.TrimSpace(strings.ReplaceAll(lines.String(), "\r", ""))), nil, err
}

func number(f float64) *mcp.CallToolResult {
	return text(strconv.FormatFloat(f, 'g', -1, 64))
}

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}
