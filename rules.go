package mcpauth

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/policy"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/ratelimit"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/session"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// The reasons for the refusals of rules, besides reasonScope.
const (
	reasonAllow     = "allow"
	reasonRule      = "rule"
	reasonRateLimit = "rate_limit"
)

// MCP leaves the codes from -32000 to -32019 to implementations. The official
// SDKs give the first few a meaning of their own.
const (
	codeDenied  = -32010
	codeLimited = -32011
)

// ruleSet is [Rules] at work. A handler without any has none.
type ruleSet struct {
	h              *Handler
	policy         *policy.Policy
	stepUpInResult bool

	limiter   ratelimit.Limiter
	callLimit *ratelimit.Limit
	limits    map[*policy.Rule]*ratelimit.Limit
}

// checkAllow runs before the body is read.
func (x *exchange) checkAllow() *refusal {
	if x.h.rules == nil {
		return nil
	}
	return x.h.rules.admit(x.who)
}

// checkRules runs after it: rules, then rate limits.
func (x *exchange) checkRules() *refusal {
	r := x.h.rules
	if r == nil {
		return nil
	}
	decision := r.policy.Decide(x.who, &x.message)
	no := r.refusal(x.who, decision, reasonRule)
	if no == nil {
		return x.checkLimits(decision.Rules)
	}
	if x.expectsToolResult() {
		r.stepUp(no, x.message.ID)
	}
	return no
}

// stepUp turns a challenge into the call's result, if the config asks for that.
func (r *ruleSet) stepUp(no *refusal, id []byte) {
	if no.challenge && r.stepUpInResult {
		no.status, no.content, no.challenge = http.StatusOK, stepUpResult(id, no.message, r.h.challenge(no)), false
	}
}

// withRuleScopes adds the scopes of the message's rule to an earlier challenge
// for scopes, so that one new sign-in is enough.
func (x *exchange) withRuleScopes(no *refusal) *refusal {
	if r := x.h.rules; r != nil && no.reason == reasonScope {
		if decision := r.policy.Decide(x.who, &x.message); decision.Verdict != policy.Denied {
			no.scopes = r.scopesNeeded(x.who, decision)
		}
	}
	return no
}

// expectsToolResult is false over HTTP+SSE, whose clients read results from
// their stream alone and would wait for ever.
func (x *exchange) expectsToolResult() bool {
	_, sealed, _ := session.TakeSealed(clientRequest(x.r).URL.RawQuery)
	return x.message.Method == jsonrpc.MethodCallTool && jsonrpc.HasID(x.message.ID) && sealed == ""
}

func (r *ruleSet) admit(who *verify.Identity) *refusal {
	decision, _ := r.policy.Admit(who)
	return r.refusal(who, decision, reasonAllow)
}

// refusal returns nil for a decision that allows. The client is not told which rule refused it.
func (r *ruleSet) refusal(who *verify.Identity, d policy.Decision, reason string) *refusal {
	switch d.Verdict {
	case policy.Allowed:
		return nil
	case policy.NeedsScope:
		no := missingScope(who, r.scopesNeeded(who, d))
		no.hint = d.Why
		return no
	}
	message := "this server's rules do not allow you this request"
	if reason == reasonAllow {
		message = "your account may not use this server"
	}
	return &refusal{status: http.StatusForbidden, reason: reason, rpcCode: codeDenied, message: message, hint: d.Why}
}

// scopesNeeded lists the scopes that the token has too, since a client may ask
// for just those that it is told.
func (r *ruleSet) scopesNeeded(who *verify.Identity, d policy.Decision) (needed []string) {
	_, admitting := r.policy.Admit(who)
	all := slices.Concat(r.h.scopes, admitting)
	for _, rule := range d.Rules {
		if rule != nil {
			all = append(all, rule.Scopes...)
		}
	}
	for _, scope := range all {
		if !slices.Contains(needed, scope) {
			needed = append(needed, scope)
		}
	}
	return needed
}

// stepUpResult is a challenge as a tool's error, for clients that look for it there.
func stepUpResult(id []byte, message, challenge string) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","isError":true,`+
		`"content":[{"type":"text","text":%s}],"_meta":{"mcp/www_authenticate":[%s]}}}`, id, jsonString(message), jsonString(challenge))
}

func jsonString(text string) []byte {
	quoted, _ := json.Marshal(text) // A string cannot fail.
	return quoted
}

// explain judges a tool call as a request would be judged, by allow and then
// by the rules, but spends no rate limit. It returns the refusal, if any, and
// what decided. arguments is JSON, or empty; r may be nil.
func (r *ruleSet) explain(who *verify.Identity, tool string, arguments []byte) (*refusal, string) {
	const noRule = "there is no tool rule"
	if r == nil {
		return nil, noRule
	}
	if no := r.admit(who); no != nil {
		return no, no.hint
	}
	if len(arguments) == 0 {
		arguments = []byte("{}")
	}
	call, bad := jsonrpc.ParseRequest(fmt.Appendf(nil, `{"method":%q,"params":{"name":%s,"arguments":%s}}`, jsonrpc.MethodCallTool, jsonString(tool), arguments))
	if !json.Valid(arguments) {
		bad = &jsonrpc.Error{Code: jsonrpc.CodeParse, Message: "the arguments are not valid JSON"}
	}
	if bad != nil {
		return badMessage(reasonBody, bad), bad.Message
	}
	decision := r.policy.Decide(who, &call)
	if no := r.refusal(who, decision, reasonRule); no != nil {
		r.stepUp(no, call.ID)
		return no, no.hint
	}
	var deciding []string
	for _, rule := range decision.Rules {
		if rule != nil {
			deciding = append(deciding, rule.String())
		}
	}
	if deciding == nil {
		return nil, noRule
	}
	return nil, strings.Join(deciding, ", ")
}
