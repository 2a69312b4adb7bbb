package e2e

import (
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// expand writes out a Caddyfile that was given on one line.
func (r *rig) expand(config string) string {
	return strings.NewReplacer(
		"GUARD", "mcp_auth {\nresource {{url}}/mcp\ntoken ci "+staticToken+"\n}", "PROXY", "reverse_proxy "+r.upstream.Addr,
		"; ", "\n", "{ ", "{\n", " }", "\n}").Replace(config)
}

func TestARouteAroundTheGuardDoesNotLoad(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	for routes, loads := range map[string]bool{
		"route { PROXY; GUARD }":                                          false,
		"route { PROXY; GUARD; respond 404 }":                             false,
		"route { GUARD }; handle { PROXY }":                               false,
		"route { GUARD; request_header X-A b }; handle { PROXY }":         false,
		"route /mcp { GUARD; vars a b }; PROXY":                           false,
		"route /mcp { GUARD; forward_auth 127.0.0.1:1 { uri / } }; PROXY": false,
		"handle { GUARD }; handle /mcp* { PROXY }":                        false,
		"mcp_discovery; handle /mcp { GUARD }; PROXY":                     false,
		"route { GUARD }; invoke proxy":                                   false,
		"handle /mcp { GUARD }; handle { invoke proxy }":                  false,
		"route { GUARD }; PROXY":                                          true,
		"GUARD; handle /mcp* { PROXY }":                                   true,
		"GUARD; invoke proxy":                                             true,
		"forward_auth 127.0.0.1:1 { uri / }; GUARD; respond ok":           true,
		"handle /mcp* { PROXY; GUARD }; handle { PROXY }":                 true,
		"handle /mcp* { GUARD; invoke proxy }; handle { PROXY }":          true,
		"handle /mcp* { GUARD; respond ok }; handle { PROXY }":            true,
		"route /mcp* { GUARD; PROXY }; handle /web { PROXY }":             true,
	} {
		for _, address := range []string{"{{url}}", "http://:{{port}}"} {
			answer := r.Load(t, r.expand("&(proxy) { PROXY }; "+address+" { "+routes+" }; http://other.test:{{port}} { PROXY }"))
			if loaded := answer.Status == 200 && !strings.Contains(answer.Body, `"error"`); loaded != loads {
				t.Errorf("%s at %s: %d %s", routes, address, answer.Status, answer.Body)
			} else if !loads {
				contains(t, "the error", answer.Body, "in one block")
			}
		}
	}
	if warnings := r.Stderr.Lines("comes before mcp_auth"); len(warnings) > 0 {
		t.Errorf("warned of a sound site: %q", warnings)
	}

	r.Reload(t, r.expand("{{url}} { GUARD; handle /mcp* { GUARD; PROXY } }"))
	r.Stderr.Wait(t, "another mcp_auth comes first")
	r.refused(t, 401, "POST", "/mcp", testbed.ToolCall("x"), testbed.Bearer(staticToken))
}

func TestAnOrderLineCannotOpenASiteUnnoticed(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	site := func(routes string) string {
		return r.expand("{ order mcp_auth before respond }; {{url}} { GUARD; " + routes + " }")
	}
	for _, rest := range []string{"file_server", "respond 404"} {
		contains(t, "the error", r.Load(t, site("handle /mcp* { PROXY }; "+rest)).Body, "no order line")
	}
	r.Reload(t, site("PROXY"))
	r.refused(t, 401, "POST", "/mcp", testbed.ToolCall("x"))
	r.Reload(t, site("handle /web* { PROXY }; PROXY"))
	r.Stderr.Wait(t, "comes before mcp_auth")
}

func TestTheGuardCannotStandInANamedRoute(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	for _, routes := range []string{"GUARD", "encode gzip; GUARD", "encode gzip; route { GUARD }", "handle /ping { respond pong }; handle { GUARD }"} {
		answer := r.Load(t, r.expand("&(g) { "+routes+" }; {{url}} { invoke g; PROXY }"))
		contains(t, routes, answer.Want(t, 400).Body, "named route", "import")
	}
	r.Reload(t, r.expand("(g) { encode gzip; GUARD }; {{url}} { import g; PROXY }"))
	r.refused(t, 401, "POST", "/mcp", testbed.ToolCall("x"))
}

func TestTheFallbackUpstreamGetsTheWholeCall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, r.expand("{{url}} { GUARD; reverse_proxy "+testbed.Addr(t)+" "+r.upstream.Addr+" { lb_policy first; lb_retries 2; fail_duration 30s } }"))
	r.Call(t, staticToken, "x").Want(t, 200, "done")
	equal(t, "body", r.upstream.Last(t).Body, testbed.ToolCall("x"))
	wantOutcome(t, r.Calls(t, 1)[0], "ok")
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
		site("keys.test", "handle /a/* {\nmcp_auth {\nresource {{url}}/a/mcp\nassertion\ntoken ci "+staticToken+"\n}\n}")+
		site("discovered.test", part, "mcp_discovery")+
		site("whole.test", strings.Replace(part, "/a/*", "", 1))+
		site("listed.test", "@mcp path /a/* /.well-known/*", strings.Replace(part, "/a/*", "@mcp", 1)))
	r.Stop(t)
	warnings := r.Stderr.Lines(`"warn"`, "mcp_discovery")
	equal(t, "warnings", len(warnings), 2)
	contains(t, "the warnings", strings.Join(warnings, "\n"), "https://hidden.test"+metadataPath+"/a/mcp", "https://keys.test/.well-known/mcp-auth/jwks")
}

// Only JSON can put the guard in a named route.
func TestHiddenMetadataIsFoundBehindInvoke(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, `{"apps":{"http":{"servers":{"s":{"listen":["{{addr}}"],
		"named_routes":{"g":{"handle":[{"handler":"mcp_auth","resource":"{{url}}/mcp","issuers":[{"url":"`+r.issuer.URL+`"}]}]}},
		"routes":[{"match":[{"path":["/mcp*"]}],"handle":[{"handler":"invoke","name":"g"},
			{"handler":"reverse_proxy","upstreams":[{"dial":"`+r.upstream.Addr+`"}]}]}]}}}}}`)
	r.Stderr.Wait(t, "mcp_discovery", r.URL+metadataPath+"/mcp")
	r.refused(t, 401, "POST", "/mcp", testbed.ToolCall("x"))
}
