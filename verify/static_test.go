package verify

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const secretA, secretB = "hunter2-aaaaaaaa", "hunter2-bbbbbbbbbbbbbbbb"

func hashed(secret string) string { return fmt.Sprintf("sha256:%X", sha256.Sum256([]byte(secret))) }

func newStatic(t testing.TB) *Static {
	s, err := NewStatic([]StaticToken{
		{Name: "a", Secret: secretA, Scopes: []string{"s"}, Groups: []string{"g"}, Instances: []string{"i"}, Write: true},
		{Name: "b", Secret: hashed(secretB)},
		{Name: "short", Secret: hashed("short")},
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestStaticMatch(t *testing.T) {
	s := newStatic(t)
	for given, want := range map[string]*Identity{
		secretA: {Via: "a", ID: "a", Static: true, Write: true, Scopes: []string{"s"}, Groups: []string{"g"}, Instances: []string{"i"}},
		secretB: {Via: "b", ID: "b", Static: true},
		"":      nil, "short": nil, secretA + "a": nil, secretB[:20]: nil, strings.ToUpper(secretA): nil, hashed(secretB): nil,
	} {
		got, ok := s.Match(given)
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(Identity{})); diff != "" || ok != (want != nil) {
			t.Errorf("%q: %t %s", given, ok, diff)
		}
	}
	if _, ok := (*Static)(nil).Match(secretA); ok {
		t.Error("a nil Static matched")
	}
	long := token("")
	if n := testing.AllocsPerRun(10, func() { s.Match(long) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestUnsafeStaticTokenDoesNotLoad(t *testing.T) {
	for _, c := range []struct {
		token StaticToken
		want  string
	}{
		{StaticToken{Secret: secretB}, "needs a name"},
		{StaticToken{Name: "oauth", Secret: secretB}, "reserved"},
		{StaticToken{Name: "trusted_header", Secret: secretB}, "reserved"},
		{StaticToken{Name: "a", Secret: secretB}, "used twice"},
		{StaticToken{Name: "b", Secret: secretA}, `same value as token "a"`},
		{StaticToken{Name: "b", Secret: hashed(secretA)}, `same value as token "a"`},
		{StaticToken{Name: "b"}, "shorter than 16"},
		{StaticToken{Name: "b", Secret: secretA[:15]}, "shorter than 16"},
		{StaticToken{Name: "b", Secret: "hunter2éééééééé"}, "shorter than 16"},
		{StaticToken{Name: "b", Secret: strings.Repeat(secretB, 1000)}, "longer than"},
		{StaticToken{Name: "b", Secret: secretB + "\r"}, "line break"},
		{StaticToken{Name: "b", Secret: " " + secretB}, "a space"},
		{StaticToken{Name: "b", Secret: "\ufeff" + secretB}, "invisible"},
		{StaticToken{Name: "b", Secret: "sha256:" + secretB}, "64 hexadecimal"},
		{StaticToken{Name: "b", Secret: hashed(secretB)[:69]}, "64 hexadecimal"},
		{StaticToken{Name: "b", Secret: hashed("")}, "empty value"},
		{StaticToken{Name: "b", Secret: secretB, Instances: []string{""}}, "empty value"},
		{StaticToken{Name: "b", Secret: secretB, Scopes: []string{"a b"}}, "white space"},
	} {
		_, err := NewStatic([]StaticToken{{Name: "a", Secret: secretA}, c.token})
		text := fmt.Sprintf("%v %+v", err, c.token)
		if !strings.HasPrefix(text, fmt.Sprintf("token %q:", c.token.Name)) || !strings.Contains(text, c.want) || strings.Contains(text, "hunter2") {
			t.Errorf("got %.200s, want %q", text, c.want)
		}
	}
}
