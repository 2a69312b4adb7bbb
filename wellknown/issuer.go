package wellknown

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
)

// IssuerMetadata is the part of an authorization server's metadata (RFC 8414
// section 2, OpenID Connect Discovery section 3) that matters to MCP.
type IssuerMetadata struct {
	Issuer                            string   `json:"issuer"`
	AuthorizationEndpoint             string   `json:"authorization_endpoint,omitempty"`
	TokenEndpoint                     string   `json:"token_endpoint,omitempty"`
	JWKSURI                           string   `json:"jwks_uri,omitempty"`
	RegistrationEndpoint              string   `json:"registration_endpoint,omitempty"`
	IntrospectionEndpoint             string   `json:"introspection_endpoint,omitempty"`
	ScopesSupported                   []string `json:"scopes_supported,omitempty"`
	CodeChallengeMethodsSupported     []string `json:"code_challenge_methods_supported,omitempty"`
	ClientIDMetadataDocumentSupported bool     `json:"client_id_metadata_document_supported,omitempty"`

	// URL is where the document was found.
	URL string `json:"-"`
}

// IssuerMetadataURLs lists where an issuer's metadata may be, in the order in
// which the MCP specification has clients try them.
func IssuerMetadataURLs(issuer string) ([]string, error) {
	if err := fetch.CheckURL(issuer, true); err != nil {
		return nil, err
	}
	u, err := url.Parse(issuer)
	if err != nil || strings.ContainsAny(issuer, "?#") {
		return nil, errors.New("an issuer URL has no query or fragment (RFC 8414 section 2)")
	}
	const oauth, oidc = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	origin := u.Scheme + "://" + u.Host
	path := strings.TrimSuffix(u.EscapedPath(), "/")
	if path == "" {
		return []string{origin + oauth, origin + oidc}, nil
	}
	return []string{origin + oauth + path, origin + oidc + path, origin + path + oidc}, nil
}

// IssuerFinder finds an issuer's metadata. The zero value is ready to use.
type IssuerFinder struct {
	// Timeout covers the whole search. Default: 5 seconds.
	Timeout time.Duration
	// AllowHTTP admits plain http off loopback.
	AllowHTTP bool
	// Transport makes the requests. Default: a shared connection pool.
	Transport http.RoundTripper
	// Require, when set, passes over a document by returning an error. An
	// issuer's OAuth and OpenID documents need not have the same fields.
	Require func(*IssuerMetadata) error
}

// Find returns the first document at [IssuerMetadataURLs] that names exactly
// this issuer (RFC 8414 section 3.3). The error says what each URL answered.
func (f IssuerFinder) Find(ctx context.Context, issuer string) (*IssuerMetadata, error) {
	urls, err := IssuerMetadataURLs(issuer)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(f.Timeout, fetch.DefaultTimeout))
	defer cancel()

	var failures []error
	for _, u := range urls {
		meta, err := f.read(ctx, u, issuer)
		if err == nil {
			return meta, nil
		}
		failures = append(failures, err)
		if ctx.Err() != nil {
			break
		}
	}
	return nil, fmt.Errorf("finding the issuer's metadata: %w", errors.Join(failures...))
}

func (f IssuerFinder) read(ctx context.Context, docURL, issuer string) (*IssuerMetadata, error) {
	body, err := fetch.Client{Timeout: f.Timeout, AllowHTTP: f.AllowHTTP, Transport: f.Transport}.Get(ctx, docURL)
	if err != nil {
		return nil, err
	}
	meta := &IssuerMetadata{URL: docURL}
	if unmarshalExact(body, meta) != nil {
		return nil, fmt.Errorf("%s is not a JSON metadata document", docURL)
	}
	if meta.Issuer != issuer {
		return nil, fmt.Errorf("%s names the issuer %.256q, not %q; the two must match exactly", docURL, meta.Issuer, issuer)
	}
	if f.Require != nil {
		if err := f.Require(meta); err != nil {
			return nil, fmt.Errorf("%s: %w", docURL, err)
		}
	}
	return meta, nil
}

// unmarshalExact ignores the members that encoding/json would match in another
// letter case (RFC 8414 section 4). All registered names are in lower case.
func unmarshalExact(body []byte, meta *IssuerMetadata) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(body, &members); err != nil {
		return err
	}
	maps.DeleteFunc(members, func(name string, _ json.RawMessage) bool { return name != strings.ToLower(strings.ToUpper(name)) })
	exact, _ := json.Marshal(members)
	return json.Unmarshal(exact, meta)
}
