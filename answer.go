package mcpauth

import (
	"io"
	"net/http"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/cors"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/lateflush"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/sse"
)

// answer is the ResponseWriter that the upstream writes to. It has no ReadFrom,
// which would carry bytes past Write.
type answer struct {
	http.ResponseWriter
	x       *exchange
	status  int       // 0 before the final header
	body    io.Writer // where the upstream's bytes go from then on
	watcher calllog.Watcher
	stream  *stream // set where the answer may be a listening stream

	begun       bool // something was written or flushed
	headerFlush lateflush.Pending
}

func (a *answer) Header() http.Header {
	a.headerFlush.Finish() // It must not run beside a change of the trailers.
	return a.ResponseWriter.Header()
}

func (a *answer) WriteHeader(status int) {
	if a.status != 0 {
		return
	}
	header := a.Header()
	if status < http.StatusOK {
		a.ResponseWriter.WriteHeader(status)
		return
	}
	a.status, a.body = status, a.ResponseWriter
	if no := a.x.bindSession(header); no != nil {
		// An id that is not bound would work for anyone, so none of this answer goes out.
		clear(header)
		cors.Set(header, a.x.origin)
		a.body = io.Discard
		_ = a.x.refuse(a.ResponseWriter, no)
		return
	}
	cors.Set(header, a.x.origin)
	if a.x.credential.Source == credential.Query {
		// No Authorization header tells a shared cache to keep out (RFC 6750 section 2.3).
		header.Add("Cache-Control", "private")
	}
	switch {
	case a.x.owesLine:
		a.watcher.Start(a.x.message.ID, status, header)
	case a.stream != nil && sse.IsStream(header):
		delete(header, "Content-Length")
		a.body = a.stream.open(a.ResponseWriter)
	}
	a.ResponseWriter.WriteHeader(status)
}

func (a *answer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	if a.begun = true; a.headerFlush.Cancel() {
		defer a.Flush()
	}
	// The line goes out before the result's last byte does.
	if a.x.owesLine && a.watcher.Scan(p) {
		a.x.writeLine(a.watcher.Outcome(false), a.status)
	}
	return a.body.Write(p)
}

// FlushError is what [http.ResponseController] calls.
func (a *answer) FlushError() error {
	a.WriteHeader(http.StatusOK)
	if a.x.owesLine && !a.begun {
		a.begun = true
		a.headerFlush.Start(a.ResponseWriter)
		return nil
	}
	a.headerFlush.Cancel()
	return http.NewResponseController(a.ResponseWriter).Flush()
}

// Flush implements [http.Flusher].
func (a *answer) Flush() { _ = a.FlushError() }

// Unwrap lets [http.ResponseController] set deadlines.
func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }
