// Package wellknown holds the documents that an MCP client reads before it has
// a token: protected resource metadata (RFC 9728), the Bearer challenge that
// points to it (RFC 6750), the issuer's metadata (RFC 8414) and a health
// answer. Every URL comes from configuration, never from a request.
package wellknown

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/fetch"
)

// MetadataPrefix is the path of a resource's metadata, before the resource's
// own path (RFC 9728 section 3.1).
const MetadataPrefix = "/.well-known/oauth-protected-resource"

// ResourceConfig describes a protected resource.
type ResourceConfig struct {
	// URL is the public MCP URL. It is published exactly as given.
	URL string
	// Name is published as resource_name. The default is the URL's host name.
	Name string
	// AuthorizationServers are the issuers. With none there is no metadata.
	AuthorizationServers []string
	// ScopesSupported are the scopes that clients are told to ask for.
	ScopesSupported []string
}

// Metadata is the document of RFC 9728 section 2.
type Metadata struct {
	Resource               string   `json:"resource"`
	AuthorizationServers   []string `json:"authorization_servers"`
	BearerMethodsSupported []string `json:"bearer_methods_supported"`
	ResourceName           string   `json:"resource_name"`
	ScopesSupported        []string `json:"scopes_supported,omitempty"`
}

// Resource is a protected resource. It is immutable.
type Resource struct {
	metadata Metadata
	url      *url.URL
	document Document
}

// NewResource checks cfg and renders the metadata.
func NewResource(cfg ResourceConfig) (*Resource, error) {
	u, err := ParsePublicURL(cfg.URL)
	if err != nil {
		return nil, fmt.Errorf("resource: %w", err)
	}
	for _, server := range cfg.AuthorizationServers {
		if _, err := ParsePublicURL(server); err != nil {
			return nil, fmt.Errorf("issuer: %w", err)
		}
	}
	if err := CheckScopes(cfg.ScopesSupported); err != nil {
		return nil, fmt.Errorf("scopes_supported: %w", err)
	}
	if cfg.Name == "" {
		cfg.Name = u.Hostname()
	}
	r := &Resource{url: u, metadata: Metadata{
		Resource:               cfg.URL,
		AuthorizationServers:   cfg.AuthorizationServers,
		BearerMethodsSupported: []string{"header"},
		ResourceName:           cfg.Name,
		ScopesSupported:        cfg.ScopesSupported,
	}}
	if len(cfg.AuthorizationServers) > 0 {
		if r.document, err = json.Marshal(r.metadata); err != nil {
			return nil, fmt.Errorf("encoding metadata: %w", err)
		}
	}
	return r, nil
}

// ParsePublicURL parses a URL that is advertised to clients: https, or http on
// loopback, without credentials, query or fragment (RFC 8707 section 2, RFC
// 8414 section 2).
func ParsePublicURL(raw string) (*url.URL, error) {
	// Until the URL is known to hold no credentials, errors do not quote it.
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http"):
		return nil, errors.New("not an absolute URL; write it as https://host/path")
	case u.User != nil:
		return nil, errors.New("the URL holds a user name or password; remove it")
	case strings.ContainsAny(raw, "?#"):
		return nil, errors.New("the URL has a query or fragment; remove it")
	case strings.ContainsFunc(raw+u.Host, notTokenChar), strings.Contains(u.Host, "%"): // Host is decoded.
		return nil, fmt.Errorf("%q has a space, quote, backslash or non-ASCII character; percent-encode the path, and write the host in punycode", raw)
	case u.Scheme == "http" && !fetch.IsLoopback(u.Hostname()):
		return nil, fmt.Errorf("%s is plain http off loopback; use https", raw)
	}
	return u, nil
}

// MetadataPath returns the path at which a resource's metadata is served.
func MetadataPath(resource *url.URL) string {
	if path := resource.EscapedPath(); path != "/" {
		return MetadataPrefix + path
	}
	return MetadataPrefix
}

// URL returns the resource identifier, as configured.
func (r *Resource) URL() string { return r.metadata.Resource }

// Name returns the resource's name.
func (r *Resource) Name() string { return r.metadata.ResourceName }

// Origin returns the scheme and host of the resource.
func (r *Resource) Origin() string { return r.url.Scheme + "://" + r.url.Host }

// Host returns the resource's host, with its port if the URL has one.
func (r *Resource) Host() string { return r.url.Host }

// AuthorizationServers returns the advertised issuers. Do not modify them.
func (r *Resource) AuthorizationServers() []string { return r.metadata.AuthorizationServers }

// MetadataURL returns the metadata's public URL, or "" when there is none.
func (r *Resource) MetadataURL() string {
	if r.document == nil {
		return ""
	}
	return r.Origin() + MetadataPath(r.url)
}

// Document is a public JSON document.
type Document []byte

// ServeHTTP writes the document.
func (d Document) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	d.write(w, http.StatusOK, "public, max-age=60")
}

func (d Document) write(w http.ResponseWriter, status int, cacheControl string) {
	h := w.Header()
	h.Set("Content-Type", "application/json")
	h.Set("Content-Length", strconv.Itoa(len(d)))
	h.Set("Cache-Control", cacheControl)
	h.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(d) // A client that left needs no answer.
}
