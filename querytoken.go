package mcpauth

import (
	"errors"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
)

// sentQueryToken reports whether the URL that Caddy would log has a token,
// which an earlier rewrite may have taken out of r.
func sentQueryToken(r *http.Request) bool {
	_, tokens := credential.SplitQuery(clientRequest(r).URL.RawQuery)
	return tokens != nil
}

// redacted serves a request that came with a query token. Caddy's access and
// error entries print a copy of the URL that no handler can change, so the
// request gets one entry of ours in their place.
func (l *operatorLog) redacted(w http.ResponseWriter, r *http.Request, serve func(http.ResponseWriter) (signedIn bool, err error)) error {
	caddyhttp.SetVar(r.Context(), caddyhttp.LogSkipVar, true)
	recorder := caddyhttp.NewResponseRecorder(w, nil, nil)
	start := time.Now()
	var (
		signedIn bool
		err      error
	)
	defer func() { // A cut stream ends in a panic.
		if !signedIn && !l.cap.Allow("query_token_request") {
			return
		}
		level := zap.InfoLevel
		if recorder.Status() >= http.StatusInternalServerError {
			level = zap.ErrorLevel
		}
		l.Log(level, "handled request with a query token", append(requestFields(r),
			zap.Int("status", recorder.Status()), zap.Int("size", recorder.Size()),
			zap.Duration("duration", time.Since(start)), zap.Error(err))...)
	}()
	if signedIn, err = serve(recorder); err != nil && recorder.Status() == 0 {
		recorder.WriteHeader(statusOf(err))
	}
	return nil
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
