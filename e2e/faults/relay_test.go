package faults

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// A fault handles a connection in place of the server behind a relay.
type fault func(r *relay, conn net.Conn)

// relay stands before a server, of whatever protocol, and plays its faults.
type relay struct {
	addr, target string

	mu       sync.Mutex
	listener net.Listener // nil while down
	fault    fault
	conns    map[net.Conn]struct{}
	accepted int
}

func newRelay(t *testing.T, target string) *relay {
	t.Helper()
	r := &relay{addr: testbed.Addr(t), target: target, conns: map[net.Conn]struct{}{}}
	r.play(t, healthy)
	t.Cleanup(func() { r.play(t, down) })
	return r
}

func (r *relay) url() string { return "http://" + r.addr }

// play cuts the open connections, and gives new ones to f.
func (r *relay) play(t *testing.T, f fault) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault, r.accepted = f, 0
	for conn := range r.conns {
		conn.Close()
	}
	switch {
	case f == nil && r.listener != nil:
		r.listener.Close()
		r.listener = nil
	case f != nil && r.listener == nil:
		listener, err := net.Listen("tcp", r.addr)
		check(t, err)
		r.listener = listener
		go r.accept(listener)
	}
}

// connections counts those since the last play.
func (r *relay) connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accepted
}

func (r *relay) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		r.mu.Lock()
		f := r.fault
		r.conns[conn] = struct{}{}
		r.accepted++
		r.mu.Unlock()
		go func() {
			if f != nil {
				f(r, conn)
			}
			conn.Close()
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.conns, conn)
		}()
	}
}

// down refuses connections.
var down fault

func healthy(r *relay, conn net.Conn) { r.pass(conn, conn) }

func (r *relay) pass(from io.Reader, to io.Writer) {
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, from)
		server.Close()
	}()
	_, _ = io.Copy(to, server)
}

type writerFunc func(p []byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func slow(r *relay, conn net.Conn) {
	r.pass(conn, writerFunc(func(p []byte) (int, error) {
		time.Sleep(100 * time.Millisecond)
		return conn.Write(p)
	}))
}

func hanging(_ *relay, conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// echoing sends back what it gets, secrets included.
func echoing(_ *relay, conn net.Conn) { _, _ = io.Copy(conn, conn) }

// answering sends these bytes once it has been asked, and nothing more.
func answering(answer string) fault {
	return func(r *relay, conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		_, _ = io.WriteString(conn, answer)
		_ = conn.(*net.TCPConn).CloseWrite()
		hanging(r, conn)
	}
}

func answeringHTTP(status int, body string) fault {
	return answering(fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body))
}

// endless begins an answer and never ends it.
func endless(start string) fault {
	return func(_ *relay, conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		_, _ = io.WriteString(conn, start)
		_, _ = io.Copy(conn, repeating('x'))
	}
}

// repeating reads as one byte without end.
type repeating byte

func (b repeating) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(b)}, len(p))), nil
}
