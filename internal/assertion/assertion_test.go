package assertion

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/keyring"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

var (
	noon  = time.Unix(1_800_000_000, 0)
	alice = verify.Identity{
		Via: "oauth", ID: "u1", Issuer: "https://auth.example.com", Email: "a@example.com", Client: "claude",
		Scopes: []string{"read", "write"}, Groups: []string{"staff"},
	}
)

func newSigner() *Signer {
	return NewSigner("https://h", "https://h/mcp", []keyring.Secret{keyring.Secret("key")})
}

func read(t *testing.T, s *Signer, who verify.Identity, now time.Time) jwt.MapClaims {
	t.Helper()
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(strings.TrimPrefix(s.Authorization(&who, now), "Bearer "), claims,
		func(*jwt.Token) (any, error) { return s.private.Public(), nil }, jwt.WithTimeFunc(func() time.Time { return now }))
	if err != nil {
		t.Fatal(err)
	}
	return claims
}

func TestClaims(t *testing.T) {
	want := jwt.MapClaims{
		"iss": "https://h/.well-known/mcp-auth", "aud": "https://h/mcp", "iat": 1.8e9, "exp": 1.8e9 + 300, "sub": "u1", "via": "oauth",
		"idp": "https://auth.example.com", "email": "a@example.com", "email_verified": false, "azp": "claude", "scope": "read write", "groups": []any{"staff"},
	}
	if diff := cmp.Diff(want, read(t, newSigner(), alice, noon)); diff != "" {
		t.Error(diff)
	}
}

func TestAnAssertionIsReusedWhileAMinuteIsLeft(t *testing.T) {
	s := newSigner()
	for _, c := range []struct{ at, issued time.Duration }{{0, 0}, {reuse - time.Second, 0}, {reuse, reuse}, {-time.Hour, -time.Hour}} {
		if got := read(t, s, alice, noon.Add(c.at))["iat"]; got != float64(noon.Add(c.issued).Unix()) {
			t.Errorf("at %s: issued at %v", c.at, got)
		}
	}
}

func TestNoIdentityGetsAnothersAssertion(t *testing.T) {
	s := newSigner()
	seen := map[string]int{}
	for i, change := range []func(*verify.Identity){
		func(*verify.Identity) {},
		func(w *verify.Identity) { w.Via = "ci" },
		func(w *verify.Identity) { w.Issuer += "/" },
		func(w *verify.Identity) { w.ID = "u2" },
		func(w *verify.Identity) { w.ID, w.Email = "u1a", "@example.com" },
		func(w *verify.Identity) { w.EmailVerified = true },
		func(w *verify.Identity) { w.Client = "cursor" },
		func(w *verify.Identity) { w.Scopes, w.Groups = []string{"read"}, []string{"write", "staff"} },
		func(w *verify.Identity) { w.Instances = []string{"north"} },
		func(w *verify.Identity) { w.Write = true },
	} {
		who := alice
		change(&who)
		header := s.Authorization(&who, noon)
		if other, ok := seen[header]; ok {
			t.Errorf("cases %d and %d share an assertion", other, i)
		}
		seen[header] = i
	}
}

func TestMemoryIsBounded(t *testing.T) {
	s, who := newSigner(), alice
	who.Groups = []string{strings.Repeat("g", 1<<20)}
	for i := range 20 {
		who.ID = strconv.Itoa(i)
		s.Authorization(&who, noon)
		if size := s.batch.Load().bytes.Load(); size > maxBatchBytes+3<<20 {
			t.Fatalf("%d bytes are kept", size)
		}
	}
}

func BenchmarkAuthorization(b *testing.B) {
	s := newSigner()
	b.ReportAllocs()
	for b.Loop() {
		s.Authorization(&alice, noon)
	}
}
