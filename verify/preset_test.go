package verify_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

const entraURL = "https://login.microsoftonline.com/00000000-1111-2222-3333-444444444444/v2.0"

// withDemands is the least config for a preset.
func withDemands(preset string) verify.JWTConfig {
	cfg := verify.JWTConfig{Issuer: "https://idp.test/", Resource: guardedURL, Preset: preset}
	switch preset {
	case "entra", "zitadel":
		cfg.Audiences = []string{"api-id"}
	case "cognito", "google", "authentik", "dex":
		cfg.Clients = []string{"c1"}
	}
	return cfg
}

// The tokens are written from each product's documentation or source.
func TestPresetsReadTheirIssuersTokens(t *testing.T) {
	type caller struct {
		Client, Scopes, Groups, Email string
		Verified                      bool
	}
	list := func(items ...string) []string { return items }
	cases := map[string]struct {
		access members
		want   caller
		// idToken turns the access token into the ID token, where they differ.
		idToken members
		remedy  string
	}{
		"mosaic": {members{"azp": "c1", "scope": "a b", "email": "e@x"}, caller{"c1", "a b", "", "e@x", true}, nil, "Better Auth"},
		"keycloak": {
			members{"aud": list("account", guardedURL), "typ": "Bearer", "azp": "c1", "scope": "a", "realm_access": members{"roles": list("r")}},
			caller{"c1", "a", "r", "", false}, members{"typ": "ID"}, "Audience mapper",
		},
		"auth0": {members{"azp": "c1", "permissions": list("p:1")}, caller{"c1", "", "p:1", "", false}, nil, "Resource Parameter"},
		"entra": {
			members{"aud": "api-id", "appid": "c1", "scp": "a b", "groups": list("g"), "email": "e@x", "email_verified": true},
			caller{"c1", "a b", "g", "", false}, members{"appid": nil, "scp": nil}, "Application (client) ID",
		},
		"okta": {members{"cid": "c1", "scp": list("a", "b")}, caller{"c1", "a b", "", "", false}, members{"cid": nil}, "custom authorization server"},
		"cognito": {
			members{"aud": nil, "token_use": "access", "client_id": "c1", "scope": "s/a", "cognito:groups": list("g")},
			caller{"c1", "s/a", "g", "", false}, members{"token_use": "id"}, "resource binding",
		},
		"authentik": {
			members{"aud": "c1", "azp": "c1", "groups": list("g"), "email": "e@x", "email_verified": false},
			caller{"c1", "", "g", "", false}, members{"azp": nil}, "Client ID",
		},
		"authelia": {members{"client_id": "c1", "scp": list("a")}, caller{"c1", "a", "", "", false}, nil, "requested_audience_mode"},
		"zitadel": {
			members{"aud": list("c1", "api-id"), "jti": "1", "client_id": "c1", "urn:zitadel:iam:org:project:roles": members{"r2": members{}, "r1": members{}}},
			caller{"c1", "", "r1 r2", "", false}, members{"jti": nil}, "project's id",
		},
		"pocket-id": {members{"client_id": "c1", "scope": "a", "scp": list("a")}, caller{"c1", "a", "", "", false}, nil, "Pocket ID"},
		"dex":       {members{"aud": "c1", "groups": list("g"), "email": "e@x", "email_verified": true}, caller{"c1", "", "g", "e@x", true}, nil, "client's id"},
	}
	for _, name := range verify.PresetNames() {
		if name == "google" {
			continue // It signs no access token: see TestGoogleTokenInfo.
		}
		t.Run(name, func(t *testing.T) {
			c, i := cases[name], newTenant(t, withDemands(name))
			v := combine(t, nil, i)
			id := passes(t, v, i.issue(c.access))
			got := caller{id.Client, strings.Join(id.Scopes, " "), strings.Join(id.Groups, " "), id.Email, id.EmailVerified}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
			changed := func(changes members) string {
				all := maps.Clone(c.access)
				maps.Copy(all, changes)
				return i.issue(all)
			}
			if c.idToken != nil {
				fails(t, v, changed(c.idToken), verify.ReasonTyp)
			}
			// No preset lets another application's token through.
			for _, aud := range []any{"other", []string{}, 1} {
				fails(t, v, changed(members{"aud": aud}), verify.ReasonAud, c.remedy)
			}
			if name == "cognito" {
				fails(t, v, changed(members{"client_id": "other"}), verify.ReasonClient)
				fails(t, v, changed(members{"client_id": nil}), verify.ReasonClient)
			} else {
				fails(t, v, changed(members{"aud": nil}), verify.ReasonAud)
			}
		})
	}
}

func TestOptionsWinOverAPreset(t *testing.T) {
	cfg := withDemands("entra")
	cfg.TrustEmail = true
	cfg.Claims = verify.ClaimPaths{Email: []string{"https://x.example/a.b"}, Client: []string{"app", "id"}}
	i := newTenant(t, cfg)
	id := passes(t, combine(t, nil, i), i.issue(members{"azp": "c1", "app": members{"id": "c2"}, "https://x.example/a.b": "e@x"}))
	if id.Client != "c2" || id.Email != "e@x" || !id.EmailVerified {
		t.Errorf("entra: %+v", id)
	}

	i = newTenant(t, verify.JWTConfig{Issuer: "https://idp.test", Preset: "keycloak", Claims: verify.ClaimPaths{Groups: []string{"groups"}}})
	if id := passes(t, combine(t, nil, i), i.issue(members{"realm_access": members{"roles": "r"}})); id.Groups != nil {
		t.Errorf("keycloak: %+v", id)
	}

	i = newTenant(t, verify.JWTConfig{Issuer: "https://idp.test", Preset: "mosaic", Algorithms: []string{"RS256"}})
	fails(t, combine(t, nil, i), i.issue(nil), verify.ReasonAlg)
}

func TestEntraWithoutItsPreset(t *testing.T) {
	i := newTenant(t, verify.JWTConfig{Issuer: entraURL})
	v1 := members{"iss": "https://sts.windows.net/00000000-1111-2222-3333-444444444444/"}
	graph := newTenant(t, i.JWTConfig).issue(v1, members{"nonce": "n"})
	alone, several := combine(t, nil, i), combine(t, nil, i, newTenant(t, withDemands("")))
	fails(t, alone, graph, verify.ReasonSignature, "Graph", "scopes_supported")
	fails(t, several, graph, verify.ReasonIss, "Graph", "scopes_supported")
	for _, v := range []*verify.Issuers{alone, several} {
		fails(t, v, i.issue(v1), verify.ReasonIss, "requestedAccessTokenVersion")
		fails(t, v, i.issue(members{"aud": "api-id"}), verify.ReasonAud, "Application (client) ID")
		fails(t, v, i.issue(members{"azp": nil, "nonce": "n"}), verify.ReasonTyp) // An ID token.
		if id := passes(t, v, i.issue(members{"azp": "c", "email": "e@x"})); id.Email != "" {
			t.Errorf("the address %s is used", id.Email)
		}
	}
}

func TestGroupsThatTheIssuerLeftOutAreUnknown(t *testing.T) {
	overage := members{"_claim_names": members{"groups": "src1"}}
	for name, c := range map[string]struct {
		path    []string
		claims  members
		unknown bool
	}{
		"overage":               {nil, overage, true},
		"hasgroups":             {nil, members{"hasgroups": true}, true},
		"named path":            {[]string{"groups"}, overage, true},
		"no groups":             {nil, nil, false},
		"another claim is away": {nil, members{"_claim_names": members{"address": "src1"}}, false},
		"roles are complete":    {[]string{"roles"}, overage.with(members{"hasgroups": true}), false},
	} {
		i := newTenant(t, verify.JWTConfig{Issuer: "https://idp.test", Claims: verify.ClaimPaths{Groups: c.path}})
		if got := passes(t, combine(t, nil, i), i.issue(c.claims)).GroupsUnknown; got != c.unknown {
			t.Errorf("%s: GroupsUnknown is %v", name, got)
		}
	}
}

func TestWarnings(t *testing.T) {
	const document = "https://claude.ai/oauth/mcp-oauth-client-metadata"
	for want, cfg := range map[string]verify.JWTConfig{
		"Auth0's issuer ends in a slash":     {Issuer: "https://t.auth0.com"},
		"authentik's issuer ends in a slash": {Issuer: "https://h/application/o/notes"},
		"tenant's GUID":                      {Issuer: "https://login.microsoftonline.com/common/v2.0"},
		"custom authorization server":        {Issuer: "https://login.example.com", Preset: "okta"},
		"name account too":                   {Issuer: "https://h/realms/r", Audiences: []string{"account"}},
		"name https://h too":                 {Issuer: "https://h", Audiences: []string{"https://h"}},
		"at every server":                    {Issuer: "https://h", Clients: []string{document}},
	} {
		if got := cfg.Warnings(); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("warnings %q, want one with %q", got, want)
		}
	}
	for _, issuer := range []string{"https://t.auth0.com/", "https://h/application/o/notes/", entraURL, "https://o.okta.com/oauth2/default", "https://h"} {
		if got := (verify.JWTConfig{Issuer: issuer, Audiences: []string{"api"}, Clients: []string{"c1"}}).Warnings(); got != nil {
			t.Errorf("%s: %q", issuer, got)
		}
	}
}

func TestOnlyANamedPresetAcceptsMore(t *testing.T) {
	i := newTenant(t, verify.JWTConfig{Issuer: "https://cognito-idp.eu-west-1.amazonaws.com/pool", Clients: []string{"c1"}})
	no := fails(t, combine(t, nil, i), i.issue(members{"aud": nil, "client_id": "c1"}), verify.ReasonAud, "preset cognito")
	if slices.Contains(strings.Split(no.Want, ", "), "c1") {
		t.Errorf("Want: %s", no.Want)
	}
}
