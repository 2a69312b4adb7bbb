package demo

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// redirectURI is registered but never visited: the code is read off the redirect.
const redirectURI = "http://127.0.0.1/callback"

// ClientConfig adjusts [Connect]. The zero value is the SDK's default client.
type ClientConfig struct {
	// HTTPClient makes every request, the sign-in's included.
	HTTPClient *http.Client
	// Protocol is the MCP revision to ask for. Default: the SDK's newest.
	Protocol string
	// Options are handed to the SDK's client.
	Options *mcp.ClientOptions
}

// Connect opens a session of the official Go SDK's client. Given only the MCP
// endpoint, the SDK's own OAuth handler finds the issuer, registers and signs
// in. No browser is involved, so the issuer must approve without a page.
func Connect(ctx context.Context, endpoint string, cfg ClientConfig) (*mcp.ClientSession, error) {
	client := cmp.Or(cfg.HTTPClient, http.DefaultClient)
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		Client:                   client,
		AuthorizationCodeFetcher: codeFetcher(*client),
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{
				ClientName:              "demo client",
				RedirectURIs:            []string{redirectURI},
				GrantTypes:              []string{"authorization_code", "refresh_token"},
				TokenEndpointAuthMethod: "none",
			},
		},
	})
	if err != nil {
		return nil, fmt.Errorf("setting up OAuth: %w", err)
	}
	return mcp.NewClient(&mcp.Implementation{Name: "demo-client", Version: "1.0.0"}, cfg.Options).Connect(ctx,
		&mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: client, OAuthHandler: handler},
		&mcp.ClientSessionOptions{ProtocolVersion: cfg.Protocol})
}

// codeFetcher plays the browser: it follows redirects until one leads back to the client.
func codeFetcher(browser http.Client) auth.AuthorizationCodeFetcher {
	browser.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if strings.HasPrefix(next.URL.String(), redirectURI) || len(via) >= 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, args.URL, nil)
		if err != nil {
			return nil, err
		}
		resp, err := browser.Do(req)
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		back, err := resp.Location()
		if err != nil {
			return nil, fmt.Errorf("the issuer answered %s: %w", resp.Status, err)
		}
		q := back.Query()
		if !q.Has("code") {
			return nil, fmt.Errorf("the issuer sent no code: %q, %q", q.Get("error"), q.Get("error_description"))
		}
		return &auth.AuthorizationResult{Code: q.Get("code"), State: q.Get("state"), Iss: q.Get("iss")}, nil
	}
}

// Text returns the text parts of a tool's result.
func Text(result *mcp.CallToolResult) string {
	var b strings.Builder
	for _, content := range result.Content {
		if t, ok := content.(*mcp.TextContent); ok {
			b.WriteString(t.Text)
		}
	}
	return b.String()
}
