package calllog

import (
	"net/http"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/sse"
)

// StatusClientLeft is what proxies record when the client leaves before the upstream has answered.
const StatusClientLeft = 499

// Watcher reads the outcome of one call from its answer, JSON or server-sent events, in memory that
// does not grow with the answer. The zero value has seen no answer yet. It is not safe for concurrent use.
type Watcher struct {
	id      []byte
	outcome Outcome // Set once nothing that follows can change it.
	scanner jsonrpc.Scanner
	events  sse.Splitter
	started bool
	stream  bool
	failed  bool // The status is not 2xx.
}

// Start begins an answer, given its final (not 1xx) status and its headers. The id is the call's
// JSON-RPC id as JSON text, or nil if it had none; it must not change while the Watcher is in use.
func (w *Watcher) Start(id []byte, status int, header http.Header) {
	*w = Watcher{id: id, started: true, stream: sse.IsStream(header), failed: status < 200 || status > 299}
	w.scanner.Reset(id)
	switch {
	case status == StatusClientLeft:
		w.outcome = Aborted
	case status == http.StatusAccepted:
		w.outcome = Unknown
	case jsonrpc.Compressed(header) && w.failed:
		w.outcome = HTTPError
	case jsonrpc.Compressed(header):
		w.outcome = Unknown
	}
}

// Scan reads the next piece of the answer's body and reports whether the outcome is settled. That is
// so no later than with the piece that holds the last byte of the result: a caller that logs before
// it passes that piece on loses no line of an answered call. Scan neither keeps nor changes p.
func (w *Watcher) Scan(p []byte) (done bool) {
	switch {
	case w.outcome != "":
	case w.stream:
		w.scanEvents(p)
	case w.scanner.Scan(p):
		if w.outcome = w.judge(); w.outcome == "" {
			w.outcome = w.Outcome(false)
		}
	}
	return w.outcome != ""
}

func (w *Watcher) scanEvents(p []byte) {
	for {
		kind, data, rest := w.events.Next(p)
		if p = rest; kind == sse.Data {
			w.scanner.Scan(data)
			continue
		}
		// The end of a piece counts like the end of an event, as the blank line may come after the
		// client has the result's last byte.
		if w.events.TypeIs("message") {
			w.outcome = w.judge()
		}
		if kind == sse.More || w.outcome != "" {
			return
		}
		w.scanner.Reset(w.id)
	}
}

// judge returns the outcome that the scanned message stands for, or "" if it does not answer the call.
func (w *Watcher) judge() Outcome {
	m, complete := w.scanner.Message()
	switch {
	case !complete || m.HasMethod:
		return ""
	case m.HasError && (m.SameID || m.Versioned && !w.stream):
		// A server that refuses a request before reading it answers with no id, or one of its own.
		return RPCError
	case !m.SameID || !m.HasResult || w.failed:
		return ""
	case m.Result.IsError:
		return ToolError
	case m.Result.Type == jsonrpc.InputRequired:
		return InputRequired
	case m.Result.Type == jsonrpc.Task || m.Result.HasTask && !m.Result.HasContent:
		return Task
	}
	return OK
}

// Outcome returns the outcome if the answer ended now. Aborted says that it was cut, by either side.
// Before Start, that is HTTPError or Aborted.
func (w *Watcher) Outcome(aborted bool) Outcome {
	switch {
	case w.outcome != "":
		return w.outcome
	case w.failed:
		return HTTPError
	case aborted:
		return Aborted
	case w.started && !jsonrpc.HasID(w.id):
		return Unknown // Nothing answers a call without an id, though a server may run it.
	case w.events.Resumable():
		return Unknown // The client comes back for the result with Last-Event-ID.
	case w.stream:
		return Aborted
	}
	return HTTPError
}
