package mcpauth

import "github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

// Issuer is an authorization server whose access tokens are accepted.
type Issuer struct {
	// The issuer's identifier, exactly as its tokens spell it in `iss`.
	URL Value `json:"url,omitzero"`

	// The product that the issuer runs: mosaic, keycloak, auth0, entra, okta,
	// cognito, google, authentik, authelia, zitadel, pocket-id or dex. It
	// supplies defaults for the other options, and demands the necessary ones.
	Preset Value `json:"preset,omitzero"`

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

	// The time between refreshes of the key set. Default: 10m.
	JWKSTTL Value `json:"jwks_ttl,omitzero"`

	// The pause after a failed fetch, and between fetches for an unknown `kid`.
	// Default: 1m.
	JWKSMinRefresh Value `json:"jwks_min_refresh,omitzero"`

	// How long the issuer may take to answer. Default: 5s.
	Timeout Value `json:"timeout,omitzero"`

	// Ask the issuer about opaque tokens, and whether its JWTs were revoked
	// (RFC 7662). At most one issuer may have it.
	Introspection *Introspection `json:"introspection,omitempty"`
}

// Introspection is how to ask an issuer about its tokens.
type Introspection struct {
	// The endpoint. Default: the `introspection_endpoint` in the issuer's metadata.
	URL Value `json:"url,omitzero"`

	// A confidential client at the issuer, sent as HTTP Basic. Required, except
	// with the google preset.
	ClientID     Value `json:"client_id,omitzero"`
	ClientSecret Value `json:"client_secret,omitzero"`

	// How long an answer is reused, and so how long a revoked token may still
	// pass. 0 asks on every request. Default: 10s.
	CacheTTL Value `json:"cache_ttl,omitzero"`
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

func (h *Handler) parseIssuer(d *caddyfile.Dispenser) error {
	var i Issuer
	if err := values(d, "<url>", &i.URL); err != nil {
		return err
	}
	err := block{
		"preset":           value(&i.Preset, "<name>"),
		"introspection":    once(i.parseIntrospection),
		"jwks_uri":         value(&i.JWKSURI, "<url>"),
		"jwks_file":        value(&i.JWKSFile, "<path>"),
		"algorithms":       list(&i.Algorithms, "<alg>"),
		"audience":         list(&i.Audience, "<value>"),
		"clients":          list(&i.Clients, "<id>"),
		"claim":            repeated(i.Claims.parse),
		"trust_email":      flag(&i.TrustEmail),
		"allow_http":       flag(&i.AllowHTTP),
		"leeway":           value(&i.Leeway, "<duration>"),
		"jwks_ttl":         value(&i.JWKSTTL, "<duration>"),
		"jwks_min_refresh": value(&i.JWKSMinRefresh, "<duration>"),
		"timeout":          value(&i.Timeout, "<duration>"),
	}.parse(d, "issuer")
	h.Issuers = append(h.Issuers, i)
	return err
}

func (i *Issuer) parseIntrospection(d *caddyfile.Dispenser) error {
	in := new(Introspection)
	i.Introspection = in
	switch args := d.RemainingArgs(); len(args) {
	case 0:
	case 1:
		in.URL = Text(args[0])
	default:
		return usageError(d, "introspection", "[<url>] { ... }")
	}
	return block{
		"client_id":     value(&in.ClientID, "<id>"),
		"client_secret": value(&in.ClientSecret, "<secret>"),
		"cache_ttl":     value(&in.CacheTTL, "<duration>"),
	}.parse(d, "introspection")
}

func (c *Claims) parse(d *caddyfile.Dispenser) error {
	args := d.RemainingArgs()
	if len(args) < 2 {
		return usageError(d, "claim", "email|groups|scope|client <name>...")
	}
	path, known := map[string]*List{"email": &c.Email, "groups": &c.Groups, "scope": &c.Scope, "client": &c.Client}[args[0]]
	switch {
	case !known:
		return d.Errf("claim: unknown kind %q; the kinds are email, groups, scope, client", args[0])
	case *path != nil:
		return d.Errf("issuer: claim %s is given twice; keep one line", args[0])
	}
	*path = args[1:]
	return nil
}
