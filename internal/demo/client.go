package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// RedirectURI is registered but never visited: the code is read off the redirect.
const RedirectURI = "http://127.0.0.1/callback"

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
		AuthorizationCodeFetcher: CodeFetcher(*client),
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{
				ClientName:              "demo client",
				RedirectURIs:            []string{RedirectURI},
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

// CodeFetcher signs the SDK's client in with [Browse].
func CodeFetcher(browser http.Client) auth.AuthorizationCodeFetcher {
	return func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		back, err := Browse(ctx, browser, args.URL)
		if err != nil {
			return nil, err
		}
		q := back.Query()
		return &auth.AuthorizationResult{Code: q.Get("code"), State: q.Get("state"), Iss: q.Get("iss")}, nil
	}
}

// Browse plays a user's browser: it follows redirects from an authorization URL,
// and returns the one that leads back to [RedirectURI] with a code.
func Browse(ctx context.Context, browser http.Client, start string) (*url.URL, error) {
	if browser.Jar == nil {
		browser.Jar, _ = cookiejar.New(nil) // It never fails.
	}
	browser.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if strings.HasPrefix(next.URL.String(), RedirectURI) || len(via) >= 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, start, nil)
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
		page, _ := io.ReadAll(io.LimitReader(resp.Body, 4<<10))
		return nil, fmt.Errorf("the issuer answered %s at %s: %q", resp.Status, resp.Request.URL.Path, page)
	}
	if q := back.Query(); !q.Has("code") {
		return nil, fmt.Errorf("the issuer sent no code: %q, %q", q.Get("error"), q.Get("error_description"))
	}
	return back, nil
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
