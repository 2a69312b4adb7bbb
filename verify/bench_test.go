package verify

import (
	"context"
	"crypto/ed25519"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
)

const usualClaims = `,"exp":9e9,"iat":1800000000,"email":"a@example.com","email_verified":true,"scope":"openid notes:read notes:write",` +
	`"azp":"https://claude.ai/oauth/mcp-oauth-client-metadata","jti":"00000000-0000-0000-0000-000000000000"`

// BenchmarkJWT uses the real clock and key client. "new" less "signature" is
// what a token's first use costs on top of the cryptography.
func BenchmarkJWT(b *testing.B) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, document(mainKey)) }))
	defer issuer.Close()
	keys, err := jwks.New(jwks.Config{URI: issuer.URL})
	if err != nil {
		b.Fatal(err)
	}
	defer keys.Close()
	v, err := NewJWT(JWTConfig{Issuer: issuerURL, Resource: resourceURL, Keys: keys})
	if err != nil {
		b.Fatal(err)
	}
	for _, c := range [][2]string{{"usual", token(usualClaims)}, {"200 groups", token(usualClaims + manyGroups)}} {
		run := func(name string, op func() bool) {
			b.Run(c[0]+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if !op() {
						b.Fatal("refused")
					}
				}
			})
		}
		verify := func() bool { _, err := v.Verify(context.Background(), c[1]); return err == nil }
		t, err := parse(c[1])
		if err != nil {
			b.Fatal(err)
		}
		public, signed := mainKey.Public().(ed25519.PublicKey), []byte(t.signed)
		run("signature", func() bool { return ed25519.Verify(public, signed, t.signature) })
		run("new", func() bool { v.memory.forget(c[1]); return verify() })
		run("remembered", verify)
	}
}

func BenchmarkStatic(b *testing.B) {
	s := newStatic(b)
	for _, c := range [][2]string{{"match", secretB}, {"JWT", token(usualClaims)}} {
		b.Run(c[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				s.Match(c[1])
			}
		})
	}
}
