package mcpauth

import (
	"context"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/cli"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

func init() {
	cli.Register(func(module caddy.Module) cli.Judge { return explainer{module.(*Handler)} })
}

// explainer answers `caddy mcp-auth verify` with the steps that a request takes.
type explainer struct{ h *Handler }

func (e explainer) Resource() string { return e.h.resource.URL() }
func (e explainer) Service() string  { return e.h.resource.Name() }

// passes says what it means that a token passed each check.
var passes = map[verify.Reason]string{
	verify.ReasonMalformed:     "the token is well formed",
	verify.ReasonAlg:           "its algorithm is accepted",
	verify.ReasonCrit:          "it needs no extension",
	verify.ReasonJWKS:          "the issuer's keys are at hand",
	verify.ReasonKID:           "its key is among them",
	verify.ReasonSignature:     "the signature is good",
	verify.ReasonIss:           "it is from a configured issuer",
	verify.ReasonAud:           "it is meant for this server",
	verify.ReasonExp:           "it has not expired",
	verify.ReasonNbf:           "it is already valid",
	verify.ReasonTyp:           "it is an access token",
	verify.ReasonCnf:           "it is not bound to a sender's key",
	verify.ReasonSub:           "it names a person or a client",
	verify.ReasonClient:        "its client is accepted",
	verify.ReasonIntrospection: "the issuer answered",
	verify.ReasonInactive:      "the issuer calls it active",
}

func (e explainer) Explain(ctx context.Context, q cli.Question) cli.Verdict {
	h, verdict := e.h, cli.Verdict{Resource: e.Resource()}
	// step records a check, and reports whether it passed.
	step := func(name, detail string, no *refusal) bool {
		check := cli.Check{Name: name, Passed: no == nil, Detail: detail}
		if no != nil {
			check.Detail, check.Got, check.Want, check.Hint = no.message, no.got, no.want, no.hint
			if no.cause != nil {
				check.Cause = no.cause.Error()
			}
			verdict.Status, verdict.Reason = no.status, no.reason
		}
		verdict.Checks, verdict.Accepted = append(verdict.Checks, check), no == nil
		return no == nil
	}

	c := credential.Credential{Source: credential.Header, Token: q.Token}
	if q.Email != "" {
		c.Email = []string{q.Email}
	}
	who, no := h.identify(ctx, c)
	for _, reason := range e.passed(q.Token, who, no) {
		step(string(reason), passes[reason], nil)
	}
	switch {
	case no != nil:
		step(no.reason, "", no)
		return verdict
	case who.Static:
		step("token", "it is the static token "+who.ID, nil)
	case h.frappe != nil:
		step("frappe", "the site has this user, and the user is enabled", nil)
	}
	verdict.Identity = &cli.Identity{
		Via: who.Via, ID: who.ID, Email: who.Email, EmailVerified: who.EmailVerified, Issuer: who.Issuer, Client: who.Client,
		Scopes: who.Scopes, Groups: who.Groups, Instances: who.Instances, Write: who.Write, Expires: who.Expires,
	}

	x := exchange{h: h, who: who}
	if who.Via == verify.ViaOAuth && h.scopes != nil && !step(reasonScope, "it has "+strings.Join(h.scopes, " "), x.checkScopes()) {
		return verdict
	}
	if !who.Static && h.Allow != nil && !step(reasonAllow, "an allow block holds", x.checkAllow()) {
		return verdict
	}
	if q.Tool != "" {
		no, rule := h.rules.explain(who, q.Tool, []byte(q.Arguments))
		step(reasonRule, rule, no)
	}
	return verdict
}

// passed returns the checks of an OAuth token that came before its refusal, or all.
func (e explainer) passed(token string, who *verify.Identity, no *refusal) []verify.Reason {
	if e.h.oauth == nil || (who != nil && who.Static) {
		return nil
	}
	checks := e.h.oauth.Checks(token)
	if no == nil {
		return checks
	}
	return checks[:max(slices.Index(checks, verify.Reason(no.reason)), 0)]
}
