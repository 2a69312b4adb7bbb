// Package testbed runs black-box tests against a real Caddy process.
//
// The test binary runs itself as Caddy, so there is no second build and the
// race detector covers Caddy too. A package that uses it needs:
//
//	func TestMain(m *testing.M) { testbed.Main(m) }
//
// A test then reads:
//
//	issuer, upstream := testbed.NewIssuer(t), testbed.NewUpstream(t)
//	caddy := testbed.Start(t, testbed.Site(upstream.Addr, "issuer "+issuer.URL))
//	caddy.Call(t, issuer.Token(t, caddy.Resource, nil), "search").Want(t, 200)
//	line := caddy.Calls(t, 1)[0]
//
// Everything listens on 127.0.0.1, and ends with the test that started it.
package testbed

import (
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard" // the Caddy under test

	_ "github.com/caddymcpauth/caddy-mcp-auth" // the module under test
)

// Patience limits every wait. Only a failing test waits that long, so it is
// generous enough for a busy machine.
const Patience = 60 * time.Second

// parentVar holds the test's process id in a child that is to be Caddy.
const parentVar = "TESTBED_PARENT"

// mainCalled keeps a package without Main from running its tests recursively.
var mainCalled bool

// Main runs the tests, or Caddy when this process was started by one of them.
func Main(m *testing.M) {
	parent, isChild := os.LookupEnv(parentVar)
	if !isChild {
		mainCalled = true
		m.Run()
		return
	}
	// A test binary that panics or times out runs no cleanups.
	go func() {
		for strconv.Itoa(os.Getppid()) == parent {
			time.Sleep(250 * time.Millisecond)
		}
		os.Exit(1)
	}()
	caddycmd.Main()
	os.Exit(0)
}

// Need skips the test unless program is on the PATH, and returns its path.
// howToGet tells a newcomer what to do, as in "apt-get install redis-server".
func Need(t testing.TB, program, howToGet string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program, howToGet)
	}
	return path
}

// Missing skips the test for lack of something. With CI=true it fails instead,
// so that a broken install step cannot pass for success.
func Missing(t testing.TB, what, howToGet string) {
	t.Helper()
	stop := t.Skipf
	if os.Getenv("CI") == "true" {
		stop = t.Fatalf
	}
	stop("this test needs %s: %s", what, howToGet)
}

// Eventually waits until done reports true, and fails the test after [Patience].
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
