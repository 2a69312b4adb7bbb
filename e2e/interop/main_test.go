// Package interop tests mcp_auth against real issuers, clients and servers.
//
// Most of them run on Node, at the versions in package.json. To install what
// is needed, run ". .ci/install" at the top of the checkout.
package interop

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const howToInstall = `run ". .ci/install" at the top of the checkout`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient returns a context for one step that must not hang.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	t.Cleanup(cancel)
	return ctx
}

func toJSON[T any](t *testing.T, v T) string {
	t.Helper()
	text, err := json.Marshal(v)
	must(t, err)
	return string(text)
}

func wantText(t *testing.T, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("got %q, want it to contain %q", got, part)
	}
}

func portOf(t *testing.T, addr string) string {
	t.Helper()
	_, port, err := net.SplitHostPort(addr)
	must(t, err)
	return port
}

// command prepares a program with an empty home, and none of the developer's
// variables, such as a proxy.
func command(ctx context.Context, t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "NO_COLOR=1", "DO_NOT_TRACK=1"}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = testbed.Patience
	cmd.SysProcAttr = endWithParent()
	return cmd
}

// node prepares a run of Node in this directory.
func node(ctx context.Context, t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	program := testbed.Need(t, "node", howToInstall)
	if exec.Command(program, "--eval", "process.exit(+(parseInt(process.versions.node) < 22))").Run() != nil {
		testbed.Missing(t, "Node 22 or newer", howToInstall)
	}
	if _, err := os.Stat(filepath.Join("node_modules", ".package-lock.json")); err != nil {
		testbed.Missing(t, "the packages in package.json", howToInstall)
	}
	return command(ctx, t, program, args...)
}

// output runs cmd to its end, which must be a success, and returns its stdout.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s\n%s", cmd.Args[1], err, stdout, &stderr)
	}
	return string(stdout)
}

// background starts cmd, whose context must end with the test, and shows its
// output if the test fails. The channel is closed when it has exited.
func background(t *testing.T, cmd *exec.Cmd) <-chan struct{} {
	t.Helper()
	var log testbed.Output
	cmd.Stderr = &log
	if cmd.Stdout == nil {
		cmd.Stdout = &log
	}
	must(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it is ended by a signal
		close(exited)
	}()
	t.Cleanup(func() {
		<-exited
		if t.Failed() {
			t.Logf("%.200s wrote:\n%s", cmd, &log)
		}
	})
	return exited
}

// serve is [background] for a server, and returns once it listens at addr.
func serve(t *testing.T, addr string, cmd *exec.Cmd) {
	t.Helper()
	exited := background(t, cmd)
	testbed.Eventually(t, "a server at "+addr, func() bool {
		select {
		case <-exited:
			t.Fatal("the server has exited")
		default:
		}
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
}
