package mcpauth_test

import "testing"

func TestRuleMistakesDoNotLoad(t *testing.T) {
	tool := func(lines string) string { return minimal + "tool a {\n" + lines + "\n}" }
	const second = "\nissuer https://other.example.com"
	testMistakes(t, []mistake{
		{"empty allow", minimal + "allow {\n}", "allow", "give it a condition"},
		{"allow on one line", minimal + "allow groups staff", "allow", "in a block"},
		{"allow reads arguments", minimal + "allow {\nwhen `args.a == 1`\n}", "when", "use a tool, prompt or method rule"},
		{"deny without its block", minimal + "tool delete deny\ntool *", "deny", "in a block"},
		{"a condition without its block", minimal + "tool delete groups admins", "groups", "in a block"},
		{"names with a comma", minimal + "tool delete,drop {\ndeny\n}\ntool *", "tool delete,drop", "spaces alone"},
		{"empty block", tool("{$UNSET}"), "tool", "remove the block"},
		{"no name", minimal + "tool {$UNSET}", "tool", "<glob>"},
		{"unset name", minimal + "tool {env.UNSET}", "tool", "give it a value"},
		{"unset groups", tool("groups {env.UNSET}"), "tool a: groups", "give it a value"},
		{"blank emails", minimal + "allow {\nemails {env.BLANK}\n}", "allow: emails", "give it a value"},
		{"repeated condition", tool("groups a\ngroups b"), "groups", "keep one line"},
		{"only deny", tool("deny"), "every rule denies", "tool *"},
		{"only deny for prompts", minimal + "tool *\nprompt a {\ndeny\n}", "every rule denies", "prompt *"},
		{"deny with a condition", tool("deny\ngroups guests") + "\ntool *", "deny", "stands alone"},
		{"unquoted when", tool("when args.a == 1"), "when", "`<expression>`"},
		{"empty when", tool("when ``"), "when", "give it an expression"},
		{"when with its line", tool("when `args.rows <=`"), "Syntax error", "Caddyfile:6"},
		{"when from a placeholder", tool("when {env.BLANK}"), "when", "Syntax error"},
		{"unknown via", tool("via nobody"), "via", "the name of a token"},
		{"unknown issuer", tool("issuers https://auth.example.com/"), "issuers", "exactly"},
		{"groups of any issuer", tool("groups admins") + second, "groups", "add issuers"},
		{"subjects of any issuer", tool("subjects a\nvia oauth") + second, "subjects", "add issuers"},
		{"clients of any issuer", minimal + "allow {\nclients a\n}" + second, "clients", "add issuers"},
		{"unknown step_up", minimal + "step_up header", "step_up", "http or result"},
		{"no calls", minimal + "rate_limit 0 1m", "rate_limit: count", "from 1"},
		{"no unit", tool("rate_limit 10 60"), "tool a: rate_limit: window", "with a unit"},
		{"endless window", minimal + "rate_limit 10 999d", "window", "366d"},
		{"unset redis", minimal + "redis {env.UNSET}", "redis", "give it a value"},
		{"redis with a bad escape", minimal + "redis redis://:" + secret + "%zz@127.0.0.1", "redis", "percent-encoded"},
		{"redis with # in its password", minimal + "redis redis://" + secret + ":1#x@127.0.0.1", "redis", "percent-encoded"},
		{"redis without scheme", minimal + "redis 127.0.0.1:1", "redis", "redis://"},
	})
}

func TestRuleMistakesInJSONDoNotLoad(t *testing.T) {
	for members, want := range map[string]string{
		`"allow":[]`:                             "allow: is empty",
		`"allow":[{}]`:                           "allow: is empty",
		`"tools":[]`:                             "tools: is empty",
		`"tools":[{}]`:                           "names is missing",
		`"tools":[{"names":["a"],"groups":[]}]`:  "tool a: groups: is empty",
		`"tools":[{"names":["a"],"when":""}]`:    "tool a: when: is empty",
		`"tools":[{"names":["a"],"when":"1 <"}]`: "tool a: when: ERROR",
		`"rate_limit":{"count":5}`:               "window: missing",
	} {
		wantError(t, validate(t, []byte(`{"apps":{"http":{"servers":{"s":{"routes":[{"handle":[{"handler":"mcp_auth",
			"resource":"https://h/mcp","issuers":[{"url":"https://auth.example.com"}],`+members+`}]}]}}}}}`)), want)
	}
}
