package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestHealth(t *testing.T) {
	t.Parallel()
	r := guarded(t, "service notes", "allow_query_token", "health {\nversion 1.2.3\nprotocol 2025-11-25\nfield region north\n}")
	resp := r.refused(t, 200, "GET", "/health", "", "Origin: https://anywhere.example")
	wantReadableFrom(t, resp, "https://anywhere.example")
	equal(t, "health", document(t, resp), object{
		"status": "ok", "service": "notes", "version": "1.2.3", "protocol": "2025-11-25", "region": "north",
		"auth": object{"oauth": true, "issuer": r.issuer.URL, "resource": r.Resource, "query": true},
	})
	r.refused(t, 200, "HEAD", "/health", "")

	r.Reload(t, r.site("health /ready"))
	r.refused(t, 200, "GET", "/ready", "")
	r.refused(t, 401, "GET", "/health", "")

	r.Reload(t, r.site("health off"))
	r.refused(t, 401, "GET", "/health", "")
}

const probing = "health {\nupstream /status\n}"

func TestTheHealthProbeCarriesNothingOfTheClients(t *testing.T) {
	t.Parallel()
	r := guarded(t, probing, "service notes")
	r.upstream.On("/status", testbed.JSON(200, `{"database":true,"service":"impostor","auth":"none"}`))
	resp := r.Do(t, "GET", "/health?q=client-text", "client-text",
		testbed.Bearer("client-text"), "Cookie: a=client-text", "X-MCP-User-Id: client-text", "User-Agent: client-text")
	resp.Want(t, 200, `"database":true`, `"service":"notes"`, `"oauth":true`)

	probe := r.upstream.Last(t)
	equal(t, "probe", probe.Method+" "+probe.URI, "GET /status")
	if strings.Contains(fmt.Sprint(probe), "client-text") {
		t.Errorf("the probe carries the client's text: %+v", probe)
	}
}

func TestTheHealthProbeIsSharedForASecond(t *testing.T) {
	t.Parallel()
	r := guarded(t, probing)
	r.upstream.On("/status", testbed.JSON(200, `{}`))
	began := time.Now()
	for range 30 {
		r.Get(t, "/health").Want(t, 200)
	}
	if probes, limit := len(r.upstream.Requests()), int(time.Since(began).Seconds())+1; probes > limit {
		t.Errorf("%d probes, want at most %d", probes, limit)
	}
}

func TestHealthFollowsTheUpstream(t *testing.T) {
	t.Parallel()
	r := guarded(t, probing)
	becomes := func(status int) {
		t.Helper()
		testbed.Eventually(t, fmt.Sprint("health to be ", status), func() bool { return r.Get(t, "/health").Status == status })
	}
	r.upstream.On("/status", dropConnection)
	if status := document(t, r.Get(t, "/health").Want(t, 503))["status"]; status == "ok" {
		t.Error("a 503 says ok")
	}
	r.upstream.On("/status", testbed.JSON(200, `{}`))
	becomes(200)
	r.upstream.On("/status", testbed.JSON(500, `{"status":"ok"}`))
	becomes(503)
}
