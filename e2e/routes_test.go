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
	named := strings.NewReplacer("handle /a/*", "&(g)", "{{url}}", "https://named.test").Replace(part)
	r.start(t, named+"\n"+site("named.test", "handle /a/* {\ninvoke g\n}")+
		site("hidden.test", part)+
		site("keys.test", "handle /a/* {\nmcp_auth {\nresource {{url}}/a/mcp\nassertion\ntoken ci "+staticToken+"\n}\n}")+
		site("discovered.test", part, "mcp_discovery")+
		site("whole.test", strings.Replace(part, "/a/*", "", 1))+
		site("listed.test", "@mcp path /a/* /.well-known/*", strings.Replace(part, "/a/*", "@mcp", 1)))
	r.Stop(t)
	warnings := r.Stderr.Lines(`"warn"`, "mcp_discovery")
	equal(t, "warnings", len(warnings), 3)
	contains(t, "the warnings", strings.Join(warnings, "\n"), "https://hidden.test"+metadataPath+"/a/mcp",
		"https://named.test"+metadataPath+"/a/mcp", "https://keys.test/.well-known/mcp-auth/jwks")
}

func TestANamedRouteKeepsTheGuardAndItsNeighbours(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	guard, proxy := "mcp_auth {\nresource {{url}}/mcp\ntoken ci "+staticToken+"\n}\n", "reverse_proxy "+r.upstream.Addr+"\n"
	for named, afterwards := range map[string]string{
		guard:                            proxy,
		"encode gzip\n" + guard:          proxy,
		"mcp_discovery\n" + guard:        proxy,
		guard + proxy:                    "",
		"header X-A b\n" + guard + proxy: "",
	} {
		r.Reload(t, "&(g) {\n"+named+"}\n{{url}} {\ninvoke g\n"+afterwards+"}")
		r.refused(t, 401, "POST", "/mcp", testbed.ToolCall("x"))
		r.Call(t, staticToken, "x").Want(t, 200, "done")
	}
}
