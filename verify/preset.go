package verify

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Preset is what is known of one product's tokens. It supplies defaults for a
// [JWTConfig], and demands the settings that the product makes necessary.
type Preset struct {
	// Name is the value for [JWTConfig.Preset].
	Name string
	// TokenInfo, if set, is a Google-style tokeninfo endpoint. Such an issuer has
	// opaque access tokens only: it takes an [Introspector] and no [JWT].
	TokenInfo string
	// OpenToAll says that anybody can get a good token, so the caller of Verify
	// must restrict who is let in.
	OpenToAll bool
	// NoScopes says that tokens carry no scopes.
	NoScopes bool

	binding binding
	// audience names the value for Audiences, where the resource cannot be it.
	audience string
	// sharedAudiences are in the tokens of other applications too.
	sharedAudiences []string

	algorithms []string
	groups     []string // a path
	clients    []string // claims, of which the first that is there counts
	email      emailTrust
	// accessMarks are claims of which an access token has one and an ID token
	// none, for issuers that give both the same "aud".
	accessMarks []string

	// address recognises the product by an issuer URL, when no preset is named.
	address *regexp.Regexp
	// form is how a working issuer URL looks, and formHint says it in words.
	form     *regexp.Regexp
	formHint string
	// The remedies for a wrong audience, and for a token that is no signed JWT.
	audHint, opaqueHint string
}

// binding is what ties a token to this server.
type binding int

const (
	// byAudience wants the resource or one of Audiences in "aud".
	byAudience binding = iota
	// byClientInAudience also takes one of Clients there.
	byClientInAudience
	// byClientAlone also takes a token without "aud" that went to one of Clients.
	byClientAlone
)

type emailTrust int

const (
	emailByFlag emailTrust = iota // as "email_verified" says
	emailTrusted
	emailUnused // the user or a foreign tenant can choose it
)

const ownClient = "set clients to the id of a client that you registered for this server alone"

var presets = []Preset{
	{
		Name: "mosaic", algorithms: []string{"EdDSA"}, email: emailTrusted,
		audHint:    "register the resource's exact URL with Better Auth's OAuth provider",
		opaqueHint: "Better Auth signs a JWT only if the client sends the resource parameter",
	},
	{
		Name: "keycloak", groups: []string{"realm_access", "roles"}, sharedAudiences: []string{"account"},
		address: regexp.MustCompile(`/realms/[^/]+$`),
		audHint: "in Keycloak, add an Audience mapper whose Included Custom Audience is the resource to a client scope that the client gets",
	},
	{
		Name: "auth0", groups: []string{"permissions"},
		address: regexp.MustCompile(`\.auth0\.com/?$`),
		form:    regexp.MustCompile(`/$`), formHint: "Auth0's issuer ends in a slash; add it",
		audHint:    "in Auth0, create an API whose Identifier is the resource, and turn on the tenant's Resource Parameter Compatibility Profile",
		opaqueHint: "Auth0 encrypts a token that is for no API: turn on the tenant's Resource Parameter Compatibility Profile, and create an API whose Identifier is the resource",
	},
	{
		Name: "entra", audience: "the Application (client) ID of the API's app registration",
		clients: []string{"azp", "appid"}, accessMarks: []string{"azp", "appid"}, email: emailUnused,
		address:  regexp.MustCompile(`^https://(login\.microsoftonline\.(com|us)|sts\.windows\.net|[^/]+\.ciamlogin\.com)/`),
		form:     regexp.MustCompile(`/[0-9a-f-]{36}/(v2\.0)?$`),
		formHint: "Entra's issuer is https://login.microsoftonline.com/<tenant id>/v2.0, with the tenant's GUID and not a name or common",
		audHint:  "Entra puts the API's Application (client) ID there: set audience to it, and scopes_supported to a scope of that API",
	},
	{
		Name: "okta", accessMarks: []string{"cid"}, sharedAudiences: []string{"api://default"},
		address:  regexp.MustCompile(`\.(okta|oktapreview|okta-emea)\.com(/|$)`),
		form:     regexp.MustCompile(`/oauth2/[^/]+$`),
		formHint: "the tokens of Okta's org server are for Okta alone; use a custom authorization server, https://<org>/oauth2/<server id>",
		audHint:  "in Okta, set the custom authorization server's Audience to the resource",
	},
	{
		Name: "cognito", binding: byClientAlone, groups: []string{"cognito:groups"}, accessMarks: []string{"token_use"},
		address: regexp.MustCompile(`^https://(issuer-)?cognito-idp\.`),
		audHint: `Cognito sends "aud" only with resource binding; without it, use preset cognito and ` + ownClient,
	},
	{
		Name: "google", TokenInfo: "https://oauth2.googleapis.com/tokeninfo", OpenToAll: true, binding: byClientInAudience,
		address:    regexp.MustCompile(`^https://accounts\.google\.com/?$`),
		audHint:    "Google puts the OAuth client's id there; " + ownClient,
		opaqueHint: "Google's access tokens are opaque; use preset google",
	},
	{
		Name: "authentik", binding: byClientInAudience, accessMarks: []string{"azp"},
		address: regexp.MustCompile(`/application/o/[^/]+/?$`),
		form:    regexp.MustCompile(`/$`), formHint: "authentik's issuer ends in a slash; add it",
		audHint:    "authentik puts the provider's Client ID there; use preset authentik and " + ownClient,
		opaqueHint: "in authentik, leave the provider's Encryption Key empty",
	},
	{
		Name:       "authelia",
		audHint:    "in Authelia, add the resource to the client's audience, and set its requested_audience_mode to implicit",
		opaqueHint: "Authelia's tokens are opaque: add introspection, or set the client's access_token_signed_response_alg",
	},
	{
		Name: "zitadel", audience: "the project's id",
		groups: []string{"urn:zitadel:iam:org:project:roles"}, accessMarks: []string{"jti"},
		address:    regexp.MustCompile(`\.zitadel\.cloud$`),
		audHint:    "Zitadel puts the project's id there; set audience to it",
		opaqueHint: "Zitadel's tokens are opaque: add introspection, or set the application's Auth Token Type to JWT",
	},
	{
		Name:    "pocket-id",
		audHint: "in Pocket ID 2.10 or later, add an API whose resource is this one, and give the client access to it",
	},
	{
		Name: "dex", binding: byClientInAudience, NoScopes: true, clients: []string{"azp", "aud"},
		audHint: "Dex puts the client's id there; " + ownClient,
	},
}

// PresetNames lists the presets.
func PresetNames() []string {
	var list []string
	for _, p := range presets {
		list = append(list, p.Name)
	}
	return list
}

// FindPreset returns the preset of that name, and the zero Preset for "".
func FindPreset(name string) (Preset, error) {
	if i := slices.IndexFunc(presets, func(p Preset) bool { return p.Name == name }); i >= 0 {
		return presets[i], nil
	}
	if name == "" {
		return Preset{}, nil
	}
	return Preset{}, fmt.Errorf("preset: %q is not known; choose from %s", name, strings.Join(PresetNames(), ", "))
}

// presetFor returns the preset that cfg names. Without one, a product that the
// URL gives away lends its advice and its caution, and nothing that accepts more.
func presetFor(cfg JWTConfig) (Preset, error) {
	i := slices.IndexFunc(presets, func(p Preset) bool { return p.address != nil && p.address.MatchString(cfg.Issuer) })
	if cfg.Preset != "" || i < 0 {
		return FindPreset(cfg.Preset)
	}
	p := presets[i]
	guess := Preset{
		accessMarks: p.accessMarks, sharedAudiences: p.sharedAudiences,
		form: p.form, formHint: p.formHint, audHint: p.audHint, opaqueHint: p.opaqueHint,
	}
	if p.email == emailUnused {
		guess.email = emailUnused
	}
	return guess, nil
}

// demand returns what cfg lacks for tokens to be tied to this server.
func (p *Preset) demand(cfg JWTConfig) error {
	switch {
	case p.audience != "" && len(cfg.Audiences) == 0:
		return fmt.Errorf("preset %s: its tokens do not name the resource; set audience to %s", p.Name, p.audience)
	case p.binding == byAudience:
		return nil
	case len(cfg.Clients) == 0:
		return fmt.Errorf("preset %s: its tokens do not name the resource; %s", p.Name, ownClient)
	case slices.ContainsFunc(cfg.Clients, isMetadataDocument):
		return fmt.Errorf("preset %s: a client id that is a URL is shared by every server that the client talks to; %s", p.Name, ownClient)
	}
	return nil
}

func (p *Preset) marksAccessToken(c claims) bool {
	return p.accessMarks == nil || c.find(nil, p.accessMarks...) != nil
}

// isMetadataDocument reports whether a client id is a Client ID Metadata Document's URL.
func isMetadataDocument(client string) bool { return strings.HasPrefix(client, "https://") }

// Warnings lists what is allowed in cfg and probably not meant, with remedies.
func (cfg JWTConfig) Warnings() (warnings []string) {
	p, _ := presetFor(cfg)
	if p.form != nil && !p.form.MatchString(cfg.Issuer) {
		warnings = append(warnings, p.formHint)
	}
	for _, client := range cfg.Clients {
		if isMetadataDocument(client) {
			warnings = append(warnings, fmt.Sprintf(`clients: %s is that client's id at every server, so only "aud" ties its tokens to this one`, client))
		}
	}
	for _, aud := range cfg.Audiences {
		if aud == cfg.Issuer || slices.Contains(p.sharedAudiences, aud) || isMetadataDocument(aud) && slices.Contains(cfg.Clients, aud) {
			warnings = append(warnings, fmt.Sprintf(`audience: tokens for other applications name %s too, and will pass; have the issuer put the resource in "aud"`, aud))
		}
	}
	return warnings
}
