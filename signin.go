package mcpauth

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// tokenVerifier checks OAuth access tokens. Its errors are of type [*verify.Error].
type tokenVerifier interface {
	Verify(ctx context.Context, token string) (*verify.Identity, error)
}

// signIn finds out who is calling.
func (x *exchange) signIn() (no *refusal) {
	if x.credential.Source == credential.None {
		return noCredential(x.r.URL.Path)
	}
	if x.who, no = x.h.identify(x.r.Context(), x.credential); no == nil {
		x.user.Fill(x.who, x.credential.Source == credential.Query)
	}
	return no
}

// identify shows one credential to one verifier. Nothing is tried after a failure.
func (h *Handler) identify(ctx context.Context, c credential.Credential) (*verify.Identity, *refusal) {
	switch {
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

func noCredential(path string) *refusal {
	no := unauthorized(reasonNoCredential, "", "sign in, and send the token as Authorization: Bearer")
	// Clients fall back to these paths on the MCP host when they find no metadata.
	if path == "/authorize" || path == "/token" || path == "/register" {
		no.hint = "the client's discovery failed, and it takes this server for the issuer; check that the issuer publishes its metadata"
	}
	return no
}

func tokenRefusal(err error) *refusal {
	failure, ok := errors.AsType[*verify.Error](err)
	if !ok { // The client left while we waited for the issuer.
		failure = &verify.Error{Reason: verify.ReasonJWKS, Err: err}
	}
	no := unauthorized(string(failure.Reason), wellknown.InvalidToken, failure.Reason.Description())
	if failure.Reason.Unavailable() {
		// A 401 would make the client throw away a token that may be good.
		no.status, no.oauthCode, no.challenge, no.retryAfter = http.StatusServiceUnavailable, "temporarily_unavailable", false, retrySoon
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
