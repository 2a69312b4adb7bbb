package interop

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const (
	// What every client answers to sampling, and to the first required field of an elicitation.
	sampled  = "a sampled answer"
	elicited = "an elicited answer"

	statefulProtocol  = "2025-11-25"
	statelessProtocol = "2026-07-28"
)

// A client is an official MCP client that was given only an endpoint, and has
// signed in by itself.
type client interface {
	// call takes its arguments as JSON.
	call(t *testing.T, tool, args string) (string, error)
	// progress counts the progress notifications of the last call.
	progress() int
	protocol() string
}

type connector func(t *testing.T, endpoint string) client

func mustCall(t *testing.T, c client, tool, args string) string {
	t.Helper()
	text, err := c.call(t, tool, args)
	if err != nil {
		t.Fatalf("calling %s: %v", tool, err)
	}
	return text
}

// goSDK configures the Go SDK's client.
type goSDK struct {
	stateless bool
	transport http.RoundTripper
}

type goClient struct {
	session  *mcp.ClientSession
	notified atomic.Int32
}

func (sdk goSDK) connect(t *testing.T, endpoint string) client {
	t.Helper()
	httpClient := &http.Client{Transport: sdk.transport}
	signIn, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		Client:              httpClient,
		RequestRefreshToken: true,
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName:              "Go client",
			RedirectURIs:            []string{demo.RedirectURI},
			GrantTypes:              []string{"authorization_code", "refresh_token"},
			TokenEndpointAuthMethod: "none",
		}},
		AuthorizationCodeFetcher: demo.CodeFetcher(http.Client{}),
	})
	must(t, err)

	c := new(goClient)
	options := &mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { c.notified.Add(1) },
		//nolint:staticcheck // sampling is deprecated, but servers still use it
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Model: "none", Role: "assistant", Content: &mcp.TextContent{Text: sampled}}, nil
		},
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			var schema struct{ Required []string }
			if err := json.Unmarshal([]byte(toJSON(t, req.Params.RequestedSchema)), &schema); err != nil {
				return nil, err
			}
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{schema.Required[0]: elicited}}, nil
		},
	}
	protocol := statefulProtocol
	if sdk.stateless {
		protocol = statelessProtocol
	}
	c.session, err = mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1.0.0"}, options).Connect(patient(t),
		&mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: httpClient, OAuthHandler: signIn},
		&mcp.ClientSessionOptions{ProtocolVersion: protocol})
	must(t, err)
	t.Cleanup(func() { c.session.Close() })
	return c
}

func (c *goClient) call(t *testing.T, tool, args string) (string, error) {
	c.notified.Store(0)
	params := &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)}
	params.SetProgressToken(tool)
	result, err := c.session.CallTool(patient(t), params)
	if err != nil {
		return "", err
	}
	if result.IsError {
		return "", errors.New(demo.Text(result))
	}
	return demo.Text(result), nil
}

func (c *goClient) progress() int    { return int(c.notified.Load()) }
func (c *goClient) protocol() string { return c.session.InitializeResult().ProtocolVersion }

// tsSDK configures node/client.js. Major version 1 is @modelcontextprotocol/sdk,
// and 2 is @modelcontextprotocol/client.
type tsSDK struct {
	Major     int  `json:"major"`
	SSE       bool `json:"sse"`
	Stateless bool `json:"stateless"`
}

type tsClient struct {
	commands io.Writer
	pipe     *os.File
	replies  *json.Decoder

	connected, last tsReply
}

type tsReply struct {
	Authorize, Error, Protocol, Text string
	Tools                            []string
	Progress                         int
}

func (sdk tsSDK) connect(t *testing.T, endpoint string) client { return sdk.start(t, endpoint) }

func (sdk tsSDK) start(t *testing.T, endpoint string) *tsClient {
	t.Helper()
	cmd := node(t.Context(), t, "node/client.js", toJSON(t, struct {
		tsSDK
		Endpoint string `json:"endpoint"`
		Redirect string `json:"redirect"`
		Sampled  string `json:"sampled"`
		Elicited string `json:"elicited"`
	}{sdk, endpoint, demo.RedirectURI, sampled, elicited}))
	stdin, err := cmd.StdinPipe()
	must(t, err)
	replies, stdout, err := os.Pipe()
	must(t, err)
	defer stdout.Close()
	t.Cleanup(func() { replies.Close() })
	cmd.Stdout = stdout
	background(t, cmd)

	c := &tsClient{commands: stdin, pipe: replies, replies: json.NewDecoder(replies)}
	c.connected, err = c.do(t, `{"do":"connect"}`)
	must(t, err)
	return c
}

func (c *tsClient) do(t *testing.T, command string) (tsReply, error) {
	t.Helper()
	_, err := fmt.Fprintln(c.commands, command)
	must(t, cmp.Or(err, c.pipe.SetReadDeadline(time.Now().Add(testbed.Patience))))
	var reply tsReply
	must(t, c.replies.Decode(&reply))
	switch {
	case reply.Authorize != "":
		back, err := demo.Browse(patient(t), http.Client{}, reply.Authorize)
		must(t, err)
		return c.do(t, fmt.Sprintf(`{"callback":%q}`, back))
	case reply.Error != "":
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

func (c *tsClient) call(t *testing.T, tool, args string) (text string, err error) {
	t.Helper()
	c.last, err = c.do(t, fmt.Sprintf(`{"do":"call","tool":%q,"args":%s}`, tool, args))
	return c.last.Text, err
}

func (c *tsClient) progress() int    { return c.last.Progress }
func (c *tsClient) protocol() string { return c.connected.Protocol }

func (c *tsClient) tools(t *testing.T) []string {
	t.Helper()
	reply, err := c.do(t, `{"do":"list"}`)
	must(t, err)
	return reply.Tools
}
