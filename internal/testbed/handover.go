package testbed

import (
	"bufio"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
)

// awaitHandover waits until the listeners of the config before are closed.
// Caddy answers a load a moment earlier, and a connection that reaches one of
// them in that moment is dropped.
func (c *Caddy) awaitHandover(t testing.TB) {
	t.Helper()
	Eventually(t, "the old listeners to close", func() bool { return listeners(c.Addr) <= 1 && listeners(c.AdminAddr) <= 1 })
}

// listeners counts the sockets that listen on addr's port. Off Linux, where
// Caddy's configs may share one socket, it is 0.
func listeners(addr string) (n int) {
	table, err := os.Open("/proc/net/tcp")
	if err != nil {
		return 0
	}
	defer table.Close()
	port := fmt.Sprintf(":%04X", netip.MustParseAddrPort(addr).Port())
	rows := bufio.NewScanner(table)
	for rows.Scan(); rows.Scan(); { // The first row is the header, and listeners come next.
		const local, state, listening = 1, 3, "0A"
		fields := strings.Fields(rows.Text())
		if fields[state] != listening {
			break
		}
		if strings.HasSuffix(fields[local], port) {
			n++
		}
	}
	return n
}
