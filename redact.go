package mcpauth

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
)

// takeQueryTokens removes the tokens from r's query and returns them. sent says
// that the client's own URL had one, even if a rewrite has since dropped it.
func takeQueryTokens(r *http.Request) (tokens []string, sent bool) {
	tokens = credential.TakeQuery(r)
	// Caddy keeps that URL for FastCGI's REQUEST_URI and for placeholders.
	original := clientRequest(r)
	if credential.TakeQuery(&original) == nil {
		return tokens, tokens != nil
	}
	r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).Set("http.request.orig_uri", original.RequestURI)
	return tokens, true
}

// served is how a request went, for its redacted entry.
type served struct {
	// capAs is the kind under which the entry counts against the cap, or "" for a
	// signed-in caller's, which is always written.
	capAs  string
	level  zapcore.Level
	fields []zap.Field
	err    error
}

// redacted serves a request that has a secret in its URL. Caddy's access and
// error entries print a copy of the URL that no handler can change, so the
// request gets one entry of ours in their place.
func (l *operatorLog) redacted(w http.ResponseWriter, r *http.Request, message string, serve func(http.ResponseWriter) served) error {
	caddyhttp.SetVar(r.Context(), caddyhttp.LogSkipVar, true)
	recorder, start := caddyhttp.NewResponseRecorder(w, nil, nil), time.Now()
	var how served
	defer func() { // A cut stream ends in a panic.
		if how.capAs != "" && !l.cap.Allow(how.capAs) {
			return
		}
		if recorder.Status() >= http.StatusInternalServerError {
			how.level = zap.ErrorLevel
		}
		l.Log(how.level, message, slices.Concat(requestFields(r), how.fields, []zap.Field{
			zap.Int("status", recorder.Status()), zap.Int("size", recorder.Size()), zap.Duration("duration", time.Since(start)), zap.Error(how.err),
		})...)
	}()
	if how = serve(recorder); how.err != nil && recorder.Status() == 0 {
		recorder.WriteHeader(statusOf(how.err))
	}
	return nil
}

// withQueryToken is redacted for a request that came with a query token.
func (l *operatorLog) withQueryToken(w http.ResponseWriter, r *http.Request, serve func(http.ResponseWriter) (signedIn bool, err error)) error {
	return l.redacted(w, r, "handled request with a query token", func(w http.ResponseWriter) served {
		signedIn, err := serve(w)
		if signedIn {
			return served{err: err}
		}
		return served{capAs: "query_token_request", err: err}
	})
}

// statusOf returns the status that Caddy gives a handler's error.
func statusOf(err error) int {
	if handlerErr, ok := errors.AsType[caddyhttp.HandlerError](err); ok && handlerErr.StatusCode != 0 {
		return handlerErr.StatusCode
	}
	return http.StatusInternalServerError
}

// requestFields describe a request without its query or headers.
func requestFields(r *http.Request) []zap.Field {
	ip, _ := caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	return []zap.Field{
		zap.String("client_ip", ip),
		callerText("method", r.Method),
		callerText("path", r.URL.EscapedPath()),
		callerText("user_agent", r.UserAgent()),
	}
}
