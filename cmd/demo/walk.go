package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
)

// toolStep is a call of the walk, and what must come of it.
type toolStep struct {
	title   string
	tool    string
	args    any
	answer  string // a part of it
	outcome string // in the call log
}

var toolSteps = []toolStep{
	{"A good call: add 2 and 3.", "add", demo.Numbers{A: 2, B: 3}, "5", "ok"},
	{
		"A failing call: divide 1 by 0. HTTP says 200; the log says what happened.",
		"divide", demo.Numbers{A: 1}, "cannot divide by zero", "tool_error",
	},
	{"The server learns who is calling from headers.", "whoami", struct{}{}, demo.Email, "ok"},
	{
		"A denied call: add 5000 and 1. The rule stops it at Caddy, and this client tries twice.",
		"add", demo.Numbers{A: 5000, B: 1}, "rules do not allow", "denied",
	},
}

func walk(ctx context.Context, s *stage) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	fmt.Printf("An OAuth issuer runs at %s, and an MCP server that knows\nnothing about sign-in at %s. Caddy guards that server:\n\n", s.issuer, s.server)
	show(strings.ReplaceAll(s.site, "\t", "    "))

	fmt.Print("\n1. A call without a token is refused, and told where to sign in.\n\n")
	if err := callWithoutToken(ctx, s.resource); err != nil {
		return fmt.Errorf("calling without a token: %w", err)
	}

	fmt.Print("\n2. The official Go SDK's client, given only the URL, finds the issuer and signs in.\n\n")
	var requests narrator
	session, err := demo.Connect(ctx, s.resource, demo.ClientConfig{HTTPClient: &http.Client{Transport: &requests}})
	if err != nil {
		return fmt.Errorf("signing in: %w", err)
	}
	defer session.Close()
	requests.quiet.Store(true)

	for i, step := range toolSteps {
		fmt.Printf("\n%d. %s\n\n", i+3, step.title)
		if err := step.run(ctx, session, s.callLog); err != nil {
			return fmt.Errorf("calling %s: %w", step.tool, err)
		}
	}
	return nil
}

func callWithoutToken(ctx context.Context, resource string) error {
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"whoami"}}`
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, resource, strings.NewReader(call))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := new(narrator).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	challenge := resp.Header.Get("WWW-Authenticate")
	show("WWW-Authenticate: " + challenge)
	if resp.StatusCode != http.StatusUnauthorized || !strings.Contains(challenge, "resource_metadata=") {
		return fmt.Errorf("got %s, want 401 with a challenge", resp.Status)
	}
	return nil
}

func (step toolStep) run(ctx context.Context, session *mcp.ClientSession, callLog <-chan string) error {
	var answer string
	attempts := 1
	switch result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: step.tool, Arguments: step.args}); {
	case err == nil:
		answer = demo.Text(result)
	case step.outcome == "denied":
		answer, attempts = err.Error(), 2 // The SDK repeats a request once after any 403.
	default:
		return err
	}
	show("answer: " + strings.ReplaceAll(answer, "\n", "\n        "))
	if !strings.Contains(answer, step.answer) {
		return fmt.Errorf("the answer lacks %q", step.answer)
	}
	for range attempts {
		if err := step.showLine(ctx, callLog); err != nil {
			return err
		}
	}
	return nil
}

func (step toolStep) showLine(ctx context.Context, callLog <-chan string) error {
	select {
	case <-ctx.Done():
		return fmt.Errorf("waiting for the call log: %w", ctx.Err())
	case line := <-callLog:
		show("log:    " + line)
		var logged struct{ Tool, Outcome string }
		if err := json.Unmarshal([]byte(line), &logged); err != nil {
			return fmt.Errorf("reading the call log: %w", err)
		}
		if logged.Tool != step.tool || logged.Outcome != step.outcome {
			return fmt.Errorf("the call log should say %s", step.outcome)
		}
		return nil
	}
}

// narrator is a transport that shows each request and its status, until it is quiet.
type narrator struct{ quiet atomic.Bool }

func (n *narrator) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err == nil && !n.quiet.Load() {
		show(fmt.Sprintf("%d  %-4s http://%s%s", resp.StatusCode, req.Method, req.URL.Host, req.URL.Path))
	}
	return resp, err
}

func show(text string) {
	for line := range strings.Lines(text) {
		fmt.Println("   " + strings.TrimSuffix(line, "\n"))
	}
}
