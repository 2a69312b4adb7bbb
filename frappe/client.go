package frappe

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/ascii"
)

// oauthClient is a row of OAuth Client.
type oauthClient struct {
	Name         string `json:"name"`
	ID           string `json:"client_id"`
	Secret       string `json:"client_secret"`
	Scopes       string `json:"scopes"`
	GrantType    string `json:"grant_type"`
	ResponseType string `json:"response_type"`
	Resource     string `json:"custom_mcp_resource"`
}

func (c *oauthClient) bound() bool { return c != nil && strings.TrimSpace(c.Resource) != "" }

// findClient returns the client that Frappe would take id for, or nil. On a
// site without the Custom Field, every client is blank.
func (s *Site) findClient(ctx context.Context, id string, moreFields ...string) (*oauthClient, error) {
	fields := append([]string{resourceField, "name", "client_id", "scopes", "grant_type", "response_type"}, moreFields...)
	for _, key := range []string{"name", "client_id"} {
		rows, err := list[oauthClient](ctx, s, docClient, fields, equals(key, id))
		if isMissingField(err) {
			rows, err = list[oauthClient](ctx, s, docClient, fields[1:], equals(key, id))
		}
		if err != nil {
			return nil, err
		}
		if len(rows) == 1 {
			return &rows[0], nil
		}
	}
	return nil, nil
}

// codeClient returns the client with that name or id, if it can use the code flow.
func (s *Site) codeClient(ctx context.Context, id string) (*oauthClient, error) {
	client, err := s.findClient(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case client == nil || client.Name != id && client.ID != id:
		return nil, errors.New("the site has no such OAuth Client; copy its App Client ID into client_id")
	case !strings.Contains(ascii.Lower(client.GrantType), "authorization code") || !strings.Contains(ascii.Lower(client.ResponseType), "code"):
		return nil, fmt.Errorf("the OAuth Client %q does not use codes; set its Grant Type to Authorization Code and its Response Type to Code", client.Name)
	}
	return client, nil
}
