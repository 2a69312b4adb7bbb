package ratelimit

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// The tests against a real Redis are in e2e.
func TestAHangingRedisIsNotAskedOnEveryRequest(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	var connections atomic.Int64
	go func() {
		for conn, err := silent.Accept(); err == nil; conn, err = silent.Accept() {
			connections.Add(1)
			go func() {
				defer conn.Close()
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
	}()
	reports := make(chan error, 1)
	shared, err := NewRedis("redis://"+silent.Addr().String(), func(_ string, err error) { reports <- err })
	if err != nil {
		t.Fatal(err)
	}
	defer shared.Close()

	passed := taken(Limiter{NewCounters(), shared}, 100, "ann", NewLimit("a", 50, 100*time.Hour))
	if cause := <-reports; cause == nil || passed != 50 || connections.Load() > 10 {
		t.Errorf("%d passed over %d connections; reported: %v", passed, connections.Load(), cause)
	}
}
