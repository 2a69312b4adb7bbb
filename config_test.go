package mcpauth_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	resource = "resource https://mcp.example.com/mcp\n"
	minimal  = resource + "issuer https://auth.example.com\n"
	// secret is in every config that could leak one, and in no error.
	secret = "s3cr3t-0123456789abcdef-0123456789"
)

func site(options string) string {
	return "http://localhost:8080 {\nmcp_auth {\n" + options + "\n}\n}\n"
}

func issuerWith(options string) string {
	return resource + "issuer https://auth.example.com {\n" + options + "\n}"
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "setting")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatal("the config loaded")
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
	if strings.Contains(err.Error(), secret[:8]) {
		t.Errorf("the error holds the secret: %v", err)
	}
}

// mistake is a config that must not load, with the option and the remedy that its error names.
type mistake struct{ name, options, option, remedy string }

func testMistakes(t *testing.T, mistakes []mistake) {
	t.Helper()
	t.Setenv("BLANK", " \n")
	for _, m := range mistakes {
		t.Run(m.name, func(t *testing.T) { wantError(t, load(t, site(m.options)), m.option, m.remedy) })
	}
}

func TestUnsafeConfigDoesNotLoad(t *testing.T) {
	testMistakes(t, []mistake{
		{"no resource", "issuer https://auth.example.com", "resource", "set it to the public MCP URL"},
		{"no way to sign in", resource, "nobody could sign in", "add an issuer"},
		{"the only token is unset", resource + "token ci {env.UNSET}", "nobody could sign in", "has a value"},
		{"http resource", "resource http://mcp.example.com/mcp\ntoken ci " + secret, "resource", "use https"},
		{"resource without scheme", "resource mcp.example.com\ntoken ci " + secret, "resource", "https://host/path"},
		{"resource with a query", "resource https://h/mcp?token=" + secret + "\ntoken ci " + secret, "resource", "remove it"},
		{"http issuer, even with allow_http", resource + "issuer http://auth.example.com {\nallow_http\n}", "issuer", "use https"},
		{"issuer with a password", resource + "issuer https://a:" + secret + "@auth.example.com", "issuer", "remove it"},
		{"http jwks_uri", issuerWith("jwks_uri http://keys.internal/jwks"), "jwks_uri", "allow_http"},
		{"two key sources", issuerWith("jwks_uri https://k/jwks\njwks_file /k.json"), "jwks_file", "keep one"},
		{"missing key file", issuerWith("jwks_file /does/not/exist"), "jwks_file", "no such file"},
		{"empty key file", issuerWith("jwks_file " + file(t, `{"keys":[]}`)), "jwks_file", "no usable key"},
		{"HMAC", issuerWith("algorithms HS256"), "algorithms", "RS256"},
		{"duration without a unit", issuerWith("timeout 5"), "timeout", "like 30s"},
		{"zero duration", issuerWith("jwks_ttl 0"), "jwks_ttl", "remove the option"},
		{"negative leeway", issuerWith("leeway -1s"), "leeway", "like 30s"},
		{"unknown claim kind", issuerWith("claim role roles"), "claim", "email, groups, scope, client"},
		{"repeated claim", issuerWith("claim email a\nclaim email b"), "claim email", "keep one"},
		{"unknown option", minimal + "scope read", `"scope"`, "scopes, scopes_supported"},
		{"repeated option", minimal + resource, "resource", "keep one"},
		{"block on a plain option", minimal + "scopes a {\nb\n}", "takes no block", "Caddyfile:"},
		{"argument on a flag", minimal + "allow_query_token false", "allow_query_token", "write: allow_query_token"},
		{"short token", minimal + "token ci s3cr3t-0", "ci", "16"},
		{"token without a name", minimal + "token " + secret, "token", "<name> <secret>"},
		{"token and name swapped", minimal + "token " + secret + " ci", "token number 1", "name first"},
		{"token and long name swapped", minimal + "token " + secret + " automation-nightly-job", "token number 1", "name first"},
		{"token with a third word", minimal + "token ci x " + secret, "token", "<name> <secret>"},
		{"token named oauth", minimal + "token oauth " + secret, "oauth", "name"},
		{"tokens share a name", minimal + "token ci " + secret + "\ntoken ci " + secret + "2", "ci", "name"},
		{"tokens share a value", minimal + "token a " + secret + "\ntoken b " + secret, "token", "same"},
		{"secret that becomes a request placeholder", minimal + "token ci {file.token}", "token ci", "{file./absolute/path}"},
		{"secret around a placeholder", minimal + "token ci " + secret + "{env.X}", "token ci", "whole value"},
		{"relative secret file", minimal + "token ci {file.a/b}", "token ci", "{file./absolute/path}"},
		{"huge secret file", minimal + "token ci {file." + file(t, strings.Repeat("x", 1<<20+1)) + "}", "token ci", "1 MiB"},
		{"scope with a space", minimal + `scopes "a b"`, "scopes", "one by one"},
		{"list with commas", minimal + "scopes read, write", "scopes", "spaces alone"},
		{"list with commas alone", minimal + "scopes read,write", "scopes", "spaces alone"},
		{"addresses with commas", minimal + "allow {\nemails a@example.com,b@example.com\n}", "emails", "spaces alone"},
		{"domain for an address", minimal + "allow {\nemails example.com\n}", "emails", "*@example.com"},
		{"origin with a path", minimal + "allowed_origins https://claude.ai/app", "allowed_origins", "without a path"},
		{"origin with a wildcard", minimal + "allowed_origins https://*.example.com", "allowed_origins", "wildcard"},
		{"zero max_body", minimal + "max_body 0", "max_body", "like 4MiB"},
		{"health path without a slash", minimal + "health status", "health", "like /health"},
		{"health on the resource", minimal + "health /mcp", "health", "choose another"},
		{"health field that exists", minimal + "health {\nfield status up\n}", "field status", "another name"},
		{"unknown writer", minimal + "call_log syslog", "call_log", "file <path>"},
		{"call_log off and more", minimal + "call_log off stdout", "call_log", "write: call_log off"},
	})
}

func TestUnsetVariableLiftsNoRestriction(t *testing.T) {
	var mistakes []mistake
	for _, empty := range []string{"{env.UNSET}", "{env.BLANK}", "{file./does/not/exist}", `""`, "{$UNSET}"} {
		remedy := "remove the option"
		if empty == "{$UNSET}" {
			remedy = "unset {$VARIABLE}"
		}
		for _, option := range []string{"scopes", "scopes_supported", "service", "max_body"} {
			mistakes = append(mistakes, mistake{option + " " + empty, minimal + option + " " + empty, option, remedy})
		}
		for _, option := range []string{"clients", "audience", "algorithms", "jwks_uri", "jwks_file", "leeway", "claim groups"} {
			mistakes = append(mistakes, mistake{option + " " + empty, issuerWith(option + " " + empty), strings.Fields(option)[0], remedy})
		}
	}
	testMistakes(t, append(mistakes, mistake{"one of two scopes", minimal + "scopes read {env.UNSET}", "scopes", "{env.UNSET} is empty"}))
}

func TestEmptyExceptionsLoad(t *testing.T) {
	for _, options := range []string{
		"allowed_origins {env.UNSET}", "allowed_origins {$UNSET}",
		"token ci {env.UNSET}", "token ci {$UNSET}", `token ci ""`, "token ci {file./does/not/exist}",
	} {
		if err := load(t, site(minimal+options)); err != nil {
			t.Errorf("%s: %v", options, err)
		}
	}
}

func TestMatcherIsRefused(t *testing.T) {
	for _, matcher := range []string{"/mcp", "*", "@named"} {
		wantError(t, load(t, ":8080 {\n@named path /x\nmcp_auth "+matcher+" {\n"+minimal+"}\n}"), "no matcher", "handle block", "mcp_discovery")
	}
	wantError(t, load(t, ":8080 {\nmcp_discovery /x\n}"), "mcp_discovery", "alone")
}

func TestJSONConfig(t *testing.T) {
	handler := func(members string) []byte {
		return []byte(`{"apps":{"http":{"servers":{"s":{"listen":[":8080"],"routes":[{"handle":[
			{"handler":"mcp_auth","resource":"https://mcp.example.com/mcp",` + members + `}]}]}}}}}`)
	}
	const issuer = `"issuers":[{"url":"https://auth.example.com"}],`
	if err := validate(t, handler(`"max_body":1048576,"issuers":[{"url":"https://a.example","timeout":2000000000,"leeway":0}]`)); err != nil {
		t.Errorf("numbers for a size and durations: %v", err)
	}
	if err := validate(t, handler(issuer+`"allowed_origins":null,"tokens":[{"name":"ci","secret":null}],"health":{"fields":{"a":null}}`)); err != nil {
		t.Errorf("null where it lifts nothing: %v", err)
	}
	for members, want := range map[string]string{
		issuer + `"scopes":[]`:                                          "scopes: is empty",
		issuer + `"scopes":null`:                                        "scopes: is null",
		issuer + `"allow":null`:                                         "allow: is null",
		issuer + `"tools":[{"names":["*"],"when":null}]`:                "tools/0/when: is null",
		issuer + `"tools":[{"names":["*"],"deny":null}]`:                "tools/0/deny: is null",
		`"issuers":[{"url":"https://a.example","clients":null}]`:        "issuers/0/clients: is null",
		issuer + `"service":""`:                                         "service: is empty",
		issuer + `"scope":["a"]`:                                        `unknown field "scope"`,
		`"issuers":[{}]`:                                                "issuer: missing",
		`"tokens":[{"secret":1}]`:                                       "name: missing",
		issuer + `"call_log":{"off":true,"writer":{"output":"stdout"}}`: "keep one",
	} {
		t.Run(want, func(t *testing.T) { wantError(t, validate(t, handler(members)), want) })
	}
}

func TestValidateCreatesNoLogFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "calls.log")
	if err := load(t, site(minimal+"call_log file "+path)); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(path); !os.IsNotExist(err) {
		t.Errorf("validating left the file behind: %v", err)
	}
}
