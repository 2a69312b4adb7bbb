package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

type fields = map[string]string

// prefixed returns the headers with that prefix, by the rest of their name.
func prefixed(h http.Header, prefix string) fields {
	found := fields{}
	for name, values := range h {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = strings.Join(values, " | ")
		}
	}
	return found
}

func (r *rig) identity(t *testing.T) fields {
	t.Helper()
	return prefixed(r.upstream.Last(t).Header, "X-Mcp-User-")
}

func TestIdentityHeaders(t *testing.T) {
	t.Parallel()
	const deploy = "deploy-secret-0123456789"
	r := guarded(t, "token deploy "+deploy+" {\nscopes a b\ngroups ops\ninstances one two\nwrite\n}")
	person := func(more fields) fields {
		more["Via"], more["Issuer"], more["Client"] = "oauth", r.issuer.URL, testbed.Client
		return more
	}
	for _, tc := range []struct {
		name, token string
		want        fields
	}{
		{
			"a person", r.token(t, testbed.Claims{"scope": "a b", "groups": []string{"dev", "ops"}}),
			person(fields{"Id": demo.Subject, "Email": demo.Email, "Scope": "a b", "Groups": "dev,ops"}),
		},
		{"an unverified address", r.token(t, testbed.Claims{"email_verified": false}), person(fields{"Id": demo.Subject})},
		{
			"text that needs encoding", r.token(t, testbed.Claims{"sub": " é%\r\nX: y ", "email": nil, "groups": []string{"a,b", "c d"}}),
			person(fields{"Id": "%20%C3%A9%25%0D%0AX: y%20", "Groups": "a%2Cb,c d"}),
		},
		{"a plain static token", staticToken, fields{"Via": "ci", "Id": "ci", "Write": "false", "Query": "false"}},
		{
			"a static token with everything", deploy,
			fields{"Via": "deploy", "Id": "deploy", "Scope": "a b", "Groups": "ops", "Instances": "one,two", "Write": "true", "Query": "false"},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			// The second call meets a remembered token.
			for range 2 {
				r.Call(t, tc.token, "x", "Origin: "+claude, "X-MCP-Toolsets: all").Want(t, 200)
				equal(t, "identity", r.identity(t), tc.want)
				h := r.upstream.Last(t).Header
				equal(t, "Authorization and Origin", h.Get("Authorization")+h.Get("Origin"), "")
				equal(t, "another X-MCP header", h.Get("X-MCP-Toolsets"), "all")
			}
		})
	}
}

func wantNothingForged(t *testing.T, r *rig) {
	t.Helper()
	if got := fmt.Sprint(r.upstream.Last(t)); strings.Contains(got, "forged") {
		t.Errorf("the upstream got a client's identity: %s", got)
	}
	equal(t, "id", r.identity(t)["Id"], "ci")
}

func TestClientSentIdentityHeadersAreRemoved(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// Caddy drops these two spellings itself, unless it is told to expect them.
	r.start(t, "{\nservers {\nexpected_underscore_headers X_Mcp_User_Email\nexpected_dot_headers X.Mcp.User.Email\n}\n}\n"+r.site())
	for _, name := range []string{"X-MCP-User-Id", "x-mcp-user-email", "X-MCP-User-Future", "X_Mcp_User_Email", "X.Mcp.User.Email"} {
		t.Run(name, func(t *testing.T) {
			r.Call(t, staticToken, "x", name+": forged").Want(t, 200)
			wantNothingForged(t, r)
		})
	}
}

func TestConnectionHeaderCannotDropTheIdentity(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	r.Call(t, staticToken, "x", "Connection: close, x-mcp-user-id", "Connection: X-MCP-User-Via ,X-Mcp-User-Write").Want(t, 200)
	equal(t, "identity", r.identity(t), fields{"Via": "ci", "Id": "ci", "Write": "false", "Query": "false"})
}

func TestTrailersCannotCarryAnIdentity(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	req := testbed.NewRequest(t, "POST", r.Resource, testbed.ToolCall("x"), testbed.Bearer(staticToken))
	req.ContentLength, req.Trailer = -1, http.Header{"X-Mcp-User-Email": {"forged"}}
	testbed.Send(t, req).Want(t, 200)
	wantNothingForged(t, r)
}

func TestPlaceholdersAreAlwaysSetAndStayText(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	copies := "header_up Seen-Call [{http.mcp.method}][{http.mcp.name}]\nheader_up Seen-User "
	for _, name := range strings.Fields("via id email issuer client scope groups instances write query") {
		copies += "[{http.auth.user." + name + "}]"
	}
	r.start(t, withDirectives(strings.Replace(r.site(), "header_up", copies+"\nheader_up", 1), "log"), testbed.Env("HIDDEN=expanded"))
	seen := func() fields { return prefixed(r.upstream.Last(t).Header, "Seen-") }

	token := r.token(t, testbed.Claims{"sub": "{env.HIDDEN}", "scope": "a b", "groups": []string{"dev", "ops"}})
	r.Call(t, token, "{env.HIDDEN}").Want(t, 200)
	equal(t, "a person's call", seen(), fields{
		"Call": "[tools/call][{env.HIDDEN}]",
		"User": "[oauth][{env.HIDDEN}][" + demo.Email + "][" + r.issuer.URL + "][" + testbed.Client + "][a b][dev,ops][][][]",
	})

	r.Get(t, "/mcp", testbed.Bearer(staticToken)).Want(t, 200)
	equal(t, "a static token's GET", seen(), fields{"Call": "[][]", "User": "[ci][ci][][][][][][][false][false]"})
	r.Stderr.Wait(t, "http.log.access", `"user_id":"ci"`)
	r.wantNotLogged(t, "expanded")
}

func TestRoutingByToolName(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, withDirectives(r.site(), "@heavy vars {http.mcp.name} export", "handle @heavy {\nrespond elsewhere\n}"))
	r.Call(t, r.jwt, "export").Want(t, 200, "elsewhere")
	r.Call(t, r.jwt, "search").Want(t, 200, "done")
}
