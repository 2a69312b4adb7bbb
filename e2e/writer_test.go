package e2e

import (
	"io"
	"net"
	"os"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestCallLogOff(t *testing.T) {
	t.Parallel()
	r := guarded(t, "call_log off")
	r.Call(t, r.jwt, "unlogged").Want(t, 200)
	r.wantNotLogged(t, "unlogged")
}

func TestCallLogToAFileAcrossReloads(t *testing.T) {
	t.Parallel()
	const toFile = "call_log file {{dir}}/calls.log {\nroll_size 10MiB\n}"
	r := guarded(t, toFile)
	r.Call(t, r.jwt, "before").Want(t, 200)
	r.Reload(t, r.site(toFile, "service renamed"))
	r.Call(t, r.jwt, "after").Want(t, 200)
	r.Stop(t)

	var tools []string
	for _, call := range testbed.ParseCalls(t, r.ReadFile(t, "calls.log")) {
		tools = append(tools, call.Tool)
	}
	equal(t, "tools in the file", tools, []string{"before", "after"})
	equal(t, "stdout", r.Stdout.String(), "")
}

// collect receives a log over TCP.
func collect(t *testing.T, addr string) *testbed.Output {
	t.Helper()
	ln, err := net.Listen("tcp", addr)
	check(t, err)
	t.Cleanup(func() { ln.Close() })
	log := new(testbed.Output)
	go func() {
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			_, _ = io.Copy(log, conn) // until Caddy hangs up
			conn.Close()
		}
	}()
	return log
}

func TestCallLogToTheNetwork(t *testing.T) {
	t.Parallel()
	addr := testbed.Addr(t)
	log := collect(t, addr)
	r := guarded(t, "call_log net "+addr)
	r.Call(t, r.jwt, "search").Want(t, 200)
	log.Wait(t, "search")
	wantOutcome(t, testbed.ParseCalls(t, log.String())[0], "ok")
}

func TestANetWriterThatIsDownAtLoadStopsNothing(t *testing.T) {
	t.Parallel()
	addr := testbed.Addr(t)
	r := guarded(t, "call_log net "+addr)
	r.Call(t, r.jwt, "while down").Want(t, 200)

	log := collect(t, addr)
	testbed.Eventually(t, "lines to arrive once the collector is up", func() bool {
		r.Call(t, r.jwt, "once up").Want(t, 200)
		return len(log.Lines("once up")) > 0
	})
	r.Stderr.Wait(t, `"tool":"while down"`)
	r.Stderr.Wait(t, "mcp_auth", `"lost":1`)
}

func TestAFailingWriterFailsNoCall(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/dev/full"); err != nil {
		testbed.Missing(t, "/dev/full", "run it on Linux")
	}
	r := guarded(t, "call_log file /dev/full {\nroll_disabled\n}")
	r.Call(t, r.jwt, "x").Want(t, 200, "done")
	r.Stderr.Wait(t, "mcp_auth", "no space left")
	r.Stderr.Wait(t, `"tool":"x"`)
}
