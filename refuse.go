package mcpauth

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// The reasons for a refusal, besides those of package verify.
const (
	reasonOrigin         = "origin"
	reasonNoCredential   = "no_credential"
	reasonTwoCredentials = "two_credentials"
	reasonQueryToken     = "query_token"
	reasonUnknownToken   = "unknown_token"
	reasonScope          = "scope"
	reasonSession        = "session"
	reasonSessionKey     = "session_key"
	reasonNotStarted     = "not_started"
	reasonStorage        = "storage"
	reasonUpgrade        = "upgrade"
	reasonMediaType      = "media_type"
	reasonTooLarge       = "too_large"
	reasonBodyIncomplete = "body_incomplete"
	reasonBusy           = "busy"
	reasonBody           = "body"
	reasonHeaderMismatch = "header_mismatch"
)

const retrySoon = 5 * time.Second

// refusal is why a request goes no further: what the client is told, and what
// only the operator is.
type refusal struct {
	status int
	reason string
	// message is for the client. It never quotes the request.
	message string
	// The body is a JSON-RPC error with rpcCode, or without one an OAuth error.
	rpcCode   int
	oauthCode string
	// challenge adds WWW-Authenticate, which names scopes if there are any.
	challenge  bool
	scopes     []string
	retryAfter time.Duration
	// content, if set, is the whole body, in place of either error.
	content []byte
	// outcome is for the call log. Default: denied.
	outcome calllog.Outcome
	// hangUp closes the connection, where net/http would read on to reuse it.
	hangUp bool

	// For the operator alone.
	got, want, hint string
	cause           error
}

func unauthorized(reason, oauthCode, message string) *refusal {
	return &refusal{status: http.StatusUnauthorized, reason: reason, oauthCode: oauthCode, message: message, challenge: true}
}

// unavailable is for our own faults and the issuer's. A 401 would make the
// client throw away a token that may be good.
func unavailable(reason, message string) *refusal {
	return &refusal{
		status: http.StatusServiceUnavailable, reason: reason, oauthCode: "temporarily_unavailable", message: message, retryAfter: retrySoon,
		outcome: calllog.HTTPError,
	}
}

func foreignOrigin(origin string) *refusal {
	return &refusal{
		status: http.StatusForbidden, reason: reasonOrigin, rpcCode: jsonrpc.CodeInvalidRequest,
		message: "this Origin may not call the server",
		got:     origin, hint: "if this page should call the server, add its origin to allowed_origins",
	}
}

func unreadable(status int, reason, message string) *refusal {
	return &refusal{status: status, reason: reason, rpcCode: jsonrpc.CodeInvalidRequest, message: message, hangUp: true}
}

func badMessage(reason string, bad *jsonrpc.Error) *refusal {
	return &refusal{status: http.StatusBadRequest, reason: reason, rpcCode: bad.Code, message: bad.Message}
}

type oauthError struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

// refuse writes a refusal and returns nil: handle_errors could turn a returned
// error into any answer, a 200 among them.
func (x *exchange) refuse(w http.ResponseWriter, no *refusal) error {
	x.logRefusal(no)
	if x.owesLine {
		x.writeLine(cmp.Or(no.outcome, calllog.Denied), no.status)
	}

	content := no.content
	switch {
	case content != nil:
	case no.rpcCode != 0:
		content = jsonrpc.AppendError(nil, x.message.ID, no.rpcCode, no.message)
	default:
		content, _ = json.Marshal(oauthError{cmp.Or(no.oauthCode, "unauthorized"), no.message})
	}
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Cache-Control", "no-store")
	if no.challenge {
		header.Set("WWW-Authenticate", x.h.challenge(no))
	}
	if no.retryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int((no.retryAfter+time.Second-1)/time.Second)))
	}
	if no.hangUp && x.r.ProtoMajor == 1 {
		header.Set("Connection", "close")
	}
	w.WriteHeader(no.status)
	_, _ = w.Write(content) // A client that left needs no answer.
	return nil
}

func (h *Handler) challenge(no *refusal) string {
	if no.oauthCode == "" { // RFC 6750 section 3.1: no credential, no error.
		return h.resource.Challenge(wellknown.Problem{})
	}
	return h.resource.Challenge(wellknown.Problem{Code: no.oauthCode, Description: no.message, Scopes: no.scopes})
}

func (x *exchange) logRefusal(no *refusal) {
	x.h.metrics.Refusal(no.reason)
	if !x.h.log.cap.Allow(no.reason) {
		return
	}
	level := zap.WarnLevel
	switch {
	case no.status >= http.StatusInternalServerError:
		level = zap.ErrorLevel
	case no.reason == reasonNoCredential && no.hint == "": // Every sign-in starts so.
		level = zap.InfoLevel
	}
	fields := []zap.Field{
		zap.String("reason", no.reason), zap.Int("status", no.status), zap.String("detail", no.message),
		callerText("got", no.got), ownText("want", no.want), ownText("hint", no.hint), zap.Error(no.cause),
	}
	if x.who != nil {
		fields = append(fields, zap.String("via", x.who.Via), callerText("user_id", x.who.ID),
			callerText("rpc_method", x.message.Method), callerText("name", x.loggableName()))
	}
	x.h.log.Log(level, "request refused", append(fields, requestFields(x.r)...)...)
}
