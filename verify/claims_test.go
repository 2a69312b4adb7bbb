package verify

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestClaimsBecomeAnIdentity(t *testing.T) {
	paths := func(p ClaimPaths) JWTConfig { return JWTConfig{Claims: p} }
	ab := []string{"a", "b"}
	for _, c := range []struct {
		name, payload string
		cfg           JWTConfig
		want          Identity
	}{
		{name: "only a subject"},
		{name: "scope before scp", payload: `,"scope":" a  b","scp":["c"]`, want: Identity{Scopes: ab}},
		{name: "scp as a string", payload: `,"scp":"a b"`, want: Identity{Scopes: ab}},
		{name: "scp as an array", payload: `,"scp":["a",1,"","b"]`, want: Identity{Scopes: ab}},
		{name: "azp before client_id", payload: `,"azp":"a","client_id":"b"`, want: Identity{Client: "a"}},
		{name: "client_id before cid", payload: `,"azp":"","client_id":"b","cid":"c"`, want: Identity{Client: "b"}},
		{name: "a client without a subject", payload: `,"sub":null,"cid":"c"`, want: Identity{ID: "c", Client: "c"}},
		{name: "one group with a space", payload: `,"groups":"a b"`, want: Identity{Groups: []string{"a b"}}},
		{name: "claims of the wrong type", payload: `,"groups":1,"scope":true,"email":[],"azp":{}`},
		{name: "address without a flag", payload: `,"email":"e"`, want: Identity{Email: "e"}},
		{name: "verified address", payload: `,"email":"e","email_verified":true`, want: Identity{Email: "e", EmailVerified: true}},
		{name: "verified by a string", payload: `,"email":"e","email_verified":"true"`, want: Identity{Email: "e", EmailVerified: true}},
		{name: "unverified address", payload: `,"email":"e","email_verified":false`},
		{name: "unverified by a string", payload: `,"email":"e","email_verified":"false"`},
		{name: "flag without an address", payload: `,"email_verified":true`, cfg: JWTConfig{TrustEmail: true}},
		{name: "trusted address", payload: `,"email":"e","email_verified":false`, cfg: JWTConfig{TrustEmail: true},
			want: Identity{Email: "e", EmailVerified: true}},
		{name: "the flag does not vouch for another claim", payload: `,"email":"e","email_verified":true,"upn":"u"`,
			cfg: paths(ClaimPaths{Email: []string{"upn"}}), want: Identity{Email: "u"}},
		{name: "nor does it without the standard claim", payload: `,"email_verified":true,"upn":"u"`,
			cfg: paths(ClaimPaths{Email: []string{"upn"}}), want: Identity{Email: "u"}},
		{name: "nested path", payload: `,"realm_access":{"roles":["a","b"]},"groups":["c"]`,
			cfg: paths(ClaimPaths{Groups: []string{"realm_access", "roles"}}), want: Identity{Groups: ab}},
		{name: "object keys under a name with dots", payload: `,"https://x.example/roles":{"b":{},"a":{}}`,
			cfg: paths(ClaimPaths{Groups: []string{"https://x.example/roles"}}), want: Identity{Groups: ab}},
		{name: "a path that leads nowhere has no fallback", payload: `,"scope":"a","azp":"b","x":"y"`,
			cfg: paths(ClaimPaths{Scope: []string{"x", "y"}, Client: []string{"appid"}})},
	} {
		t.Run(c.name, func(t *testing.T) {
			want := c.want
			if want.ID == "" {
				want.ID, want.Subject = "u1", "u1"
			}
			want.Via, want.Issuer, want.Expires, want.Leeway = ViaOAuth, issuerURL, time.Unix(start+3660, 0), DefaultLeeway
			if diff := cmp.Diff(&want, newRig(t, c.cfg).accept(token(c.payload)), cmpopts.IgnoreUnexported(want)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestClaimsAreTheCallersOwnCopy(t *testing.T) {
	id := newRig(t, JWTConfig{}).accept(token(`,"tenant":"a"`))
	id.Claims()["tenant"] = "b"
	clear(id.RawClaims())
	if got := id.Claims()["tenant"]; got != "a" {
		t.Errorf("got %v", got)
	}
	if none := (&Identity{}); none.Claims() != nil || none.RawClaims() != nil {
		t.Error("an identity without a JWT has claims")
	}
}

func TestMissingScopes(t *testing.T) {
	id := Identity{Scopes: []string{"read", "write:all"}}
	if got := id.MissingScopes([]string{"write", "read", "READ"}); !slices.Equal(got, []string{"write", "READ"}) {
		t.Errorf("got %q", got)
	}
	if got := id.MissingScopes([]string{"read"}); got != nil {
		t.Errorf("got %q", got)
	}
}
