package mcpauth

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/session"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/sse"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

const (
	// recheckEvery leaves room, within a minute, for a cached answer of the issuer.
	recheckEvery = 45 * time.Second
	// eventGrace is how long an ending stream waits for the event under way.
	eventGrace = 10 * time.Second
)

// openStreams holds every *stream of the process, since they outlive their config.
var openStreams sync.Map

// stream is a listening stream, which lasts as long as its token is good. While
// idle it costs one timer.
type stream struct {
	x        *exchange
	cancel   context.CancelCauseFunc
	ender    sse.Ender
	endpoint sse.Rewriter
	// isSession is true of HTTP+SSE, where the stream carries every result.
	isSession atomic.Bool

	mu    sync.Mutex
	timer *time.Timer // nil before the answer and after it
}

func (x *exchange) listens() bool {
	return !x.owesLine && (x.r.Method == http.MethodGet || x.message.Method == "subscriptions/listen")
}

// listen forwards a request whose answer may be a listening stream.
func (x *exchange) listen(next caddyhttp.Handler) (err error) {
	ctx, cancel := context.WithCancelCause(x.r.Context())
	s := &stream{x: x, cancel: cancel}
	defer s.close()
	x.r, x.answer.stream = x.r.WithContext(ctx), s
	session.Unmark(x.r.Header)
	if cut := catchAbort(func() { err = x.filterLists(&x.answer, next) }); cut && !s.ender.Ended() {
		panic(http.ErrAbortHandler)
	}
	if x.r.Method == http.MethodGet && x.session.bound != "" && s.ender.Ended() && !s.ender.Resumable() {
		_, _ = io.WriteString(s.ender.Out, session.Marker(x.r.Header)) // A client that left needs none.
	}
	return cmp.Or(err, s.endpoint.Close())
}

// open begins an event stream, and returns the writer for its body.
func (s *stream) open(client io.Writer) io.Writer {
	// With this cause, reverse_proxy reads a plain end of an HTTP/1.1 upstream's
	// body. With HTTP/2 it warns and panics, which listen absorbs.
	s.ender.Out, s.ender.OnEnd = client, func() { s.cancel(io.EOF) }
	s.mu.Lock()
	s.timer = time.AfterFunc(s.untilCheck(), s.check)
	s.mu.Unlock()
	s.x.h.metrics.StreamOpened()
	if openStreams.Store(s, nil); s.x.h.app.stopped.Load() {
		s.checkIn(0)
	}
	if s.x.r.Method != http.MethodGet || s.x.session.bound != "" {
		return &s.ender
	}
	s.endpoint = sse.Rewriter{Out: &s.ender, Limit: session.MaxLength / 2, Rewrite: s.sealEndpoint, FirstOnly: true}
	return &s.endpoint
}

func (s *stream) sealEndpoint(event *sse.Splitter, data []byte) ([]byte, error) {
	if !event.TypeIs("endpoint") {
		return nil, nil
	}
	keys, no := s.x.h.keys()
	if no != nil {
		s.x.logRefusal(no)
		return nil, no.cause
	}
	s.isSession.Store(true)
	return []byte(keys.sessions.Seal(s.x.caller(), strings.TrimSpace(string(data)))), nil
}

func (s *stream) close() {
	s.cancel(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
		openStreams.Delete(s)
		s.x.h.metrics.StreamClosed()
	}
}

func (s *stream) checkIn(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Reset(d)
	}
}

func (s *stream) untilCheck() time.Duration {
	if expires := s.x.who.Expires; !expires.IsZero() && !s.isSession.Load() {
		return min(time.Until(expires)+time.Millisecond, recheckEvery)
	}
	return recheckEvery
}

func (s *stream) check() {
	// Set first, so that a slow issuer cannot hold up the end at expiry.
	s.checkIn(max(s.untilCheck(), time.Second))
	reason := s.whyEnd()
	if reason == "" {
		return
	}
	s.checkIn(recheckEvery)
	s.ender.End()
	if !s.ender.Ended() {
		time.AfterFunc(eventGrace, func() { s.cancel(nil) })
	}
	if log := s.x.h.log; log.cap.Allow("stream_ended") {
		log.Info("ending a listening stream", zap.String("reason", reason), callerText("user_id", s.x.who.ID))
	}
}

// whyEnd returns the reason to end the stream, or "".
func (s *stream) whyEnd() string {
	x := s.x
	past := func(margin time.Duration) bool { return !x.who.Expires.IsZero() && time.Until(x.who.Expires) < margin }
	if past(0) && !s.isSession.Load() {
		return string(verify.ReasonExp)
	}
	// HTTP+SSE outlives expiry. From "exp" on, an issuer says the same of an
	// expired token as of a revoked one, so it is no longer asked.
	outlived := func(h *Handler) bool {
		return s.isSession.Load() && past(x.who.Leeway) && slices.Contains(h.resource.AuthorizationServers(), x.who.Issuer)
	}
	reason := "handler_removed"
	for _, h := range x.h.successors() {
		if outlived(h) {
			return ""
		}
		// An issuer's outage ends nothing, and the token may expire while we ask.
		_, no := h.judge(x.r.Context(), x.credential)
		if no == nil || no.status >= http.StatusInternalServerError || outlived(h) {
			return ""
		}
		reason = no.reason
	}
	return reason
}
