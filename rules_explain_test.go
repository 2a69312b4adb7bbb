package mcpauth

import (
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

func handlerWithRules(t *testing.T, options string) *Handler {
	t.Helper()
	h, s := &Handler{log: newOperatorLog(sharedLog())}, newSettings()
	s.check(h.UnmarshalCaddyfile(caddyfile.NewTestDispenser("mcp_auth {\nresource https://h/mcp\n" + options + "\n}")))
	h.provisionResource(caddy.Context{}, s)
	if h.provisionRules(caddy.Context{}, s); *s.err != nil {
		t.Fatal(*s.err)
	}
	t.Cleanup(func() { h.held.release() })
	return h
}

func TestExplainNamesWhatDecides(t *testing.T) {
	rules := handlerWithRules(t, "allow {\ngroups staff\n}\ntool export {\nwhen `args.rows <= 10`\nrate_limit 1 1h\n}\ntool write* {\nscopes write\n}").rules
	staff := &verify.Identity{Via: verify.ViaOAuth, Groups: []string{"staff"}}
	for _, tc := range []struct {
		who                           *verify.Identity
		tool, arguments, reason, want string
	}{
		{staff, "export", `{"rows":1}`, "", "tool export"},
		{staff, "export", `{"rows":2}`, "", "tool export"},
		{staff, "export", `{"rows":11}`, reasonRule, "tool export: when is false"},
		{staff, "export", `{},"x":{}`, reasonBody, "the arguments are not valid JSON"},
		{staff, "write_note", "", reasonScope, "tool write*: scopes lists one that the token lacks"},
		{staff, "other", "", reasonRule, "no tool rule matches"},
		{new(verify.Identity), "export", "", reasonAllow, "allow: groups lists none of the caller's groups"},
	} {
		no, got := rules.explain(tc.who, tc.tool, []byte(tc.arguments))
		if got != tc.want || (no == nil) != (tc.reason == "") || no != nil && no.reason != tc.reason {
			t.Errorf("%s %s: %+v, %q", tc.tool, tc.arguments, no, got)
		}
	}
}

func TestAConfigWithoutRulesHasNoRuleSet(t *testing.T) {
	rules := handlerWithRules(t, "step_up result").rules
	if no, _ := rules.explain(new(verify.Identity), "a", nil); rules != nil || no != nil {
		t.Errorf("%+v, %+v", rules, no)
	}
}
