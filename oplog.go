package mcpauth

import (
	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/inert"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/logcap"
)

// maxLogged is the most of a caller's text that one log field holds.
const maxLogged = 600

// operatorLog is Caddy's log, with a cap for the entries that callers can cause.
type operatorLog struct {
	*zap.Logger
	cap *logcap.Cap
}

func newOperatorLog(logger *zap.Logger) *operatorLog {
	return &operatorLog{Logger: logger, cap: logcap.New(func(reason string, skipped int) { logSkipped(logger, reason, skipped) })}
}

func logSkipped(logger *zap.Logger, reason string, skipped int) {
	logger.Warn("more entries of this kind were not logged one by one", zap.String("reason", reason), zap.Int("skipped", skipped))
}

// sharedLog is for pooled state, which may not keep one config's logger.
func sharedLog() *zap.Logger { return caddy.Log().Named("http.handlers.mcp_auth") }

var sharedLogCap = logcap.New(func(reason string, skipped int) { logSkipped(sharedLog(), reason, skipped) })

// callerText is a log field for text that a caller chose. zap escapes ASCII
// controls, but a terminal obeys others too.
func callerText(name, text string) zap.Field {
	return ownText(name, inert.Text(text[:min(len(text), maxLogged)]))
}

// ownText is a log field that is left out when empty.
func ownText(name, text string) zap.Field {
	if text == "" {
		return zap.Skip()
	}
	return zap.String(name, text)
}
