package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

var listRules = []string{
	ruleBlock("tool admin_*", "groups admins"), ruleBlock("tool scoped", "scopes write"), ruleBlock("tool small", "when `args.n < 5`"), "tool plain",
	"prompt plain",
}

// pagedServer lists two names on a page, so that its first page is all hidden.
func pagedServer(*http.Request) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "paged"}, &mcp.ServerOptions{PageSize: 2})
	for _, name := range strings.Fields("admin_a admin_b other plain scoped small") {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: object{"type": "object"}},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return new(mcp.CallToolResult), nil
			})
		server.AddPrompt(&mcp.Prompt{Name: name}, nil)
	}
	return server
}

func wantShown(t *testing.T, session *mcp.ClientSession, want string) {
	t.Helper()
	var names []string
	for tool, err := range session.Tools(t.Context(), nil) {
		check(t, err)
		names = append(names, tool.Name)
	}
	names = append(names, "|")
	for prompt, err := range session.Prompts(t.Context(), nil) {
		check(t, err)
		names = append(names, prompt.Name)
	}
	equal(t, "tools | prompts", strings.Join(names, " "), want)
}

func TestTheOfficialClientSeesFilteredPages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, withDirectives(r.site(listRules...), encode))
	for _, options := range []mcp.StreamableHTTPOptions{{}, {JSONResponse: true}, {Stateless: true}, {Stateless: true, JSONResponse: true}} {
		r.upstream.Otherwise(mcp.NewStreamableHTTPHandler(pagedServer, &options))
		session, err := demo.Connect(t.Context(), r.Resource, demo.ClientConfig{})
		check(t, err)
		wantShown(t, session, "plain scoped small | plain")
		page, err := session.ListTools(t.Context(), nil)
		check(t, err)
		equal(t, "cacheScope", page.CacheScope, "private")
		check(t, session.Close())
	}
}

func TestRulesHoldOverHTTPAndSSE(t *testing.T) {
	t.Parallel()
	r := guarded(t, append([]string{"step_up result"}, listRules...)...)
	r.upstream.Otherwise(mcp.NewSSEHandler(pagedServer, nil))
	token := &oauth2.Token{AccessToken: r.token(t, testbed.Claims{"groups": []string{"admins"}})}
	transport := &mcp.SSEClientTransport{Endpoint: r.Resource, HTTPClient: oauth2.NewClient(t.Context(), oauth2.StaticTokenSource(token))}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "old"}, nil).Connect(t.Context(), transport, nil)
	check(t, err)
	defer session.Close()
	wantShown(t, session, "admin_a admin_b plain scoped small | plain")

	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "scoped"})
	contains(t, "a missing scope, which no result could report", fmt.Sprint(err), "403")
}

func TestAResumedStreamIsFilteredEventByEvent(t *testing.T) {
	t.Parallel()
	r := guarded(t, listRules...)
	messages := make(chan string, 1)
	r.upstream.Otherwise(steps(messages))
	stream := r.Open(t, "GET", "/mcp", "", testbed.Bearer(r.jwt), "Last-Event-ID: 4")
	for sent, want := range map[string]string{
		progress: progress,
		`{"id":1,"result":{"tools":[{"name":"admin_a"},{"name":"plain"}],"cacheScope":"public"}}`: `{"tools":[{"name":"plain"}],"cacheScope":"private"}`,
		`{"id":2,"result":{"prompts":[{"name":"plain"}],"cacheScope":"public"}}`:                  `{"prompts":[{"name":"plain"}],"cacheScope":"private"}`,
	} {
		messages <- sent
		contains(t, "event", stream.Event(t), want)
	}
}

func TestAListThatCannotBeFilteredIsNotPassedOn(t *testing.T) {
	t.Parallel()
	r := guarded(t, listRules...)
	const list = `{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"admin_a"}]}}`
	for name, answer := range map[string]http.HandlerFunc{
		"not JSON":  testbed.JSON(200, list+"x"),
		"too large": testbed.JSON(200, list+strings.Repeat(" ", 32<<20)),
		"compressed, after early hints": func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(103)
			w.Header().Set("Content-Encoding", "br")
			testbed.JSON(200, list)(w, r)
		},
	} {
		r.upstream.Otherwise(answer)
		if resp := r.Post(t, "/mcp", ruleRequest("tools/list"), testbed.Bearer(r.jwt)).Want(t, 502, `"id":1,"error"`); strings.Contains(resp.Body, "admin_a") {
			t.Errorf("%s: %s", name, resp.Body)
		}
	}
	r.Stderr.Wait(t, "list_withheld", "32 MiB")
}
