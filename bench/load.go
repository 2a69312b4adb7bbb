//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

// clients are the other headers that the official SDKs send. Their number
// matters: Caddy copies all headers into maps, which grow in steps.
var clients = []string{
	"User-Agent: Go-http-client/1.1\r\nAccept-Encoding: gzip\r\nMcp-Protocol-Version: 2025-11-25\r\n",
	"User-Agent: python-httpx/0.28.1\r\nAccept-Encoding: gzip, deflate\r\nConnection: keep-alive\r\nMcp-Protocol-Version: 2025-11-25\r\n",
	"User-Agent: node\r\nAccept-Encoding: gzip, deflate\r\nConnection: keep-alive\r\nAccept-Language: *\r\nSec-Fetch-Mode: cors\r\nMcp-Protocol-Version: 2025-11-25\r\n",
}

// request is one call, ready for the wire.
type request struct {
	client, token, session string
	body                   []byte
}

type connection struct {
	net.Conn
	answers *bufio.Reader
	head    []byte
}

func dial(addr string) (*connection, error) {
	conn, err := net.Dial("tcp", addr)
	return &connection{Conn: conn, answers: bufio.NewReader(conn)}, err
}

// send writes r and returns the answer's header.
func (c *connection) send(line string, r request) (*http.Response, error) {
	c.head = fmt.Appendf(c.head[:0], "%s HTTP/1.1\r\nHost: mcp.example.com\r\nAccept: application/json, text/event-stream\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n%s", line, len(r.body), r.client)
	if r.token != "" {
		c.head = fmt.Appendf(c.head, "Authorization: Bearer %s\r\n", r.token)
	}
	if r.session != "" {
		c.head = fmt.Appendf(c.head, "Mcp-Session-Id: %s\r\n", r.session)
	}
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	if _, err := (&net.Buffers{append(c.head, "\r\n"...), r.body}).WriteTo(c.Conn); err != nil {
		return nil, err
	}
	return http.ReadResponse(c.answers, nil)
}

// driver keeps a fixed number of calls in flight to one proxy.
type driver struct {
	*proxy
	connections []*connection
	requests    []request
	status      int // of every answer
	size        int // of every answer with status 200
	sent        int
}

// drive sends the next requests until n are sent or the time is up, and returns
// their latencies. With open, each asks for a session and keeps it.
func (d *driver) drive(n int, limit time.Duration, open bool) ([]time.Duration, error) {
	work, end := make(chan *request), time.Now().Add(limit)
	latencies := make(chan []time.Duration, len(d.connections))
	var group errgroup.Group
	for _, c := range d.connections {
		group.Go(func() (err error) {
			var own []time.Duration
			for r := range work {
				if start := time.Now(); err == nil {
					err = d.call(c, r, open)
					own = append(own, time.Since(start))
				}
			}
			latencies <- own
			return err
		})
	}
	for ; n > 0 && time.Now().Before(end); n-- {
		work <- &d.requests[d.sent%len(d.requests)]
		d.sent++
	}
	close(work)
	var all []time.Duration
	for range d.connections {
		all = append(all, <-latencies...)
	}
	return all, group.Wait()
}

func (d *driver) call(c *connection, r *request, open bool) error {
	line := "POST /mcp"
	if open {
		line += "?session"
	}
	answer, err := c.send(line, *r)
	if err != nil {
		return fmt.Errorf("%s: %w", d.arm.name, err)
	}
	defer answer.Body.Close()
	size, err := io.Copy(io.Discard, answer.Body)
	if err != nil {
		return fmt.Errorf("%s: %w", d.arm.name, err)
	}
	if answer.StatusCode != d.status || (d.status == http.StatusOK && int(size) != d.size) {
		return fmt.Errorf("%s answered %s with %d bytes; want %d with %d", d.arm.name, answer.Status, size, d.status, d.size)
	}
	if open {
		r.session = answer.Header.Get("Mcp-Session-Id")
	}
	return nil
}
