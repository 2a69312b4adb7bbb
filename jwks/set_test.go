package jwks

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/fixtures"
)

var b64 = base64.RawURLEncoding.EncodeToString

// edKey returns a JWK. Members in extra come last, so they replace others.
func edKey(kid, extra string) string {
	public := ed25519.NewKeyFromSeed(fmt.Appendf(nil, "%32.32s", kid)).Public().(ed25519.PublicKey)
	return fmt.Sprintf(`{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q%s}`, kid, b64(public), extra)
}

// rsaKey returns a JWK whose modulus only has the right length.
func rsaKey(kid string, bits int, extra string) string {
	return fmt.Sprintf(`{"kty":"RSA","kid":%q,"e":"AQAB","n":%q%s}`, kid, b64(slices.Repeat([]byte{0xff}, bits/8)), extra)
}

func document(keys ...string) string { return `{"keys":[` + strings.Join(keys, ",") + `]}` }

func mustParse(t testing.TB, keys ...string) *Set {
	t.Helper()
	set, err := Parse([]byte(document(keys...)))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestOneBadKeyDoesNotSpoilTheSet(t *testing.T) {
	for name, c := range map[string]struct{ key, reason string }{
		"short x":           {edKey("bad", `,"x":"AAAA"`), "key material"},
		"odd use":           {edKey("bad", `,"use":"odd"`), `"use"`},
		"use enc":           {edKey("bad", `,"use":"enc"`), `"use"`},
		"key_ops encrypt":   {edKey("bad", `,"key_ops":["encrypt"]`), `"key_ops"`},
		"numeric kid":       {edKey("bad", `,"kid":7`), "wrong type"},
		"no kid":            {edKey("", ""), `no "kid"`},
		"symmetric":         {`{"kty":"oct","kid":"bad","k":"AAAA"}`, "shared secret"},
		"private part":      {edKey("bad", `,"d":"AAAA"`), "private part"},
		"RSA prime":         {rsaKey("bad", 2048, `,"p":"AAAA"`), "private part"},
		"X25519":            {edKey("bad", `,"crv":"X25519"`), "not for signatures"},
		"unknown curve":     {edKey("bad", `,"crv":"Ed448"`), "not supported"},
		"unknown type":      {`{"kty":"AKP","kid":"bad"}`, "not supported"},
		"point off a curve": {`{"kty":"EC","kid":"bad","crv":"P-256","x":"AQ","y":"AQ"}`, "key material"},
		"RSA too small":     {rsaKey("bad", 2040, ""), "2040 bits"},
		"RSA too large":     {rsaKey("bad", 8200, ""), "8200 bits"},
		"encryption alg":    {rsaKey("bad", 2048, `,"alg":"RSA-OAEP"`), `"alg"`},
		"not an object":     {`"key"`, "not an object"},
	} {
		t.Run(name, func(t *testing.T) {
			set := mustParse(t, edKey("a", ""), c.key, edKey("b", ""))
			skipped := set.Skipped()
			if fmt.Sprint(set.IDs()) != "[a b]" || len(skipped) != 1 || skipped[0].Index != 1 || !strings.Contains(skipped[0].Reason, c.reason) {
				t.Errorf("kept %v, skipped %v", set.IDs(), skipped)
			}
		})
	}
}

func TestHarmlessMembersKeepAKeyUsable(t *testing.T) {
	for name, extra := range map[string]string{
		"no use":         "",
		"use sig":        `,"use":"sig","key_ops":["verify","odd"]`,
		"marked Ed25519": `,"alg":"Ed25519"`,
		"bad x5c":        `,"x5c":["!"],"x5u":5`,
	} {
		if keys, err := mustParse(t, edKey("a", extra)).Lookup("a", "EdDSA"); len(keys) != 1 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLookupWithDuplicateAndMissingKID(t *testing.T) {
	set := mustParse(t, edKey("a", ""), edKey("b", `,"kid":"a"`), rsaKey("a", 2048, ""), rsaKey("r", 8192, `,"alg":"RS256"`))
	for _, c := range []struct {
		kid, alg string
		keys     int
		err      error
	}{
		{"a", "EdDSA", 2, nil}, {"a", "PS512", 1, nil}, {"r", "RS256", 1, nil},
		{"r", "PS256", 0, ErrAlgorithm}, {"a", "ES256", 0, ErrAlgorithm}, {"a", "HS256", 0, ErrAlgorithm}, {"a", "", 0, ErrAlgorithm},
		{"", "EdDSA", 0, ErrUnknownKey}, {"A", "EdDSA", 0, ErrUnknownKey},
	} {
		if keys, err := set.Lookup(c.kid, c.alg); len(keys) != c.keys || !errors.Is(err, c.err) {
			t.Errorf("Lookup(%q, %q) = %d keys, %v", c.kid, c.alg, len(keys), err)
		}
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	for _, c := range [][2]string{
		{"", "invalid JSON"}, {"<html>", "invalid JSON"}, {"\ufeff" + document(), "byte order mark"},
		{`{"error":"x"}`, `"keys" array`}, {`{"keys":null}`, `"keys" array`}, {`{"keys":{}}`, `"keys" array`}, {edKey("a", ""), `"keys" array`},
		{document("1", "{}"), `"kty"`},
		{document(slices.Repeat([]string{"{}"}, MaxKeys+1)...), "more than 1000"},
		{document() + strings.Repeat(" ", MaxBytes), "larger than"},
	} {
		if _, err := Parse([]byte(c[0])); !strings.Contains(fmt.Sprint(err), c[1]) {
			t.Errorf("%.30q: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestParseReadsAFileAsPeopleSaveIt(t *testing.T) {
	set, err := Parse([]byte("\r\n " + strings.ReplaceAll(document(edKey("a", "")), ",", " ,\r\n\r\n\t") + " \r\n"))
	if err != nil || set.Len() != 1 {
		t.Fatal(set, err)
	}
}

func FuzzParse(f *testing.F) {
	var file fixtures.File
	if err := json.Unmarshal([]byte(fixtures.VerifyCases), &file); err != nil {
		f.Fatal(err)
	}
	f.Add([]byte(file.JWKS))
	f.Add([]byte(document(edKey("a", `,"alg":"Ed25519","use":"sig"`), "null", rsaKey("a", 2048, `,"key_ops":["verify"]`))))
	f.Fuzz(func(t *testing.T, doc []byte) {
		set, err := Parse(doc)
		if err != nil {
			return
		}
		for _, kid := range set.IDs() {
			fits := func(alg string) bool { _, err := set.Lookup(kid, alg); return err == nil }
			if kid == "" || !slices.ContainsFunc(Algorithms(), fits) || fits("HS256") || fits("none") {
				t.Errorf("key %q should not be in the set", kid)
			}
		}
	})
}
