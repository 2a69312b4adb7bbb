package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestVerifyAgreesWithTheHandler(t *testing.T) {
	t.Parallel()
	r := guarded(t, "scopes read", "allow {\nemails *@example.com\n}",
		"tool delete_* {\ngroups admins\n}", "tool export {\nwhen `args.rows <= 10`\n}", "tool *")
	config := testbed.File(t, "caddy.json", r.Admin(t, "GET", "/config/", "").Want(t, 200).Body)
	token := func(name string, value any) string {
		claims := testbed.Claims{"scope": "read", "email_verified": true}
		claims[name] = value
		return r.token(t, claims)
	}
	good := token("jti", "1")
	for name, c := range map[string]struct {
		token, tool, args string
		status            int
		says              []string
	}{
		"good":         {good, "search", "{}", 200, []string{"ok signature", "ok scope", "ok allow", "ok rule tool *", "demo@example.com", "accepts"}},
		"static":       {staticToken, "search", "{}", 200, []string{"it is the static token ci"}},
		"junk":         {"junk", "search", "{}", 401, []string{"FAIL malformed"}},
		"audience":     {token("aud", "https://else\x1b[2Jwhere"), "search", "{}", 401, []string{"ok iss", "FAIL aud", `else\x1b[2Jwhere`, "want " + r.Resource}},
		"expired":      {token("exp", 1), "search", "{}", 401, []string{"ok aud", "FAIL exp", "got good until 1970-01-01T00:01:01Z", "want good at 20"}},
		"scope":        {token("scope", "other"), "search", "{}", 403, []string{"FAIL scope", "got other", "want read"}},
		"allow":        {token("email", "a@else.example"), "search", "{}", 403, []string{"FAIL allow", "a@else.example"}},
		"group":        {good, "delete_all", "{}", 403, []string{"FAIL rule", "tool delete_*"}},
		"arguments":    {good, "export", `{"rows":11}`, 403, []string{"FAIL rule", "tool export"}},
		"arguments ok": {good, "export", `{"rows":10}`, 200, []string{"ok rule tool export"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r.Post(t, "/mcp", callWithParams(`{"name":"`+c.tool+`","arguments":`+c.args+`}`), testbed.Bearer(c.token)).Want(t, c.status)
			args := []string{"mcp-auth", "verify", "-c", config, "--tool", c.tool, "--args", c.args}
			result := testbed.Run(t, args, testbed.Stdin("Bearer "+c.token+" \r\n"))
			contains(t, "the report", strings.Join(strings.Fields(result.Stdout), " "), c.says...)
			equal(t, "success", result.Code == 0, c.status == 200)
			equal(t, "stderr", result.Stderr, "")
			if strings.Contains(result.Stdout, "\x1b") || strings.Contains(result.Stdout, c.token) {
				t.Errorf("the report has an escape, or the token: %q", result.Stdout)
			}
		})
	}
}

func TestVerifyPicksAHandlerAndTouchesNoLog(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "calls.log")
	site := func(host, options string) string {
		return host + " {\nmcp_auth {\nresource https://" + host + "/mcp\ncall_log file " + log + "\n" + options + "\n}\n}\n"
	}
	config := testbed.File(t, "Caddyfile", site("a.example", "token ci "+staticToken+" {\nwrite\n}")+site("b.example", "token other x"+staticToken))
	verify := func(args ...string) testbed.Result {
		return testbed.Run(t, append([]string{"mcp-auth", "verify", "--json", "-c", config}, args...), testbed.Stdin(staticToken))
	}
	contains(t, "the error", verify().Stderr, "--resource", "https://a.example/mcp", "https://b.example/mcp")

	var accepted, refused object
	check(t, json.Unmarshal([]byte(verify("--resource", "a.example").Stdout), &accepted))
	check(t, json.Unmarshal([]byte(verify("--resource", "https://b.example/mcp").Stdout), &refused))
	equal(t, "identity", accepted["identity"], any(object{"via": "ci", "id": "ci", "email_verified": false, "write": true}))
	equal(t, "refusal", []any{refused["accepted"], refused["status"], refused["reason"]}, []any{false, 401.0, "unknown_token"})
	if _, err := os.Stat(log); !os.IsNotExist(err) {
		t.Errorf("the call log was created: %v", err)
	}
}

func TestVerifyKnowsAStepUpInTheResult(t *testing.T) {
	t.Parallel()
	const token = "größer-als-sechzehn-zeichen"
	r := guarded(t, "token other "+token, "step_up result", "tool * {\nscopes write\n}")
	config := testbed.File(t, "caddy.json", r.Admin(t, "GET", "/config/", "").Want(t, 200).Body)
	verify := func(token string, args ...string) testbed.Result {
		return testbed.Run(t, append([]string{"mcp-auth", "verify", "-c", config}, args...), testbed.Stdin(token))
	}
	r.Call(t, r.jwt, "x").Want(t, 200, "isError")
	result := verify(r.jwt, "--tool", "x")
	contains(t, "the report", result.Stdout, "refuses this with a tool error (scope)")
	equal(t, "exit status", result.Code, 1)

	r.Get(t, "/mcp", testbed.Bearer(token)).Want(t, 200)
	contains(t, "the report on a token outside ASCII", verify(token).Stdout, "accepts")
}

func TestVerifySaysHowToTellTwinsApart(t *testing.T) {
	t.Parallel()
	site := func(host string) string {
		return host + " {\nmcp_auth {\nresource https://a.example/mcp\ntoken " + host + " " + staticToken + "\n}\n}\n"
	}
	config := testbed.File(t, "Caddyfile", site("a.example")+site("b.example"))
	contains(t, "the error", testbed.Run(t, []string{"mcp-auth", "verify", "-c", config}, testbed.Stdin(staticToken)).Stderr, "its own service")
}
