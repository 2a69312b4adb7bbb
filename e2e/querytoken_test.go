package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/fcgi"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// startLogging turns on all that Caddy can log about a request. At this level
// Caddy prints its config too, so the token comes from the environment.
func (r *rig) startLogging(t *testing.T, site string) {
	t.Helper()
	site = strings.ReplaceAll(withDirectives(site, "log"), staticToken, "{env.TOKEN}")
	r.start(t, "{\ndebug\n}\n"+site, testbed.Env("TOKEN="+staticToken))
}

func (r *rig) wantNotForwarded(t *testing.T, secret string) {
	t.Helper()
	for _, req := range r.upstream.Requests() {
		if strings.Contains(fmt.Sprint(req), secret) {
			t.Errorf("the upstream got the token: %+v", req)
		}
	}
}

func TestQueryTokensAreOffByDefault(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startLogging(t, r.site())
	for _, name := range []string{"token", "access_token", "%74oken"} {
		resp := r.refused(t, 401, "POST", "/mcp?"+name+"="+staticToken, testbed.ToolCall("x"))
		equal(t, "error", challenge(t, resp)["error"], "invalid_request")
	}
	r.wantNotLogged(t, staticToken)
}

func TestAQueryTokenSignsInAndIsTakenOff(t *testing.T) {
	t.Parallel()
	r := guarded(t, "allow_query_token")
	for query, want := range map[string]string{
		"token=" + staticToken:                       "/mcp",
		"b=%20&access_token=" + staticToken + "&a=1": "/mcp?b=%20&a=1",
	} {
		r.Post(t, "/mcp?"+query, testbed.ToolCall("x")).Want(t, 200)
		equal(t, "URI", r.upstream.Last(t).URI, want)
		equal(t, "query header", r.identity(t)["Query"], "true")
	}
	equal(t, "query in the call log", r.Calls(t, 1)[0].Query, true)
	r.refused(t, 401, "POST", "/mcp?token="+r.jwt, testbed.ToolCall("x"))
	r.wantNotForwarded(t, staticToken)
}

func TestAQueryTokenReachesNoLog(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startLogging(t, r.site("allow_query_token", probing))
	r.upstream.On("dead", dropConnection)
	r.upstream.On("left", steps(nil))
	query := "?token=" + staticToken

	r.Post(t, "/accepted"+query, testbed.ToolCall("x")).Want(t, 200)
	r.Post(t, "/bad-gateway"+query, testbed.ToolCall("dead")).Want(t, 502)
	r.Post(t, "/wrong"+query+"x", testbed.ToolCall("x")).Want(t, 401)
	r.Post(t, "/bad-body"+query, "{").Want(t, 400)
	r.Get(t, "/bad-origin"+query, "Origin: https://other.example").Want(t, 403)
	r.Do(t, http.MethodOptions, "/preflight"+query, "", "Origin: "+claude, "Access-Control-Request-Method: POST").Want(t, 204)
	r.Get(t, "/health"+query).Want(t, 200)
	r.Get(t, metadataPath+query).Want(t, 200)
	r.Get(t, "/.well-known/openid-configuration"+query).Want(t, 404)
	r.Open(t, "POST", "/left"+query, testbed.ToolCall("left")).Close()
	r.CallTo(t, "left")
	r.Get(t, "/plain?page=2", testbed.Bearer(r.jwt)).Want(t, 200)

	r.wantNotLogged(t, staticToken)
	r.wantNotForwarded(t, staticToken)
	equal(t, "access entries of a request without one", len(r.Stderr.Lines("http.log.access", "/plain?page=2")), 1)
	for _, path := range []string{"/accepted", "/bad-gateway", "/wrong"} {
		if len(r.Stderr.Lines("mcp_auth", path)) == 0 {
			t.Errorf("no entry stands in for Caddy's about %s", path)
		}
	}
}

func TestAQueryTokenReachesNoLogThroughDiscovery(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startLogging(t, withDirectives(websiteWithDiscovery, r.part("handle", "a", r.issuer)))
	r.Get(t, metadataPath+"/a/mcp?token="+staticToken).Want(t, 200, "authorization_servers")
	r.wantNotLogged(t, staticToken)
}

func TestTheAnswerToAQueryTokenIsPrivate(t *testing.T) {
	t.Parallel()
	r := guarded(t, "allow_query_token")
	equal(t, "Cache-Control", r.Get(t, "/mcp?token="+staticToken).Want(t, 200).Header.Values("Cache-Control"), []string{"private"})
}

func TestAQueryTokenIsTakenOffTheOriginalURLToo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	go func() {
		_ = fcgi.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			fmt.Fprintf(w, "<%s> <%s>", req.URL.RequestURI(), req.Header.Get("X-Original"))
		}))
	}()
	r.start(t, strings.Replace(r.site("allow_query_token"), r.upstream.Addr+" {", listener.Addr().String()+` {
		transport fastcgi
		header_up X-Original "{http.request.orig_uri} {http.request.orig_uri.query} {uri}"`, 1))
	r.Get(t, "/mcp?token="+staticToken+"&z=1").Want(t, 200, "</mcp?z=1> </mcp?z=1 z=1 /mcp?z=1>")
}
