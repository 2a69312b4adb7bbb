package mcpauth_test

import "testing"

func TestUnsafeIssuersDoNotLoad(t *testing.T) {
	const (
		credentials   = "client_id rs\nclient_secret " + secret + "\n"
		introspection = "introspection {\n" + credentials + "}\n"
		google        = "issuer https://accounts.google.com {\npreset google\nclients c1\n}\n"
		allow         = "allow {\nemails *@example.com\n}\n"
	)
	mistakes := []mistake{
		{"one issuer twice", minimal + "issuer https://auth.example.com", "issuer https://auth.example.com", "keep one"},
		{"unknown preset", issuerWith("preset azure"), "preset", "entra, okta"},
		{"unset preset", issuerWith("preset {env.UNSET}"), "preset", "remove the option"},
		{"entra without audience", issuerWith("preset entra"), "issuer https://auth.example.com: preset entra", "set audience to the Application"},
		{"zitadel without audience", issuerWith("preset zitadel\n" + introspection), "preset zitadel", "set audience to the project"},
		{"dex with scopes", issuerWith("preset dex\nclients c1") + "\nscopes read", "preset dex", "scopes_supported"},
		{"google without allow", resource + google, "preset google", "add an allow block"},
		{"google with keys", issuerWith("preset google\nclients c1\njwks_uri https://k/jwks") + "\n" + allow, "preset google", "remove"},
		{"google with a secret", issuerWith("preset google\nclients c1\n"+introspection) + "\n" + allow, "client_secret", "remove them"},
		{"google beside introspection", issuerWith(introspection) + "\n" + google + allow, "introspection", "one only"},
		{"introspection twice", issuerWith(introspection) + "\nissuer https://b.example.com {\n" + introspection + "}", "introspection", "one only"},
		{"no credentials", issuerWith("introspection"), "introspection", "client_id and client_secret"},
		{"unset secret", issuerWith("introspection {\nclient_id rs\nclient_secret {env.UNSET}\n}"), "client_secret", "{env.UNSET} is empty"},
		{"credentials as arguments", issuerWith("introspection rs " + secret), "introspection", "[<url>]"},
		{"credentials in the URL", issuerWith("introspection https://rs:" + secret + "@h/i {\n" + credentials + "}"), "introspection", "password"},
		{"http endpoint", issuerWith("introspection http://idp.internal/i {\n" + credentials + "}"), "introspection", "allow_http"},
		{"cache_ttl without a unit", issuerWith("introspection {\n" + credentials + "cache_ttl 10\n}"), "cache_ttl", "like 30s"},
	}
	for _, name := range []string{"cognito", "google", "authentik", "dex"} {
		mistakes = append(mistakes,
			mistake{name + " without clients", issuerWith("preset "+name) + "\n" + allow, "preset " + name, "set clients"},
			mistake{name + " with a shared client", issuerWith("preset "+name+"\nclients https://claude.ai/c") + "\n" + allow, "is shared", "this server alone"})
	}
	testMistakes(t, mistakes)
}
