package e2e

import (
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestARouteAroundTheGuardDoesNotLoad(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	expand := strings.NewReplacer(
		"GUARD", "mcp_auth {\nresource {{url}}/mcp\ntoken ci "+staticToken+"\n}", "PROXY", "reverse_proxy "+r.upstream.Addr,
		"; ", "\n", "{ ", "{\n", " }", "\n}").Replace
	for routes, loads := range map[string]bool{
		"route { PROXY; GUARD }":                              false,
		"route { GUARD }; handle { PROXY }":                   false,
		"handle { GUARD }; handle /mcp* { PROXY }":            false,
		"mcp_discovery; handle /mcp { GUARD }; PROXY":         false,
		"route { GUARD }; PROXY":                              true,
		"GUARD; handle /mcp* { PROXY }":                       true,
		"handle /mcp* { PROXY; GUARD }; handle { PROXY }":     true,
		"route /mcp* { GUARD; PROXY }; handle /web { PROXY }": true,
	} {
		for _, address := range []string{"{{url}}", "http://:{{port}}"} {
			answer := r.Load(t, address+" {\n"+expand(routes)+"\n}\nhttp://other.test:{{port}} {\n"+expand("PROXY")+"\n}")
			if loaded := answer.Status == 200 && !strings.Contains(answer.Body, `"error"`); loaded != loads {
				t.Errorf("%s at %s: %d %s", routes, address, answer.Status, answer.Body)
			} else if !loads {
				contains(t, "the error", answer.Body, "in one block")
			}
		}
	}

	r.Reload(t, "{{url}} {\n"+expand("GUARD; handle /mcp* { GUARD; PROXY }")+"\n}")
	r.Stderr.Wait(t, "another mcp_auth comes first")
	r.refused(t, 401, "POST", "/mcp", testbed.ToolCall("x"), testbed.Bearer(staticToken))
}

func TestHiddenMetadataIsWarnedOfAtLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := func(host string, directives ...string) string {
		block := withDirectives("http://"+host+":{{port}} {\n}\n", directives...)
		return strings.ReplaceAll(block, "{{url}}", "https://"+host)
	}
	part := r.part("handle", "a", r.issuer)
	r.start(t, site("hidden.test", part)+
		site("discovered.test", part, "mcp_discovery")+
		site("whole.test", strings.Replace(part, "/a/*", "", 1))+
		site("listed.test", "@mcp path /a/* /.well-known/*", strings.Replace(part, "/a/*", "@mcp", 1)))
	r.Stop(t)
	warnings := r.Stderr.Lines(`"warn"`, "mcp_discovery")
	if len(warnings) != 1 || !strings.Contains(warnings[0], "https://hidden.test"+metadataPath+"/a/mcp") {
		t.Errorf("warnings: %q", warnings)
	}
}
