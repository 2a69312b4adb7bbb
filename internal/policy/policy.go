// Package policy decides who may use a server, and which of its tools, prompts and methods.
// It does no I/O and keeps no state, and nothing that it returns quotes a request or a token.
package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// Kind is what a rule's names are names of.
type Kind string

// The kinds, spelled as in the Caddyfile.
const (
	Tool   Kind = "tool"
	Prompt Kind = "prompt"
	Method Kind = "method"
)

// Rule decides about the names that it is the first of its kind to match.
type Rule struct {
	Kind Kind
	// Names are patterns, in which a star matches any text.
	Names []string
	Deny  bool
	Conditions
}

// String returns the rule's first line in a Caddyfile.
func (r *Rule) String() string { return string(r.Kind) + " " + strings.Join(r.Names, " ") }

// Policy is safe for concurrent use.
type Policy struct {
	allow                   []Conditions
	tools, prompts, methods table
	hasRules                bool
	// Unreachable names the patterns that never decide, since an earlier rule covers them.
	Unreachable []string
}

// New returns the policy that admits people who meet one of allow, if there are any, and
// judges requests by rules, in their order.
func New(allow []Conditions, rules []*Rule) (*Policy, error) {
	p := &Policy{allow: allow, hasRules: len(rules) > 0}
	tables := map[Kind]*table{Tool: &p.tools, Prompt: &p.prompts, Method: &p.methods}
	for _, rule := range rules {
		for _, name := range tables[rule.Kind].add(rule) {
			p.Unreachable = append(p.Unreachable, string(rule.Kind)+" "+name)
		}
	}
	for _, kind := range []Kind{Tool, Prompt} {
		if !tables[kind].empty() && !slices.ContainsFunc(rules, func(r *Rule) bool { return r.Kind == kind && !r.Deny }) {
			return nil, fmt.Errorf("%s: every rule denies, and so does matching none; to allow the rest, end with: %[1]s *", kind)
		}
	}
	return p, nil
}

// Verdict is the answer to a request.
type Verdict uint8

// The verdicts. The zero value denies.
const (
	Denied Verdict = iota
	// NeedsScope means that a token with more scopes would be allowed.
	NeedsScope
	Allowed
)

// Decision is a verdict with its grounds.
type Decision struct {
	Verdict Verdict
	// Rules are the method rule and the tool or prompt rule that matched; either may be nil.
	Rules [2]*Rule
	// Why tells the operator what stood in the way.
	Why string
}

// question is what conditions are asked about.
type question struct {
	who *verify.Identity
	// name is the tool, prompt, resource or task. params and args are JSON, or nil.
	name         string
	params, args []byte
	// listing is set when any arguments might follow.
	listing bool
}

// Admit checks a caller against the allow conditions. Beside a verdict other than Denied it
// returns the scopes of those that hold, or would with these scopes.
func (p *Policy) Admit(who *verify.Identity) (d Decision, scopes []string) {
	if who.Static || len(p.allow) == 0 {
		return Decision{Verdict: Allowed}, nil
	}
	whys := make([]string, 0, 4)
	for i := range p.allow {
		c := &p.allow[i]
		switch why := c.unmet(question{who: who}); {
		case why != "":
			whys = append(whys, why)
		case !c.lacksScope(who):
			return Decision{Verdict: Allowed}, c.Scopes
		case scopes == nil:
			scopes = c.Scopes
		}
	}
	if scopes != nil {
		return Decision{Verdict: NeedsScope, Why: "allow: " + whyScope}, scopes
	}
	return Decision{Why: "allow: " + strings.Join(whys, "; allow: ")}, nil
}

const whyScope = "scopes lists one that the token lacks"

// Decide judges one message of an admitted caller.
func (p *Policy) Decide(who *verify.Identity, r *jsonrpc.Request) Decision {
	// A response has no method, nor has a request without a body.
	if r.Method == "" || !p.hasRules {
		return Decision{Verdict: Allowed}
	}
	d := Decision{Verdict: Allowed}
	var missing Kind
	if d.Rules, missing = p.match(r.Method, r.Name); missing != "" {
		return Decision{Why: "no " + string(missing) + " rule matches"}
	}
	for _, rule := range d.Rules {
		if rule == nil {
			continue
		}
		if w := rule.When; w != nil && (w.readsName || w.readsParams) && strings.HasPrefix(r.Method, "resources/") && !plainURI(r.Name) {
			return Decision{Rules: d.Rules, Why: rule.String() + ": when cannot judge a URI with a dot segment, a backslash or a control character"}
		}
		if why := rule.refuses(question{who: who, name: r.Name, params: r.Params, args: r.Arguments}); why != "" {
			return Decision{Rules: d.Rules, Why: rule.String() + ": " + why}
		}
		if rule.lacksScope(who) {
			d.Verdict, d.Why = NeedsScope, rule.String()+": "+whyScope
		}
	}
	return d
}

// plainURI reports whether an upstream that normalises uri, or decodes it, still
// has the same prefix. "file:///public/../secret" would not.
func plainURI(uri string) bool {
	uri = strings.NewReplacer("%2e", ".", "%2f", "/", "%5c", `\`).Replace(strings.ToLower(strings.Trim(uri, " ")))
	if end := strings.IndexAny(uri, "?#"); end >= 0 {
		uri = uri[:end]
	}
	isDots := func(segment string) bool { return segment == "." || segment == ".." }
	return !strings.ContainsFunc(uri, func(c rune) bool { return c < ' ' || c == '\\' }) && !slices.ContainsFunc(strings.Split(uri, "/"), isDots)
}

// match returns the rules for a request, or the kind of rule that it needs and lacks.
func (p *Policy) match(method, name string) (rules [2]*Rule, missing Kind) {
	if rules[0] = p.methods.find(method); rules[0] == nil && !specified(method) {
		return rules, Method
	}
	if kind, names := p.namesOf(method); names != nil {
		if rules[1] = names.find(name); rules[1] == nil {
			return rules, kind
		}
	}
	return rules, ""
}

// namesOf returns the rules for the names that a method takes, or nil if there are none.
func (p *Policy) namesOf(method string) (Kind, *table) {
	switch {
	case method == jsonrpc.MethodCallTool && !p.tools.empty():
		return Tool, &p.tools
	case method == jsonrpc.MethodGetPrompt && !p.prompts.empty():
		return Prompt, &p.prompts
	}
	return "", nil
}

func (r *Rule) refuses(q question) string {
	if r.Deny {
		return "deny"
	}
	return r.unmet(q)
}

// Lists returns which tools and prompts a caller is shown: all but those that neither more
// scopes nor other arguments would let them use. The result is for one goroutine.
func (p *Policy) Lists(who *verify.Identity) jsonrpc.Lists {
	return jsonrpc.Lists{Tools: p.shown(who, jsonrpc.MethodCallTool), Prompts: p.shown(who, jsonrpc.MethodGetPrompt)}
}

func (p *Policy) shown(who *verify.Identity, method string) func(string) bool {
	if _, names := p.namesOf(method); names == nil && p.methods.find(method) == nil {
		return nil
	}
	refused := map[*Rule]bool{}
	return func(name string) bool {
		rules, missing := p.match(method, name)
		return missing == "" && !slices.ContainsFunc(rules[:], func(rule *Rule) bool {
			if rule == nil {
				return false
			}
			no, known := refused[rule]
			if !known || rule.When != nil && rule.When.readsName {
				no = rule.refuses(question{who: who, name: name, listing: true}) != ""
				refused[rule] = no
			}
			return no
		})
	}
}
