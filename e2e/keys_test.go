package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// tuned starts a rig whose issuer has these options, one a line.
func tuned(t *testing.T, options string) *rig {
	t.Helper()
	r := newRig(t)
	return r.start(t, testbed.Site(r.upstream.Addr, "issuer "+r.issuer.URL+" {\n"+options+"\n}"))
}

func TestRotation(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	r.Call(t, r.jwt, "x").Want(t, 200)
	equal(t, "fetches at first", r.issuer.KeyFetches(), 1)

	r.issuer.Rotate()
	token := r.token(t, nil)
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			t.Run("holder of the new key", func(t *testing.T) { r.Call(t, token, "x").Want(t, 200) })
		})
	}
	callers.Wait()
	equal(t, "fetches after the rotation", r.issuer.KeyFetches(), 2)

	stranger := testbed.NewIssuer(t)
	for range 20 {
		stranger.Rotate()
		r.Call(t, stranger.Token(t, r.Resource, testbed.Claims{"iss": r.issuer.URL}), "x").Want(t, 401)
	}
	equal(t, "fetches after unknown keys", r.issuer.KeyFetches(), 2)
}

func TestARemovedKeyEndsRememberedTokens(t *testing.T) {
	t.Parallel()
	r := tuned(t, "jwks_ttl 200ms\njwks_min_refresh 100ms")
	r.Call(t, r.jwt, "x").Want(t, 200)
	r.issuer.Rotate()
	r.issuer.Retire()
	testbed.Eventually(t, "the old token to be refused", func() bool { return r.Call(t, r.jwt, "x").Status == 401 })
	r.Call(t, r.token(t, nil), "x").Want(t, 200)
}

func TestCachedKeysOutlastAnOutage(t *testing.T) {
	t.Parallel()
	r := tuned(t, "jwks_ttl 100ms\njwks_min_refresh 50ms\ntimeout 5m")
	r.Call(t, r.jwt, "x").Want(t, 200)
	for _, fault := range []struct {
		name     string
		begin    func()
		attempts int
	}{
		{"down", r.issuer.Down, 4},
		{"status 500", func() { r.issuer.Fail(testbed.JSON(500, "")) }, 4},
		{"nonsense", func() { r.issuer.Fail(testbed.JSON(200, `{"error":"x"}`)) }, 4},
		// A call that waited for this fetch would outlast the client's patience.
		{"hanging", r.issuer.Hang, 1},
	} {
		t.Run(fault.name, func(t *testing.T) {
			fault.begin()
			before := r.issuer.Requests()
			testbed.Eventually(t, "refreshes to fail", func() bool {
				r.Call(t, r.token(t, nil), "x").Want(t, 200)
				return r.issuer.Requests() >= before+fault.attempts
			})
			r.Call(t, r.token(t, nil), "x").Want(t, 200)
		})
	}
}

func TestAnIssuerThatIsDownFromTheStart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.issuer.Down()
	r.start(t, r.site())

	resp := r.refused(t, 503, "POST", "/mcp", testbed.ToolCall("x"), testbed.Bearer(r.jwt))
	equal(t, "has Retry-After", resp.Header.Get("Retry-After") != "", true)
	r.Stderr.Wait(t, `"reason":"jwks"`)
	r.Call(t, staticToken, "the emergency token").Want(t, 200)
	r.Get(t, metadataPath).Want(t, 200)

	r.issuer.Up()
	testbed.Eventually(t, "sign-in to recover", func() bool { return r.Call(t, r.jwt, "x").Status == 200 })
}

func TestAnIssuerThatHangsFromTheStart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.issuer.Hang()
	r.start(t, testbed.Site(r.upstream.Addr, "issuer "+r.issuer.URL+" {\ntimeout 200ms\n}"))
	r.refused(t, 503, "POST", "/mcp", testbed.ToolCall("x"), testbed.Bearer(r.jwt))
}

func TestValidateNeedsNoNetwork(t *testing.T) {
	t.Parallel()
	issuer, collector := testbed.NewIssuer(t), testbed.Addr(t)
	config := testbed.File(t, "Caddyfile", "http://127.0.0.1 {\nmcp_auth {\nresource https://mcp.example.com/mcp\n"+
		"issuer "+issuer.URL+"\ncall_log net "+collector+"\n}\n}")
	if result := testbed.Run(t, []string{"validate", "--config", config}); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	equal(t, "requests to the issuer", issuer.Requests(), 0)
}

func TestTheQueryOfAKeySetURLIsNotLogged(t *testing.T) {
	t.Parallel()
	r := tuned(t, "jwks_uri http://"+testbed.Addr(t)+"/keys?api_key=marked-secret")
	r.Call(t, r.jwt, "x").Want(t, 503)
	r.Stderr.Wait(t, "fetching the key set failed", "/keys")
	if described := r.Admin(t, "GET", "/mcp-auth/describe", "").Want(t, 200, "/keys").Body; strings.Contains(described, "marked-secret") {
		t.Errorf("describe has the query: %s", described)
	}
	r.wantNotLogged(t, "marked-secret")
}
