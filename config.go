package mcpauth

import "encoding/json"

// Issuer is an authorization server whose access tokens are accepted.
type Issuer struct {
	// The issuer's identifier, exactly as its tokens spell it in `iss`.
	URL Value `json:"url,omitzero"`

	// Where the signing keys are. Default: the `jwks_uri` in the issuer's
	// metadata, else `<url>/jwks`.
	JWKSURI Value `json:"jwks_uri,omitzero"`

	// A file with the key set, read at load, in place of fetching one.
	JWKSFile Value `json:"jwks_file,omitzero"`

	// The signature algorithms to accept. Default: the asymmetric algorithm
	// that fits the key.
	Algorithms List `json:"algorithms,omitzero"`

	// Values of `aud` that are accepted besides the resource.
	Audience List `json:"audience,omitzero"`

	// Accept tokens of these OAuth clients only. Default: any client.
	Clients List `json:"clients,omitzero"`

	// Where this issuer's tokens hold the caller's details.
	Claims Claims `json:"claims,omitzero"`

	// Treat this issuer's addresses as verified.
	TrustEmail bool `json:"trust_email,omitempty"`

	// Allow plain http off loopback when Caddy asks the issuer.
	AllowHTTP bool `json:"allow_http,omitempty"`

	// The clock difference allowed for `exp` and `nbf`. Default: 60s.
	Leeway Value `json:"leeway,omitzero"`

	// How long a key set is used before it is fetched again. Default: 10m.
	JWKSTTL Value `json:"jwks_ttl,omitzero"`

	// The least time between two fetches of the key set. Default: 1m.
	JWKSMinRefresh Value `json:"jwks_min_refresh,omitzero"`

	// How long the issuer may take to answer. Default: 5s.
	Timeout Value `json:"timeout,omitzero"`
}

// Claims names claims. Several names are a path into nested objects.
type Claims struct {
	// Default: `email`.
	Email List `json:"email,omitzero"`
	// Default: `groups`.
	Groups List `json:"groups,omitzero"`
	// Default: `scope`, else `scp`.
	Scope List `json:"scope,omitzero"`
	// Default: `azp`, else `client_id`, else `cid`.
	Client List `json:"client,omitzero"`
}

// Token is a static bearer token, for automations and emergencies.
type Token struct {
	// The name that logs and the upstream see.
	Name Value `json:"name,omitzero"`

	// The token, 16 characters or more, or `sha256:<hex>` of it. A token whose
	// secret is empty is dropped with a warning.
	Secret Value `json:"secret,omitzero"`

	// The token's scopes and groups, for rules and for the upstream.
	Scopes List `json:"scopes,omitzero"`
	Groups List `json:"groups,omitzero"`

	// Passed to the upstream, which decides what they allow.
	Instances List `json:"instances,omitzero"`
	Write     bool `json:"write,omitempty"`
}

// Health is the public health answer.
type Health struct {
	// Guard the health path like any other.
	Off bool `json:"off,omitempty"`

	// Default: /health.
	Path Value `json:"path,omitzero"`

	// The server's version and its MCP revision. Default: null.
	Version  Value `json:"version,omitzero"`
	Protocol Value `json:"protocol,omitzero"`

	// Further members of the answer, of any JSON type.
	Fields map[string]json.RawMessage `json:"fields,omitempty"`

	// A path at which to ask the upstream as well. Its JSON members are merged
	// into the answer, and its failure gives 503.
	Upstream Value `json:"upstream,omitzero"`
}

// CallLog says where the line for each tool call goes.
type CallLog struct {
	// Write no call log.
	Off bool `json:"off,omitempty"`

	// Any Caddy log writer. Default: stdout.
	WriterRaw json.RawMessage `json:"writer,omitempty" caddy:"namespace=caddy.logging.writers inline_key=output"`
}
