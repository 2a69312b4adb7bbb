package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestASessionOutlivesTheInstancesBehindABalancer(t *testing.T) {
	t.Parallel()
	r, public := newRig(t), testbed.Addr(t)
	r.upstream.Otherwise(demo.NewServer(demo.ServerConfig{}))
	config := strings.NewReplacer("resource {{url}}", "resource http://"+public, "{{url}} {", "http://:{{port}} {").Replace(r.site())

	storage := testbed.Dir(t.TempDir())
	var instances []*testbed.Caddy
	var addrs []string
	for range 3 {
		instance := testbed.Start(t, config, storage)
		instances, addrs = append(instances, instance), append(addrs, instance.Addr)
	}
	balancer := testbed.Start(t, fmt.Sprintf(`{{url}} {
		reverse_proxy %s {
			lb_policy round_robin
			lb_retries 3
			transport http {
				keepalive off
			}
		}
	}`, strings.Join(addrs, " ")), testbed.At(public))

	session, err := demo.Connect(t.Context(), balancer.Resource, demo.ClientConfig{Protocol: "2025-11-25"})
	check(t, err)
	defer session.Close()
	id := session.ID()
	calls := func() {
		t.Helper()
		for range 9 {
			equal(t, "sum", callTool(t, session, "add", demo.Numbers{A: 2, B: 3}), "5")
		}
	}
	calls()
	for _, instance := range instances {
		instance.Calls(t, 1)
	}
	instances[0].Kill(t)
	calls()
	instances[1].Reload(t, config)
	served := len(instances[1].Calls(t, 0))
	calls()
	instances[1].Calls(t, served+1)
	if id == "" || session.ID() != id {
		t.Errorf("the session was %q, and is %q", id, session.ID())
	}
}
