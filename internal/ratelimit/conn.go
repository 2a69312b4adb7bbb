package ratelimit

import (
	"cmp"
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxReply is far above any reply to our commands. The client would hold one of any length.
const maxReply = 64 << 10

var errLongReply = errors.New("a reply is larger than 64 KiB; check that the address is that of a Redis")

// capReplies has the client's connections fail once a reply passes maxReply.
func capReplies(options *redis.Options) {
	// The client fills in its default on a copy, which this dialer does not see.
	options.DialTimeout = cmp.Or(options.DialTimeout, 5*time.Second)
	dial := redis.NewDialer(options)
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		if socket, ok := conn.(syscall.Conn); ok {
			return cappedSocket{&cappedConn{Conn: conn}, socket}, nil
		}
		return &cappedConn{Conn: conn}, nil
	}
}

type cappedConn struct {
	net.Conn
	read int // since the last Write
}

// cappedSocket still lets the client's pool see that an idle connection has closed.
type cappedSocket struct {
	*cappedConn
	syscall.Conn
}

func (c *cappedConn) Write(p []byte) (int, error) {
	c.read = 0
	return c.Conn.Write(p)
}

func (c *cappedConn) Read(p []byte) (int, error) {
	if c.read > maxReply {
		return 0, errLongReply
	}
	n, err := c.Conn.Read(p)
	c.read += n
	return n, err
}
