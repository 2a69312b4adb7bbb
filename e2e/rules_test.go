package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// ruleBlock returns an option with a block of these lines.
func ruleBlock(head string, lines ...string) string {
	return head + " {\n" + strings.Join(lines, "\n") + "\n}"
}

func ruleCall(tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":"c7","method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments)
}

func ruleRequest(method string) string { return `{"jsonrpc":"2.0","id":1,"method":"` + method + `"}` }

func TestAllowAdmitsPeopleAndSparesStaticTokens(t *testing.T) {
	t.Parallel()
	r := guarded(t, ruleBlock("allow", "emails *@corp.example"), ruleBlock("allow", "when `claims.org.level >= 3`"))
	r.Call(t, r.token(t, testbed.Claims{"email": "a@corp.example"}), "a").Want(t, 200)
	r.Call(t, r.token(t, testbed.Claims{"org": object{"level": 3}}), "a").Want(t, 200)
	r.Call(t, staticToken, "a").Want(t, 200)
	r.Post(t, "/mcp", ruleRequest("x/own"), testbed.Bearer(staticToken)).Want(t, 200)

	unverified := testbed.Bearer(r.token(t, testbed.Claims{"email": "a@corp.example", "email_verified": nil}))
	resp := r.refused(t, 403, "POST", "/mcp", ruleCall("kept_out", "{}"), unverified).Want(t, 403, `"id":"c7"`, "-32010")
	equal(t, "challenge", resp.Header.Get("WWW-Authenticate"), "")
	equal(t, "outcome", r.CallTo(t, "kept_out").Outcome, "denied")
	r.Stderr.Wait(t, `"reason":"allow"`, "trust_email")
	r.refused(t, 403, "GET", "/mcp", "", unverified)
}

func TestRulesJudgeCallsAndLeakNothing(t *testing.T) {
	t.Parallel()
	r := guarded(t, ruleBlock("tool delete", "groups admins"), ruleBlock("tool export", "when `int(args.rows) <= 1000 && args[claims.key] > 0`"),
		"tool read", "method x/allowed")
	bearer := testbed.Bearer(r.token(t, testbed.Claims{"key": "private-claim"}))
	for _, body := range []string{
		testbed.ToolCall("read"), ruleCall("read", `{"a":1,"a":2}`), ruleCall("export", `{"rows":1e3,"private-claim":1}`),
		ruleRequest("tasks/get"), ruleRequest("x/allowed"), `{"jsonrpc":"2.0","id":1,"result":{}}`,
	} {
		r.Post(t, "/mcp", body, bearer).Want(t, 200)
		equal(t, "forwarded body", r.upstream.Last(t).Body, body)
	}
	r.Do(t, "DELETE", "/mcp", "", bearer).Want(t, 200)
	r.Call(t, r.token(t, testbed.Claims{"groups": []string{"admins"}}), "delete").Want(t, 200)

	for body, status := range map[string]int{
		testbed.ToolCall("delete"):                                                                      403,
		testbed.ToolCall("unlisted"):                                                                    403,
		ruleRequest("x/admin"):                                                                          403,
		ruleCall("export", `{"rows":"private-argument"}`):                                               403,
		ruleCall("export", `{"rows":1}`):                                                                403,
		ruleCall("export", `{"rows":1,"Rows":9999,"private-claim":1}`):                                  403,
		`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"delete"}}`:                            403,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","Name":"delete"}}`:       400,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"Name":"delete"}}`:                     400,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","name":"delete"}}`:       400,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","n\u0061me":"delete"}}`:  400,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read"},"paramſ":{"name":"x"}}`: 400,
		" [" + testbed.ToolCall("delete") + "]":                                                         400,
	} {
		if resp := r.refused(t, status, "POST", "/mcp", body, bearer); strings.Contains(resp.Body, "private-") {
			t.Errorf("the refusal quotes a value: %s", resp.Body)
		}
	}
	r.refused(t, 403, "POST", "/mcp", testbed.ToolCall("delete"), bearer, "Content-Type: Application/json")
	r.refused(t, 415, "POST", "/mcp", testbed.ToolCall("delete"), bearer, "Content-Type: text/plain")
	r.refused(t, 403, "GET", "/other", testbed.ToolCall("delete"), bearer)
	r.refused(t, 403, "POST", "/mcp", testbed.ToolCall("delete"), testbed.Bearer(staticToken))

	line := r.CallTo(t, "unlisted")
	equal(t, "call line", fmt.Sprint(line.Outcome, " ", line.Status, " ", *line.OK), "denied 403 false")
	r.Stderr.Wait(t, `"reason":"rule"`, "tool delete: groups")
	r.wantNotLogged(t, "private-")
}

func TestGroupsThatTheIssuerLeftOutWidenNothing(t *testing.T) {
	t.Parallel()
	r := guarded(t, ruleBlock("tool user", "when `!('guests' in user.groups)`"), ruleBlock("tool claims", "when `!has(claims.groups)`"))
	overage := r.token(t, testbed.Claims{"_claim_names": object{"groups": "src1"}})
	for _, tool := range []string{"user", "claims"} {
		r.Call(t, r.jwt, tool).Want(t, 200)
		r.Call(t, overage, tool).Want(t, 403)
	}
}

func TestOnlyAMissingScopeGetsAChallenge(t *testing.T) {
	t.Parallel()
	options := []string{
		"scopes base", ruleBlock("allow", "scopes member"), ruleBlock("method tools/call", "scopes call base"),
		ruleBlock("tool write", "scopes write"), ruleBlock("tool purge", "scopes write", "groups admins"), ruleBlock("prompt *", "scopes write"),
	}
	r := guarded(t, options...)
	reader := r.token(t, testbed.Claims{"scope": "base member"})
	params := challenge(t, r.Call(t, reader, "write").Want(t, 403))
	equal(t, "challenge", []string{params["error"], params["scope"], params["resource_metadata"]},
		[]string{"insufficient_scope", "base member call write", r.URL + metadataPath + "/mcp"})
	equal(t, "allow's challenge", challenge(t, r.Call(t, r.token(t, testbed.Claims{"scope": "base"}), "write"))["scope"], "base member call write")
	equal(t, "an incurable denial's challenge", r.Call(t, reader, "purge").Want(t, 403).Header.Get("WWW-Authenticate"), "")
	equal(t, "a static token's challenge", r.Call(t, staticToken, "write").Want(t, 403).Header.Get("WWW-Authenticate"), "")

	r.Reload(t, r.site(append(options, "step_up result")...))
	var answer struct {
		ID     string
		Result mcp.CallToolResult
	}
	r.refused(t, 200, "POST", "/mcp", ruleCall("write", "{}"), testbed.Bearer(reader)).Decode(t, &answer)
	equal(t, "id and isError", fmt.Sprint(answer.ID, answer.Result.IsError), "c7true")
	contains(t, "_meta", fmt.Sprint(answer.Result.Meta["mcp/www_authenticate"]), "[Bearer ", `scope="base member call write"`, `error="insufficient_scope"`)
	line := r.Calls(t, 5)[4]
	equal(t, "call line", fmt.Sprint(line.Outcome, " ", line.Status), "denied 200")
	r.Call(t, reader, "purge").Want(t, 403)
	challenge(t, r.refused(t, 403, "POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"prompts/get","params":{"name":"p"}}`, testbed.Bearer(reader)))
}

func TestTheOfficialClientStepsUp(t *testing.T) {
	t.Parallel()
	for protocol, server := range map[string]demo.ServerConfig{"2026-07-28": {Stateless: true}, "2025-11-25": {}} {
		r := guarded(t, "scopes calculate", ruleBlock("tool whoami", "scopes identity"), ruleBlock("tool add", "when `args.a < 10`"))
		r.upstream.Otherwise(demo.NewServer(server))
		session, err := demo.Connect(t.Context(), r.Resource, demo.ClientConfig{Protocol: protocol})
		check(t, err)
		contains(t, "scopes at the upstream", callTool(t, session, "whoami", demo.Numbers{}), "calculate", "identity")
		calls := r.Calls(t, 2)
		equal(t, "outcomes", []string{calls[0].Outcome, calls[1].Outcome}, []string{"denied", "ok"})

		_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "add", Arguments: demo.Numbers{A: 10}})
		contains(t, "the client's error", fmt.Sprint(err), "rules do not allow")
		equal(t, "the session after a denial", callTool(t, session, "add", demo.Numbers{A: 2, B: 3}), "5")
		check(t, session.Close())
	}
}

// The bodies mix spellings that parsers are known to disagree on. Those that get
// through are read by encoding/json, and run by the official SDK.
func TestNoAllowedBodyIsReadAsAnotherCall(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	ran := map[string]int{}
	server := mcp.NewServer(&mcp.Implementation{Name: "recorder"}, nil)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			what := method
			if p, ok := req.GetParams().(*mcp.CallToolParamsRaw); ok {
				var args struct{ Force bool }
				_ = json.Unmarshal(p.Arguments, &args)
				what = fmt.Sprint(method, " ", p.Name, " ", args.Force)
			}
			mu.Lock()
			ran[what]++
			mu.Unlock()
			return next(ctx, method, req)
		}
	})
	r := guarded(t, ruleBlock("tool read", "when `!args.?force.orValue(false)`"), ruleBlock("method resources/* ping", "deny"))
	r.upstream.Otherwise(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))

	random := rand.New(rand.NewPCG(5, 5))
	// mostly returns the first choice three times out of four.
	mostly := func(choices ...string) string {
		if random.IntN(4) > 0 {
			return choices[0]
		}
		return choices[random.IntN(len(choices))]
	}
	member := func(key string, value func() string) string {
		one := func() string {
			spelled := mostly(key, strings.ToUpper(key), fmt.Sprintf(`\u%04x%s`, key[0], key[1:]), strings.Replace(key, "s", "ſ", 1), key+`\u0000`)
			return `"` + spelled + `":` + value()
		}
		return mostly(one(), one()+","+one())
	}
	arguments := func() string { return "{" + member("force", func() string { return mostly("false", "true") }) + "}" }
	params := func() string {
		name := func() string { return mostly(`"read"`, `"delete"`, `"re\u0061d"`, `"read\u0000"`, `["read"]`) }
		return "{" + member("name", name) + "," + member("arguments", arguments) + "}"
	}
	method := func() string { return mostly(`"tools/call"`, `"tools\/call"`, `"ping"`, `"Tools/Call"`) }
	for range 1500 {
		body := `{"jsonrpc":"2.0","id":1,` + member("method", method) + "," + member("params", params) + "}"
		r.Post(t, "/mcp", mostly(body, body, "["+body+"]", body+testbed.ToolCall("delete")), testbed.Bearer(r.jwt))
	}

	forwarded := r.upstream.Requests()
	for _, got := range forwarded {
		var read struct {
			Method string
			Params struct {
				Name      string
				Arguments struct{ Force bool }
			}
		}
		if err := json.Unmarshal([]byte(got.Body), &read); err != nil || read.Method != "tools/call" || read.Params.Name != "read" || read.Params.Arguments.Force {
			t.Errorf("encoding/json reads %+v (%v) in %s", read, err, got.Body)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	equal(t, "what the SDK ran", ran, map[string]int{"tools/call read false": len(forwarded)})
	if len(forwarded) < 100 || len(forwarded) > 1000 {
		t.Errorf("%d of 1500 bodies got through, which tests little", len(forwarded))
	}
}

func TestOneChallengeNamesEveryMissingScope(t *testing.T) {
	t.Parallel()
	r := guarded(t, "scopes base", ruleBlock("tool write", "scopes extra"), ruleBlock("tool admin", "scopes root", "groups admins"))
	token := r.token(t, testbed.Claims{"scope": "other"})
	for tool, want := range map[string]string{"write": "base extra", "admin": "base", "unlisted": "base"} {
		equal(t, "scopes for "+tool, challenge(t, r.Call(t, token, tool).Want(t, 403))["scope"], want)
	}
}

// The TypeScript SDK answers so when a client gives a call the id of a pending tools/list.
func TestAListOnACallsStreamIsNotPassedOn(t *testing.T) {
	t.Parallel()
	const list = `{"result":{"tools":[{"name":"hidden"}]},"jsonrpc":"2.0","id":1}`
	r := guarded(t, "tool open json sse nested").withSessions()
	r.upstream.On("json", testbed.JSON(200, list))
	r.upstream.On("sse", testbed.SSE(progress, list))
	r.upstream.On("nested", testbed.SSE(`{"jsonrpc":"2.0","id":1,"result":{"structuredContent":{"tools":["hammer"]},"prompts":[]}}`))
	session := r.openSession(t, r.jwt)
	for _, tool := range []string{"json", "sse"} {
		stream := r.Open(t, "POST", "/mcp", testbed.ToolCall(tool), testbed.Bearer(r.jwt), session)
		if got, err := io.ReadAll(stream.Body); err == nil || strings.Contains(string(got), "hidden") {
			t.Errorf("%s: got %q, %v", tool, got, err)
		}
		wantOutcome(t, r.CallTo(t, tool), "aborted")
	}
	r.Call(t, r.jwt, "nested", session).Want(t, 200, "hammer")
}
