package mcpauth_test

import "testing"

const (
	frappeKey     = "api_key key\napi_secret " + secret + "\n"
	frappeTrusted = frappeKey + "shared_secret " + secret + "\n"
	frappeOAuth   = frappeKey + "mode oauth\nclient_id abc\n"
)

func frappeAt(url, options string) string { return "frappe " + url + " {\n" + options + "\n}\n" }

func frappeWith(options string) string {
	return resource + "scopes mcp:access\n" + frappeAt("https://erp.example.com", options)
}

func TestFrappeMistakes(t *testing.T) {
	t.Setenv("EMPTY", "")
	t.Setenv("PADDED", "oauth ")
	testMistakes(t, []mistake{
		{"empty mode", frappeWith(frappeTrusted + "mode {env.EMPTY}"), "frappe: mode", "exactly"},
		{"padded mode", frappeWith(frappeTrusted + "mode {env.PADDED}"), "frappe: mode", "exactly"},
		{"mode in capitals", frappeWith(frappeTrusted + "mode OAuth"), "frappe: mode", "exactly"},
		{"no shared secret", frappeWith(frappeKey), "shared_secret", "mode oauth"},
		{"unset shared secret", frappeWith(frappeKey + "shared_secret {$UNSET}"), "shared_secret", "give it a value"},
		{"short shared secret", frappeWith(frappeKey + "shared_secret " + secret[:31]), "shared_secret", "32 characters"},
		{"no key", frappeWith("shared_secret " + secret), "api_key", "MCP Auth Verifier"},
		{"key and secret in one", frappeWith("api_key key:" + secret + "\napi_secret x\nshared_secret " + secret), "api_key", "api_secret"},
		{"plain http", resource + frappeAt("http://frappe:8000", frappeTrusted), "url", "allow_http"},
		{"site with a path", resource + frappeAt("https://erp.example.com/app", frappeTrusted), "url", "root"},
		{"plain http advertised", resource + "scopes a\n" + frappeAt("http://frappe:8000", frappeOAuth+"allow_http"), "issuer_url", "use https"},
		{"issuer with a path", frappeWith(frappeOAuth + "issuer_url https://erp.example.com/app"), "issuer_url", "root"},
		{"no client", frappeWith(frappeKey + "mode oauth"), "client_id", "name or id"},
		{"no scope", resource + frappeAt("https://erp.example.com", frappeOAuth), "mode", "add scopes"},
		{"unknown zone", frappeWith(frappeOAuth + "time_zone Berlin"), "time_zone", "Europe/Berlin"},
		{"ambiguous resource", "resource https://mcp.example.com/a/../mcp\nscopes a\n" + frappeAt("https://erp.example.com", frappeOAuth), "resource", "dot segment"},
		{"beside an issuer", minimal + frappeAt("https://erp.example.com", frappeTrusted), "frappe", "keep one"},
	})
}

func TestTheOtherFrappeModesOptionsMayBeEmpty(t *testing.T) {
	for _, options := range []string{
		frappeTrusted + "mode {env.UNSET}\nissuer_url {env.UNSET}\nclient_id {env.UNSET}\ntime_zone {env.UNSET}",
		frappeTrusted + "mode {$UNSET}\nissuer_url {$UNSET}\nclient_id {$UNSET}",
		frappeOAuth + "shared_secret {$UNSET}",
		frappeOAuth + "shared_secret short",
	} {
		if err := load(t, site(frappeWith(options))); err != nil {
			t.Errorf("%s: %v", options, err)
		}
	}
}

func TestFrappeOAuthMistakes(t *testing.T) {
	const url = "url https://erp.example.com\n"
	front := func(line, options string) error {
		return load(t, "http://localhost:8080 {\nmcp_frappe_oauth "+line+" {\n"+options+"\n}\n}\n")
	}
	wantError(t, front("/api/*", url+frappeKey), "no matcher")
	wantError(t, front("", frappeKey), "url", "root")
	wantError(t, front("", url), "api_key", "MCP Auth Binder")
	wantError(t, front("", url+frappeKey+"binding no"), "binding", "on or off")
	wantError(t, front("", "url http://frappe:8000\nissuer_url https://erp.example.com\n"+frappeKey), "url", "allow_http")
	if err := front("", url+"binding off"); err != nil {
		t.Errorf("binding off needs no key: %v", err)
	}
}
