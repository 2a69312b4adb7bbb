package e2e

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const assertionKeys = "/.well-known/mcp-auth/jwks"

// assertionVerifier is what an upstream on the official SDK would write.
func assertionVerifier(t *testing.T, r *rig) auth.TokenVerifier {
	t.Helper()
	keys, err := keyfunc.NewJWKSetJSON([]byte(r.Get(t, assertionKeys).Want(t, 200).Body))
	check(t, err)
	return func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		var claims jwt.RegisteredClaims
		_, err := jwt.ParseWithClaims(token, &claims, keys.Keyfunc, jwt.WithValidMethods([]string{"EdDSA"}),
			jwt.WithIssuer(r.URL+"/.well-known/mcp-auth"), jwt.WithAudience(r.Resource), jwt.WithExpirationRequired())
		if err != nil {
			return nil, errors.Join(auth.ErrInvalidToken, err)
		}
		return &auth.TokenInfo{UserID: claims.Subject, Expiration: claims.ExpiresAt.Time}, nil
	}
}

func TestTheOfficialMiddlewareAcceptsTheAssertion(t *testing.T) {
	t.Parallel()
	r := guarded(t, "assertion")
	r.upstream.Otherwise(auth.RequireBearerToken(assertionVerifier(t, r), nil)(demo.NewServer(demo.ServerConfig{})))
	session, err := demo.Connect(t.Context(), r.Resource, demo.ClientConfig{})
	check(t, err)
	equal(t, "sum", callTool(t, session, "add", demo.Numbers{A: 2, B: 3}), "5")
	check(t, session.Close())

	assertion := r.upstream.Last(t).Header.Get("Authorization")
	r.refused(t, 401, "POST", "/mcp", testbed.ToolCall("replay"), "Authorization: "+assertion)
	r.wantNotLogged(t, strings.TrimPrefix(assertion, "Bearer "))
}

func TestAssertionsOutliveARotation(t *testing.T) {
	t.Parallel()
	r := guarded(t, "assertion", "secret "+oldSecret)
	sent := func() string {
		r.Call(t, staticToken, "any").Want(t, 200)
		return strings.TrimPrefix(r.upstream.Last(t).Header.Get("Authorization"), "Bearer ")
	}
	before := sent()
	r.Reload(t, r.site("assertion", "secret "+newSecret+" "+oldSecret))
	for _, token := range []string{before, sent()} {
		info, err := assertionVerifier(t, r)(t.Context(), token, nil)
		check(t, err)
		equal(t, "subject", info.UserID, "ci")
	}
	r.Reload(t, r.site("assertion", "secret "+newSecret))
	if _, err := assertionVerifier(t, r)(t.Context(), before, nil); err == nil {
		t.Error("the old key is still published")
	}
}

func TestTheAssertionKeysArePublicOnlyWithTheOption(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	r.refused(t, 401, "GET", assertionKeys, "")
	r.Reload(t, strings.TrimSpace(withDirectives(r.site("assertion"), "mcp_discovery", "handle /mcp {"))+"\n}")
	r.Get(t, assertionKeys).Want(t, 200, `"crv":"Ed25519"`)
}
