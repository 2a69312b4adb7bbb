package mcpauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// signIn finds out who is calling.
func (x *exchange) signIn() (no *refusal) {
	if !x.h.app.hasStarted() {
		return unavailable(reasonNotStarted, "the server's new configuration did not start")
	}
	if x.who, no = x.h.identify(x.r.Context(), x.credential); no != nil {
		// Clients fall back to these paths on the MCP host when they find no metadata.
		if path := x.r.URL.Path; path == "/authorize" || path == "/token" || path == "/register" {
			no.hint = "the client's discovery failed, and it takes this server for the issuer; run: caddy mcp-auth check " + x.h.resource.URL()
		}
		return no
	}
	fromQuery := x.credential.Source == credential.Query
	if x.user.Fill(x.who, fromQuery); fromQuery {
		x.h.metrics.QueryToken(x.who.Via)
	}
	return nil
}

// judge returns what the handler makes of a credential alone, with no request.
func (h *Handler) judge(ctx context.Context, c credential.Credential) (*verify.Identity, *refusal) {
	who, no := h.identify(ctx, c)
	if no != nil {
		return nil, no
	}
	x := exchange{h: h, r: new(http.Request).WithContext(ctx), who: who}
	return who, cmp.Or(x.checkScopes(), x.checkAllow())
}

// identify shows one credential to one verifier. Nothing is tried after a failure.
func (h *Handler) identify(ctx context.Context, c credential.Credential) (*verify.Identity, *refusal) {
	switch {
	case c.Source == credential.None:
		return nil, cmp.Or(h.frappe.noCredential(), unauthorized(reasonNoCredential, "", "sign in, and send the token as Authorization: Bearer"))
	case c.Source == credential.Several:
		return nil, unauthorized(reasonTwoCredentials, wellknown.InvalidRequest, "the request has more than one credential; send one")
	case c.Source == credential.Query && !h.AllowQueryToken:
		return nil, unauthorized(reasonQueryToken, wellknown.InvalidRequest, "a token in the URL is not accepted; send it as Authorization: Bearer")
	}
	if who, ok := h.static.Match(c.Token); ok {
		return who, nil
	}
	if c.Source == credential.Header && h.frappe != nil {
		return h.frappe.identify(ctx, c)
	}
	if c.Source == credential.Query || h.oauth == nil {
		return nil, unauthorized(reasonUnknownToken, wellknown.InvalidToken, "the token is not one of this server's static tokens")
	}
	who, err := h.oauth.Verify(ctx, c.Token)
	if err != nil {
		return nil, tokenRefusal(err)
	}
	return who, nil
}

func tokenRefusal(err error) *refusal {
	failure, ok := errors.AsType[*verify.Error](err)
	if !ok { // The client left while we waited for the issuer.
		failure = &verify.Error{Reason: verify.ReasonJWKS, Err: err}
	}
	no := unauthorized(string(failure.Reason), wellknown.InvalidToken, failure.Reason.Description())
	if failure.Reason.Unavailable() {
		no = unavailable(no.reason, no.message)
	}
	no.got, no.want, no.hint, no.cause = failure.Got, failure.Want, failure.Hint, failure.Err
	return no
}

// checkScopes applies to OAuth tokens: a static token was granted by the operator.
func (x *exchange) checkScopes() *refusal {
	if x.who.Via != verify.ViaOAuth || x.who.MissingScopes(x.h.scopes) == nil {
		return nil
	}
	return missingScope(x.who, x.h.scopes)
}

func missingScope(who *verify.Identity, needed []string) *refusal {
	return &refusal{
		status: http.StatusForbidden, reason: reasonScope, oauthCode: wellknown.InsufficientScope,
		message: "the token lacks a scope that this request needs", challenge: true, scopes: needed,
		got: strings.Join(who.Scopes, " "), want: strings.Join(needed, " "),
	}
}
