// Package listfilter takes the tools and prompts that a caller may not use out of an answer,
// whether that is JSON or an event stream. What it cannot read, it does not pass on.
package listfilter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/sse"
)

// maxMessage is the size of the largest list, and of the largest event on a stream that may carry one.
const maxMessage = 32 << 20

const (
	eventStream  = "text/event-stream"
	codeInternal = -32603
	// unbudgeted is more than nearly any list, and what each answer may hold unasked.
	unbudgeted = 1 << 20
)

var (
	errTooLarge   = fmt.Errorf("the message is larger than %d MiB", maxMessage>>20)
	errCompressed = errors.New("the answer is compressed")
)

type mode uint8

const (
	undecided mode = iota // No final header yet.
	passing
	holding // The whole answer, header included, waits for Close.
	streaming
	failed
)

// Writer is the ResponseWriter that an upstream answers to. It has no ReadFrom, which would
// carry bytes past Write.
type Writer struct {
	http.ResponseWriter
	Lists jsonrpc.Lists
	// Asked is set if the request asks for a list, and ID is that request's. Otherwise only an
	// event stream is filtered: it may be resuming one, or carry all of a session's results.
	Asked bool
	ID    []byte
	// Withheld is told why a message was not passed on. The error does not quote it.
	Withheld func(error)
	// Reserve is asked for memory before a message over 1 MiB is held.
	Reserve func(size int64) (giveBack func(), err error)

	mode     mode
	status   int
	size     int // from Content-Length, or 0
	held     bytes.Buffer
	events   sse.Rewriter
	err      error
	giveBack func()
}

// WriteHeader implements [http.ResponseWriter].
func (w *Writer) WriteHeader(status int) {
	if w.mode != undecided {
		return
	}
	if status < http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
		return
	}
	header := w.Header()
	w.status, w.mode = status, w.modeFor(status, header)
	if w.mode == passing {
		w.ResponseWriter.WriteHeader(status)
		return
	}
	if size, err := strconv.Atoi(header.Get("Content-Length")); err == nil && w.mode == holding {
		w.size = min(max(size, 0), maxMessage)
	}
	for _, name := range [...]string{"Content-Length", "Etag", "Content-Digest", "Repr-Digest"} {
		delete(header, name)
	}
	switch {
	case jsonrpc.Compressed(header):
		w.fail(errCompressed)
	case w.mode == streaming:
		w.events = sse.Rewriter{Out: w.ResponseWriter, Limit: maxMessage, Rewrite: w.rewriteEvent}
		w.ResponseWriter.WriteHeader(status)
	}
}

// modeFor errs towards filtering, since clients differ in how exactly they read Content-Type.
func (w *Writer) modeFor(status int, header http.Header) mode {
	contentType := strings.ToLower(strings.Join(header["Content-Type"], ","))
	mediaType, _, _ := mime.ParseMediaType(contentType)
	switch {
	case status >= http.StatusMultipleChoices || status == http.StatusNoContent:
		return passing
	case mediaType == eventStream:
		return streaming
	case w.Asked:
		return holding
	case strings.Contains(contentType, eventStream):
		return streaming
	}
	return passing
}

func (w *Writer) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	switch w.mode {
	case passing:
		return w.ResponseWriter.Write(p)
	case holding:
		size := w.held.Len() + len(p)
		if err := w.makeRoom(size); err != nil {
			w.fail(err)
			break
		}
		if w.giveBack != nil || w.size <= unbudgeted {
			w.held.Grow(max(w.size-w.held.Len(), 0))
		}
		return w.held.Write(p)
	case streaming:
		if w.err = w.makeRoom(min(w.events.Held()+len(p), maxMessage)); w.err == nil {
			n, err := w.events.Write(p)
			if w.events.Held() <= unbudgeted {
				w.Release()
			}
			if !errors.Is(err, sse.ErrEventTooLarge) {
				return n, err
			}
			w.err = errTooLarge
		}
		w.mode = failed
		_, _ = fmt.Fprintf(w.ResponseWriter, "data: %s\n\n", w.withhold(w.err))
		w.Flush()
	}
	return 0, w.err
}

// makeRoom reserves once for a large message and its filtered copy, so that
// answers never wait for each other while each holds a part of the budget.
func (w *Writer) makeRoom(size int) (err error) {
	switch {
	case size > maxMessage:
		return errTooLarge
	case size > unbudgeted && w.giveBack == nil:
		w.giveBack, err = w.Reserve(2 * int64(cmp.Or(w.size, maxMessage)))
	}
	return err
}

// Release gives reserved memory back. Call it however the answer ends.
func (w *Writer) Release() {
	if w.giveBack != nil {
		w.giveBack()
		w.giveBack = nil
	}
}

// FlushError is what [http.ResponseController] calls.
func (w *Writer) FlushError() error {
	if w.WriteHeader(http.StatusOK); w.mode == holding {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Flush implements [http.Flusher].
func (w *Writer) Flush() { _ = w.FlushError() }

// Unwrap lets [http.ResponseController] set deadlines.
func (w *Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Close sends what is still held. It is called once the upstream's answer is complete.
func (w *Writer) Close() {
	switch w.mode {
	case streaming:
		// Half an event is dropped. As an error it would keep its id, and a client that
		// resumes would not be sent it again.
		w.events.Rewrite = func(_ *sse.Splitter, data []byte) ([]byte, error) { return w.filter(data) }
		_ = w.events.Close()
	case holding:
		switch filtered, err := w.filter(w.held.Bytes()); {
		case err != nil:
			w.fail(err)
		case filtered != nil:
			w.send(w.status, filtered)
		default:
			w.send(w.status, w.held.Bytes())
		}
	}
}

// filter returns nil for a message that stays as it is.
func (w *Writer) filter(message []byte) ([]byte, error) {
	// No object, so no list: "Accepted", or the URL in HTTP+SSE's first event.
	if bytes.IndexByte(message, '{') < 0 {
		return nil, nil
	}
	// Most clients drop a byte order mark as they decode.
	return w.Lists.Filter(bytes.TrimPrefix(message, []byte("\uFEFF")))
}

func (w *Writer) rewriteEvent(_ *sse.Splitter, data []byte) ([]byte, error) {
	filtered, err := w.filter(data)
	if err != nil {
		return w.withhold(err), nil
	}
	return filtered, nil
}

// withhold returns what the client gets in place of a message.
func (w *Writer) withhold(cause error) []byte {
	w.Withheld(cause)
	return jsonrpc.AppendError(nil, w.ID, codeInternal, "the server's answer could not be filtered: "+cause.Error())
}

// fail answers in place of the upstream, whose header has not gone out. It flushes, since the
// proxy cuts the connection when its next Write fails.
func (w *Writer) fail(cause error) {
	w.mode, w.err, w.held = failed, cause, bytes.Buffer{}
	w.Header().Del("Content-Encoding")
	w.Header().Set("Content-Type", "application/json")
	w.send(http.StatusBadGateway, w.withhold(cause))
	w.Flush()
}

func (w *Writer) send(status int, body []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.ResponseWriter.WriteHeader(status)
	_, _ = w.ResponseWriter.Write(body) // A client that left needs no answer.
}
