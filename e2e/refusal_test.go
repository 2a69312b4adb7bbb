package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestAWrongIssuerOrAudienceIsLoggedBesideTheRightOne(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	for claim, want := range map[string]string{"iss": r.issuer.URL, "aud": r.Resource} {
		token := r.token(t, testbed.Claims{claim: want + "/"})
		r.Call(t, token, "x").Want(t, 401)
		contains(t, "the entry", r.Stderr.Wait(t, `"reason":"`+claim+`"`), `"got":"`+want+`/"`, `"want":"`+want+`"`)
	}
}

func TestEveryKindOfRefusalIsLogged(t *testing.T) {
	t.Parallel()
	r := guarded(t, "scopes read", "max_body 1KiB")
	auth, call := testbed.Bearer(staticToken), testbed.ToolCall("x")
	for _, tc := range []struct {
		name, body string
		headers    []string
		status     int
	}{
		{"no token", call, nil, 401},
		{"a wrong token", call, []string{auth + "x"}, 401},
		{"a foreign origin", call, []string{"Origin: https://other.example"}, 403},
		{"a missing scope", call, []string{testbed.Bearer(r.jwt)}, 403},
		{"a bad body", "{", []string{auth}, 400},
		{"a large body", callOfSize(2000), []string{auth}, 413},
		{"another media type", call, []string{auth, "Content-Type: text/plain"}, 415},
	} {
		t.Run(tc.name, func(t *testing.T) {
			entries := func() int {
				return len(r.Stderr.Lines("mcp_auth", `"reason":"`, fmt.Sprintf(`"status":%d`, tc.status)))
			}
			before := entries()
			r.Post(t, "/mcp", tc.body, tc.headers...).Want(t, tc.status)
			testbed.Eventually(t, "an entry with the reason", func() bool { return entries() > before })
		})
	}
}

func TestAFloodOfRefusalsCannotFloodTheLog(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	const flood = 300
	for i := range flood {
		r.Call(t, r.token(t, testbed.Claims{"aud": fmt.Sprint(i, strings.Repeat("x", 8000))}), "x").Want(t, 401)
	}
	// Another kind of trouble still shows.
	r.Call(t, r.token(t, testbed.Claims{"exp": 1}), "x").Want(t, 401)
	r.Stderr.Wait(t, `"reason":"exp"`)

	entries := r.Stderr.Lines(`"reason":"aud"`)
	if len(entries) == 0 || len(entries) > flood/2 {
		t.Errorf("%d refusals made %d entries", flood, len(entries))
	}
	for _, entry := range entries {
		if len(entry) > 2000 {
			t.Fatalf("a caller made an entry of %d bytes", len(entry))
		}
	}
}
