package testbed

import (
	"fmt"
	"syscall"
	"testing"
)

// Addr returns a loopback address that is this test's until it ends. Anything
// may listen on it; while nothing does, connections are refused.
//
// A port that was merely free a moment ago is not enough: Caddy listens with
// SO_REUSEPORT, so two tests could share one without an error. A socket that
// is bound but not listening keeps the kernel from handing the port out again.
func Addr(t testing.TB) string {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { must(t, syscall.Close(fd)) })
	must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	must(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	bound, err := syscall.Getsockname(fd)
	must(t, err)
	return fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port)
}
