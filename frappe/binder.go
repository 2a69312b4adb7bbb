package frappe

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/cors"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

const (
	oauthPrefix   = "/api/method/frappe.integrations.oauth2."
	authorizePath = oauthPrefix + "authorize"
	approvePath   = oauthPrefix + "approve"
	tokenPath     = oauthPrefix + "get_token"
	revokePath    = oauthPrefix + "revoke_token"
	metadataPath  = "/.well-known/oauth-authorization-server"
)

// BinderConfig describes a [Binder].
type BinderConfig struct {
	// Site needs a key with [BinderRole]. With BindingOff, [VerifierRole] will
	// do, and so will no key, but then client secrets cannot be checked.
	Site SiteConfig
	// Issuer is the site's public root. Default: Site.URL.
	Issuer string
	// BindingOff leaves codes and tokens to the mcp_identity app on the site.
	BindingOff bool
}

// Binder stands in front of a site's OAuth endpoints. For a client with an MCP
// Resource, it demands that resource and PKCE, and writes the resource on each
// code and token before the client sees it. A [Verifier] accepts nothing else,
// so a way around the Binder, or a crash, yields no token that counts. It keeps
// no state, and any number may serve one site.
type Binder struct {
	site    *Site // nil without a key
	issuer  string
	binding bool
}

// Next passes a request on to the site.
type Next func(http.ResponseWriter, *http.Request) error

// NewBinder checks cfg. It makes no request.
func NewBinder(cfg BinderConfig) (b *Binder, err error) {
	b = &Binder{binding: !cfg.BindingOff}
	if b.binding || cfg.Site.APIKey != "" || cfg.Site.APISecret != "" {
		if b.site, err = NewSite(cfg.Site); err != nil {
			return nil, err
		}
	}
	if b.issuer, err = CanonicalIssuer(cmp.Or(cfg.Issuer, cfg.Site.URL)); err != nil {
		return nil, fmt.Errorf("issuer_url: %w", err)
	}
	return b, nil
}

// CarriesSecrets reports whether a request or its answer may hold a code or a
// token in a URL, under any of the spellings that Frappe accepts.
func CarriesSecrets(r *http.Request) bool {
	const module = "frappe.integrations.oauth2."
	return strings.Contains(r.URL.Path, module) || strings.Contains(r.URL.RawQuery, "cmd="+module)
}

// Serve answers a request, or passes it to next. A [*Refusal] that it returns
// has been written, and is for the log; any other error is next's.
func (b *Binder) Serve(w http.ResponseWriter, r *http.Request, next Next) error {
	if r.URL.Path == authorizePath && r.Method == http.MethodGet {
		next = backFromLogin(next)
	}
	var err error
	switch path, post := r.URL.Path, r.Method == http.MethodPost; {
	case path == metadataPath:
		err = b.metadata(w, r, next)
	case (path == authorizePath || path == approvePath) && b.binding && r.Method != http.MethodOptions:
		err = b.authorize(w, r, next)
	case path == tokenPath && post:
		err = b.token(w, r, next)
	case path == revokePath && post:
		err = b.revoke(w, r, next)
	default:
		err = next(w, r)
	}
	if no, ok := errors.AsType[*Refusal](err); ok {
		no.write(w)
	}
	return err
}

// Refusal is an OAuth error (RFC 6749 section 5.2) that a [Binder] answered
// with. No field holds anything of the request.
type Refusal struct {
	Status      int    `json:"status_code"`
	Code        string `json:"error"`
	Description string `json:"error_description"`
	// Err is the site's failure, when Status is 503.
	Err error `json:"-"`
}

func (r *Refusal) Error() string { return r.Code + ": " + r.Description }

// Unwrap returns r.Err.
func (r *Refusal) Unwrap() error { return r.Err }

func (r *Refusal) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	switch r.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="OAuth client"`)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "5")
	}
	w.WriteHeader(r.Status)
	_ = json.NewEncoder(w).Encode(r) // A client that left needs no answer.
}

// The error codes of RFC 6749 and RFC 8707 that several checks share.
const (
	invalidRequest = "invalid_request"
	invalidGrant   = "invalid_grant"
	invalidTarget  = "invalid_target"
)

func refuse(code, description string) error {
	return &Refusal{Status: http.StatusBadRequest, Code: code, Description: description}
}

func siteFailed(err error) error {
	return &Refusal{http.StatusServiceUnavailable, "temporarily_unavailable", ReasonUnavailable.Description(), err}
}

// nativeMetadata is what is read of the site's own document.
type nativeMetadata struct {
	RegistrationEndpoint string   `json:"registration_endpoint"`
	TokenMethods         []string `json:"token_endpoint_auth_methods_supported"`
}

// metadata serves RFC 8414's document, which v15 lacks. It leaves out Frappe's
// introspection endpoint, which admits anyone and calls expired tokens active,
// against RFC 7662 sections 2.1 and 2.2.
func (b *Binder) metadata(w http.ResponseWriter, r *http.Request, next Next) error {
	if r.Method != http.MethodGet && r.Method != http.MethodHead && !cors.IsPreflight(r) {
		return next(w, r)
	}
	cors.Set(w.Header(), cors.Any)
	if cors.IsPreflight(r) {
		cors.Preflight(w, r)
		return nil
	}
	var native nativeMetadata
	if answer, err := hold(r, next); err != nil || !answer.decode(&native) {
		native = nativeMetadata{}
	}
	// A site that lists client_secret_post is one that checks secrets itself.
	methods := []string{"none"}
	if b.site != nil || slices.Contains(native.TokenMethods, "client_secret_post") {
		methods = append(methods, "client_secret_basic", "client_secret_post")
	}
	document := struct {
		wellknown.IssuerMetadata
		Revocation        string   `json:"revocation_endpoint"`
		UserInfo          string   `json:"userinfo_endpoint"`
		ResponseTypes     []string `json:"response_types_supported"`
		ResponseModes     []string `json:"response_modes_supported"`
		GrantTypes        []string `json:"grant_types_supported"`
		TokenMethods      []string `json:"token_endpoint_auth_methods_supported"`
		RevocationMethods []string `json:"revocation_endpoint_auth_methods_supported"`
	}{
		wellknown.IssuerMetadata{
			Issuer: b.issuer, AuthorizationEndpoint: b.issuer + authorizePath, TokenEndpoint: b.issuer + tokenPath,
			CodeChallengeMethodsSupported: []string{"S256"},
		},
		b.issuer + revokePath, b.issuer + oauthPrefix + "openid_profile",
		[]string{"code"}, []string{"query"}, []string{"authorization_code", "refresh_token"}, methods, methods,
	}
	// The site's other apps keep dynamic registration, if it offers that.
	if native.RegistrationEndpoint != "" {
		document.RegistrationEndpoint = b.issuer + oauthPrefix + "register_client"
	}
	encoded, err := json.Marshal(document)
	if err == nil {
		wellknown.Document(encoded).ServeHTTP(w, r)
	}
	return err
}
