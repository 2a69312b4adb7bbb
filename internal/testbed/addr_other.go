//go:build !linux

package testbed

import (
	"net"
	"testing"
)

// Addr returns a free loopback address. Only Linux can hold a port for another
// listener; the other systems are slow to hand the same one out again.
func Addr(t testing.TB) string {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, ln.Close())
	return ln.Addr().String()
}
