package mcpauth

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/logging"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
)

const netDialTimeout = 5 * time.Second

// sinkKey is a writer's destination. Handlers that log to one file share one
// writer, or their rollers would take the file from each other.
type sinkKey string

func (h *Handler) provisionCallLog(ctx caddy.Context, s settings) {
	options := string(h.CallLog.WriterRaw)
	if h.CallLog.Off {
		if options != "" {
			s.fail("call_log", "has both off and a writer; keep one")
		}
		return
	}
	var opener caddy.WriterOpener = caddy.StdoutWriter{}
	if options != "" {
		module, err := ctx.LoadModule(&h.CallLog, "WriterRaw")
		if err != nil {
			s.fail("call_log", "%w", err)
			return
		}
		opener = module.(caddy.WriterOpener)
	}
	// Other writers may take each write for one message, as a datagram is.
	oneLinePerWrite, openAtStart := true, true
	switch w := opener.(type) {
	case *logging.FileWriter:
		oneLinePerWrite = false
	case *logging.NetWriter:
		// The sink dials when there is a line, and again after a failure.
		w.SoftStart, openAtStart = false, false
		w.DialTimeout = cmp.Or(w.DialTimeout, caddy.Duration(netDialTimeout))
		oneLinePerWrite = strings.HasPrefix(w.String(), "udp") || strings.HasPrefix(w.String(), "unixgram")
	default:
		oneLinePerWrite = !caddy.IsWriterStandardStream(opener)
	}

	out, _ := share(&h.held, sinkKey(opener.WriterKey()), func() (*sink, error) {
		return newSink(opener, options, oneLinePerWrite), nil
	}, (*sink).close)
	h.calls = out.lines
	h.app.starts = append(h.app.starts, func() error {
		out.configure(opener, options)
		if !openAtStart {
			return nil
		}
		if _, err := out.open(); err != nil {
			return fmt.Errorf("call_log: cannot open %s; check the path and its permissions: %w", opener, err)
		}
		return nil
	})
}

// sink is a Caddy log writer that is opened when needed. So validating a config
// creates no file, and a socket that is down stops no config from loading.
type sink struct {
	lines *calllog.Writer

	mu      sync.Mutex
	opener  caddy.WriterOpener
	options string
	writer  io.WriteCloser
	closed  bool
}

func newSink(opener caddy.WriterOpener, options string, oneLinePerWrite bool) *sink {
	s := &sink{opener: opener, options: options}
	s.lines = calllog.NewWriter(calllog.WriterConfig{
		Out:             s,
		OneLinePerWrite: oneLinePerWrite,
		OnError: func(err error, lost int) {
			if sharedLogCap.Allow("call_log") {
				sharedLog().Error("call log lines were not written", zap.Stringer("writer", opener), zap.Int("lost", lost), zap.Error(err))
			}
		},
	})
	return s
}

// configure applies changed options, such as a new roll size.
func (s *sink) configure(opener caddy.WriterOpener, options string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if options != s.options {
		s.opener, s.options = opener, options
		s.dropWriter()
	}
}

// open does not hold the lock while it dials, so a dead socket delays no reload.
func (s *sink) open() (io.Writer, error) {
	s.mu.Lock()
	opener, writer := s.opener, s.writer
	s.mu.Unlock()
	if writer != nil {
		return writer, nil
	}
	writer, err := opener.OpenWriter()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropWriter()
	s.writer = writer
	return writer, nil
}

// Write sends what the writer does not take to stderr, so that an outage of the
// log is counted but the lines are still somewhere.
func (s *sink) Write(p []byte) (int, error) {
	writer, err := s.open()
	if err != nil {
		_, _ = os.Stderr.Write(bytes.TrimLeft(p, "\n"))
		return 0, err
	}
	n, err := writer.Write(p)
	s.mu.Lock()
	// A call that outlived its config still gets its line, and leaves nothing open.
	replaced := s.writer == nil
	if err != nil || s.closed {
		s.dropWriter()
	}
	s.mu.Unlock()

	_, spillsItself := writer.(net.Conn) // Caddy's net writer does.
	switch {
	case err == nil || spillsItself:
	case replaced && n == 0: // A reload closed the writer under us.
		return s.Write(p)
	default:
		_, _ = os.Stderr.Write(bytes.TrimLeft(p[bytes.LastIndexByte(p[:n], '\n')+1:], "\n"))
	}
	return n, err
}

func (s *sink) close() {
	s.lines.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.dropWriter()
}

func (s *sink) dropWriter() {
	if s.writer != nil {
		// Close waits for a write in progress, which may be stalled.
		go s.writer.Close()
		s.writer = nil
	}
}
