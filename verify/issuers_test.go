package verify_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

const guardedURL = "https://mcp.example.com/mcp"

// members are a JSON object's. In changes, a nil value removes one.
type members map[string]any

func (m members) with(changes members) members {
	changed := members{}
	maps.Copy(changed, m)
	maps.Copy(changed, changes)
	maps.DeleteFunc(changed, func(_ string, value any) bool { return value == nil })
	return changed
}

// tenant is an issuer that signs. Its keys are fixed, so its URL is never asked.
type tenant struct {
	verify.JWTConfig
	private ed25519.PrivateKey
}

func newTenant(t testing.TB, cfg verify.JWTConfig) tenant {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	set, err := jwks.Parse(fmt.Appendf(nil, `{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"k","x":%q}]}`, base64.RawURLEncoding.EncodeToString(public)))
	if err != nil {
		t.Fatal(err)
	}
	cfg.Resource, cfg.Keys = guardedURL, set
	return tenant{cfg, private}
}

func (i tenant) issue(changes members, header ...members) string {
	claims := members{"iss": i.Issuer, "aud": guardedURL, "sub": "u1", "exp": time.Now().Add(time.Hour).Unix()}.with(changes)
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims(claims))
	token.Header["kid"] = "k"
	for _, more := range header {
		maps.Copy(token.Header, more)
	}
	signed, _ := token.SignedString(i.private)
	return signed
}

func combine(t testing.TB, introspector *verify.Introspector, tenants ...tenant) *verify.Issuers {
	t.Helper()
	var signed []verify.JWTConfig
	for _, i := range tenants {
		signed = append(signed, i.JWTConfig)
	}
	v, err := verify.NewIssuers(signed, introspector)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func passes(t testing.TB, v *verify.Issuers, token string) *verify.Identity {
	t.Helper()
	id, err := v.Verify(t.Context(), token)
	if err != nil {
		t.Fatalf("refused: %v (%v)", err, errors.Unwrap(err))
	}
	return id
}

func fails(t testing.TB, v *verify.Issuers, token string, reason verify.Reason, hints ...string) verify.Error {
	t.Helper()
	id, err := v.Verify(t.Context(), token)
	no, ok := errors.AsType[*verify.Error](err)
	if !ok || id != nil || no.Reason != reason {
		t.Fatalf("got %+v, %v; want reason %s", id, err, reason)
	}
	if !slices.Contains(v.Checks(token), reason) {
		t.Errorf("%s is not among the checks %v", reason, v.Checks(token))
	}
	for _, hint := range hints {
		if !strings.Contains(no.Hint, hint) {
			t.Errorf("the hint lacks %q: %s", hint, no.Hint)
		}
	}
	return *no
}

func TestEachIssuerKeepsItsOwnKeysAudiencesAndClaims(t *testing.T) {
	a := newTenant(t, verify.JWTConfig{Issuer: "https://a.test", Audiences: []string{"api"}, TrustEmail: true})
	b := newTenant(t, verify.JWTConfig{Issuer: "https://b.test/", Claims: verify.ClaimPaths{Groups: []string{"roles"}}})
	v := combine(t, nil, a, b)
	details := members{"groups": []string{"g"}, "roles": []string{"r"}, "email": "e@example.com"}
	ofA, ofB := a.issue(details), b.issue(details)
	for range 2 { // The second time they are remembered.
		if id := passes(t, v, ofA); id.Issuer != a.Issuer || id.Groups[0] != "g" || !id.EmailVerified {
			t.Errorf("from a: %+v", id)
		}
		if id := passes(t, v, ofB); id.Issuer != b.Issuer || id.Groups[0] != "r" || id.EmailVerified {
			t.Errorf("from b: %+v", id)
		}
	}
	passes(t, v, a.issue(members{"aud": "api"}))
	fails(t, v, b.issue(members{"aud": "api"}), verify.ReasonAud)
	fails(t, v, a.issue(members{"iss": b.Issuer}), verify.ReasonSignature)
	fails(t, v, a.issue(members{"iss": nil}), verify.ReasonIss)
	fails(t, v, "junk", verify.ReasonMalformed, "introspection")
	if no := fails(t, v, b.issue(members{"iss": "https://b.test"}), verify.ReasonIss, "slash"); no.Want != "https://a.test, https://b.test/" {
		t.Errorf("Want: %s", no.Want)
	}
	if n := testing.AllocsPerRun(100, func() { _, _ = v.Verify(t.Context(), ofB) }); n > 2 { // The identity and its list.
		t.Errorf("a remembered token takes %v allocations", n)
	}
	if _, err := verify.NewIssuers([]verify.JWTConfig{a.JWTConfig, a.JWTConfig}, nil); err == nil {
		t.Error("one issuer was accepted twice")
	}
}

// A token with every fault is mended one check at a time, in the listed order.
func TestChecksAreListedInTheOrderInWhichTheyFail(t *testing.T) {
	a := newTenant(t, verify.JWTConfig{Issuer: "https://a.test", Clients: []string{"c"}})
	stranger := newTenant(t, a.JWTConfig)
	for _, v := range []*verify.Issuers{combine(t, nil, a), combine(t, nil, a, newTenant(t, verify.JWTConfig{Issuer: "https://b.test"}))} {
		claims := members{"iss": "x", "aud": "x", "exp": 1, "nbf": 1e10, "typ": "ID", "cnf": members{}, "sub": 1, "client_id": "x", "cid": "c"}
		header, signer, suffix := members{"alg": "HS256", "crit": 1, "kid": "x"}, stranger, "!"
		for _, check := range v.Checks(a.issue(nil)) {
			if check.Unavailable() {
				continue
			}
			fails(t, v, signer.issue(claims, header)+suffix, check)
			delete(claims, string(check))
			delete(header, string(check))
			switch check {
			case verify.ReasonMalformed:
				suffix = ""
			case verify.ReasonSignature:
				signer = a
			case verify.ReasonClient:
				delete(claims, "client_id")
			}
		}
		passes(t, v, signer.issue(claims, header))
	}
}

func BenchmarkSeveralIssuers(b *testing.B) {
	var tenants []tenant
	for i := range 8 {
		tenants = append(tenants, newTenant(b, verify.JWTConfig{Issuer: fmt.Sprintf("https://%d.test", i)}))
	}
	desk := newHelpDesk()
	v := combine(b, desk.introspector(b, tenants[0].JWTConfig, time.Hour), tenants...)
	for _, c := range []struct {
		name, token string
		good        bool
	}{
		{"remembered", tenants[7].issue(nil), true},
		{"remembered and introspected", tenants[0].issue(nil), true},
		{"opaque", opaqueToken, true},
		{"foreign issuer", tenants[7].issue(members{"iss": "https://other.test"}), false},
		{"repeated junk", "junk", false},
	} {
		b.Run(c.name, func(b *testing.B) {
			desk.say(200, activeAnswer().with(members{"active": c.good}))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := v.Verify(b.Context(), c.token); (err == nil) != c.good {
					b.Fatal(err)
				}
			}
		})
	}
}
