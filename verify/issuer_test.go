package verify

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
)

const (
	issuerURL   = "https://auth.example.com"
	resourceURL = "https://mcp.example.com/mcp"
	start       = 1800000000
)

var b64 = base64.RawURLEncoding.EncodeToString

// testKey is a signing key whose kid is "k", whatever its seed.
type testKey struct{ ed25519.PrivateKey }

func newKey(seed string) testKey {
	return testKey{ed25519.NewKeyFromSeed(fmt.Appendf(nil, "%32s", seed))}
}

var mainKey = newKey("main")

func document(keys ...testKey) string {
	entries := make([]string, len(keys))
	for i, k := range keys {
		entries[i] = fmt.Sprintf(`{"kty":"OKP","crv":"Ed25519","kid":"k","x":%q}`, b64(k.Public().(ed25519.PublicKey)))
	}
	return `{"keys":[` + strings.Join(entries, ",") + `]}`
}

// sign returns a good token, changed by JSON members that each start with a
// comma. They come last, so they replace the usual ones.
func (k testKey) sign(header, payload string) string {
	text := b64(fmt.Appendf(nil, `{"alg":"EdDSA","kid":"k"%s}`, header)) + "." +
		b64(fmt.Appendf(nil, `{"iss":%q,"aud":%q,"sub":"u1","exp":%d%s}`, issuerURL, resourceURL, start+3600, payload))
	return text + "." + b64(ed25519.Sign(k.PrivateKey, []byte(text)))
}

func token(payload string) string { return mainKey.sign("", payload) }

// manyGroups is a claim as large as Entra's get: 200 GUIDs.
var manyGroups = `,"groups":["` + strings.Repeat(`00000000-0000-0000-0000-000000000000","`, 199) + `last"]`

// rig is a verifier whose keys and clock a test can change.
type rig struct {
	*JWT
	t     testing.TB
	now   time.Time
	set   atomic.Pointer[jwks.Set]
	asked atomic.Int64
}

func newRig(t testing.TB, cfg JWTConfig) *rig {
	t.Helper()
	r := &rig{t: t, now: time.Unix(start, 0)}
	r.publish(mainKey)
	cfg.Issuer, cfg.Keys, cfg.Now = issuerURL, r, func() time.Time { return r.now }
	if cfg.Resource == "" {
		cfg.Resource = resourceURL
	}
	var err error
	if r.JWT, err = NewJWT(cfg); err != nil {
		t.Fatal(err)
	}
	return r
}

var errOutage = errors.New("outage")

func (r *rig) KeySet(context.Context, string) (*jwks.Set, error) {
	r.asked.Add(1)
	if set := r.set.Load(); set != nil {
		return set, nil
	}
	return nil, errOutage
}

func (r *rig) publish(keys ...testKey) {
	set, err := jwks.Parse([]byte(document(keys...)))
	if err != nil {
		r.t.Fatal(err)
	}
	r.set.Store(set)
}

func (r *rig) accept(token string) *Identity {
	r.t.Helper()
	id, err := r.Verify(context.Background(), token)
	if err != nil {
		r.t.Fatalf("refused: %v", err)
	}
	return id
}

func (r *rig) refuse(token string, want Reason) Error {
	r.t.Helper()
	id, err := r.Verify(context.Background(), token)
	refusal, ok := errors.AsType[*Error](err)
	if !ok || id != nil || refusal.Reason != want {
		r.t.Fatalf("got %v, want the reason %s", err, want)
	}
	return *refusal
}
