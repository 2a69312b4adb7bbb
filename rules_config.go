package mcpauth

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/policy"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/ratelimit"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// Rules say who may call what, and how often.
type Rules struct {
	// Who may use the server: one entry must hold. Static tokens are exempt.
	// Default: everyone who can sign in.
	Allow []Conditions `json:"allow,omitempty"`

	// The first rule that matches a tool's name decides, and a tool that matches
	// none is denied. Default: every tool is allowed.
	Tools []Rule `json:"tools,omitempty"`

	// The same, for prompts.
	Prompts []Rule `json:"prompts,omitempty"`

	// Rules for JSON-RPC methods. Those of the MCP specification pass unless one
	// matches. Once there is a rule of any kind, other methods need one.
	Methods []Rule `json:"methods,omitempty"`

	// How a tool call learns of a scope that its rule needs: `http`, as a 403
	// with a challenge, or `result`, as a tool error. Default: http.
	StepUp Value `json:"step_up,omitzero"`

	// The limit on each caller's tool calls. Default: none.
	RateLimit *RateLimit `json:"rate_limit,omitempty"`

	// The URL of a Redis in which all instances share their rate limits.
	// Default: each counts alone.
	Redis Value `json:"redis,omitzero"`
}

// Conditions hold when each one that is given does.
type Conditions struct {
	// The caller has all of these scopes.
	Scopes List `json:"scopes,omitzero"`

	// The caller is in one of these groups.
	Groups List `json:"groups,omitzero"`

	// The caller's verified address matches one of these; `*` is any text.
	Emails List `json:"emails,omitzero"`

	// The caller's subject, OAuth client or issuer is one of these.
	Subjects List `json:"subjects,omitzero"`
	Clients  List `json:"clients,omitzero"`
	Issuers  List `json:"issuers,omitzero"`

	// The caller signed in by one of these: `oauth`, `trusted_header` or a static
	// token's name.
	Via List `json:"via,omitzero"`

	// A CEL expression over `user` and `claims`, and in a rule also `name`, `args`
	// and `params`. It takes no placeholders.
	When *string `json:"when,omitempty"`
}

// Rule allows the tools, prompts or methods that it names to callers who meet
// its conditions, and denies them to others.
type Rule struct {
	// The names; `*` is any text. Required.
	Names List `json:"names,omitzero"`

	Conditions

	// Deny them to everyone.
	Deny bool `json:"deny,omitempty"`

	// The limit on each caller's requests under this rule. Default: none.
	RateLimit *RateLimit `json:"rate_limit,omitempty"`
}

// RateLimit lets `count` requests come at once, and gives them back evenly over `window`.
type RateLimit struct {
	Count  Value `json:"count,omitzero"`
	Window Value `json:"window,omitzero"`
}

const (
	largestRateCount  = 1_000_000_000
	longestRateWindow = 366 * 24 * time.Hour
)

func (c *Conditions) empty() bool {
	return c.When == nil && !slices.ContainsFunc(
		[]List{c.Scopes, c.Groups, c.Emails, c.Subjects, c.Clients, c.Issuers, c.Via}, func(l List) bool { return l != nil })
}

func (h *Handler) provisionRules(_ caddy.Context, s settings) {
	r := &ruleSet{h: h, limits: map[*policy.Rule]*ratelimit.Limit{}, callLimit: h.rateLimit(s, "", h.RateLimit)}
	switch s.text("step_up", h.StepUp) {
	case "", "http":
	case "result":
		r.stepUpInResult = true
	default:
		s.fail("step_up", "unknown form; write http or result")
	}
	allow := h.allowConditions(s)
	rules := slices.Concat(r.read(s, policy.Tool, h.Tools), r.read(s, policy.Prompt, h.Prompts), r.read(s, policy.Method, h.Methods))
	redisURL := s.text("redis", h.Redis)
	if *s.err != nil {
		return
	}
	var err error
	if r.policy, err = policy.New(allow, rules); err != nil {
		s.check(err)
		return
	}
	for _, pattern := range r.policy.Unreachable {
		h.log.Warn("a rule never decides, because an earlier one matches first; move it up", zap.String("rule", pattern))
	}
	r.openLimiter(s, redisURL)
	if allow != nil || rules != nil || r.callLimit != nil {
		h.rules = r
	}
}

func (h *Handler) allowConditions(s settings) (allow []policy.Conditions) {
	if h.Allow != nil && len(h.Allow) == 0 {
		s.empty("allow", "")
	}
	for _, c := range h.Allow {
		if c.empty() {
			s.fail("allow", "is empty; give it a condition, or remove it")
		}
		allow = append(allow, h.conditions(s.in("allow"), c, policy.CompileAllow))
	}
	return allow
}

func (r *ruleSet) read(s settings, kind policy.Kind, configured []Rule) (rules []*policy.Rule) {
	if configured != nil && len(configured) == 0 {
		s.empty(string(kind)+"s", "")
	}
	for _, c := range configured {
		if c.Names == nil {
			s.fail(string(kind), "names is missing; list the names that the rule is for, or *")
		}
		rule := &policy.Rule{Kind: kind, Names: s.list(string(kind), c.Names), Deny: c.Deny}
		s := s.in(rule.String())
		s.noCommas("names", rule.Names)
		if c.Deny && (!c.empty() || c.RateLimit != nil) {
			s.fail("deny", "refuses everyone, so it stands alone; to refuse some callers, remove it and give the conditions that the others meet")
		}
		rule.Conditions = r.h.conditions(s, c.Conditions, policy.Compile)
		if limit := r.h.rateLimit(s, rule.String(), c.RateLimit); limit != nil {
			r.limits[rule] = limit
		}
		rules = append(rules, rule)
	}
	return rules
}

func (h *Handler) conditions(s settings, c Conditions, compile func(string) (*policy.Expression, error)) policy.Conditions {
	emails := s.list("emails", c.Emails)
	s.noCommas("emails", emails)
	if slices.ContainsFunc(emails, func(glob string) bool { return !strings.ContainsAny(glob, "@*") }) {
		s.fail("emails", "a value matches no address; for a whole domain, write *@example.com")
	}
	read := policy.Conditions{
		Scopes: s.scopes("scopes", c.Scopes), Groups: s.list("groups", c.Groups), Emails: policy.NewEmails(emails),
		Subjects: s.list("subjects", c.Subjects), Clients: s.list("clients", c.Clients),
		Issuers: s.list("issuers", c.Issuers), Via: s.list("via", c.Via),
	}
	if c.When != nil {
		var err error
		read.When, err = compile(*c.When)
		s.in("when").check(err)
	}
	for _, via := range read.Via {
		isToken := slices.ContainsFunc(h.Tokens, func(t Token) bool { return s.text("name", t.Name) == via })
		if !isToken && via != verify.ViaOAuth && via != verify.ViaTrustedHeader {
			s.fail("via", "names no way to sign in; write oauth, trusted_header or the name of a token")
		}
	}
	for _, issuer := range read.Issuers {
		if h.Frappe == nil && !slices.ContainsFunc(h.Issuers, func(i Issuer) bool { return i.identifier(s) == issuer }) {
			s.fail("issuers", "names an issuer that is not configured; spell it exactly as its issuer option does")
		}
	}
	// Each issuer chooses its own names, so one could hand out another's.
	anyIssuer := len(h.Issuers) > 1 && read.Issuers == nil && (read.Via == nil || slices.Contains(read.Via, verify.ViaOAuth))
	if anyIssuer && (read.Subjects != nil || read.Groups != nil || read.Clients != nil) {
		s.fail("subjects, groups and clients", "belong to one issuer, and there are several; add issuers <url>, or via <token name>")
	}
	return read
}

// rateLimit returns nil for an absent limit. A budget is known by its resource
// and rule, which are the same after a reload and on other instances.
func (h *Handler) rateLimit(s settings, rule string, c *RateLimit) *ratelimit.Limit {
	if c == nil {
		return nil
	}
	s = s.in("rate_limit")
	count, err := strconv.Atoi(s.required("count", c.Count, "a number of requests"))
	if err != nil || count < 1 || count > largestRateCount {
		s.fail("count", "not a whole number from 1 to %d; write it like rate_limit 60 1m", largestRateCount)
	}
	s.required("window", c.Window, "a duration, like 1m")
	window := s.duration("window", c.Window)
	if window > longestRateWindow {
		s.fail("window", "is too long; write 366d or less")
	}
	if *s.err != nil {
		return nil
	}
	return ratelimit.NewLimit(h.resource.URL()+" "+rule, count, window)
}
