package mcpauth

import (
	"net/http"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/cors"
)

// answer is the ResponseWriter that the upstream writes to. It has no ReadFrom,
// which would carry bytes past Write.
type answer struct {
	http.ResponseWriter
	x       *exchange
	status  int // 0 before the final header
	watcher calllog.Watcher
}

func (a *answer) WriteHeader(status int) {
	if a.status != 0 {
		return
	}
	if status >= http.StatusOK {
		a.status = status
		cors.Set(a.Header(), a.x.origin)
		if a.x.owesLine {
			a.watcher.Start(a.x.message.ID, status, a.Header())
		}
	}
	a.ResponseWriter.WriteHeader(status)
}

func (a *answer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	// The line goes out before the result's last byte does.
	if a.x.owesLine && a.watcher.Scan(p) {
		a.x.writeLine(a.watcher.Outcome(false), a.status)
	}
	return a.ResponseWriter.Write(p)
}

// FlushError is what [http.ResponseController] calls.
func (a *answer) FlushError() error {
	a.WriteHeader(http.StatusOK)
	return http.NewResponseController(a.ResponseWriter).Flush()
}

// Flush implements [http.Flusher].
func (a *answer) Flush() { _ = a.FlushError() }

// Unwrap lets [http.ResponseController] set deadlines.
func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }
