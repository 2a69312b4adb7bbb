package credential

import (
	"net/http"
	"slices"
	"testing"
)

func TestSplitQuery(t *testing.T) {
	for _, c := range []struct {
		query, rest string
		tokens      []string
	}{
		{"a=%7e&&b;c", "a=%7e&&b;c", nil},
		{"my_token=1&tokens=2", "my_token=1&tokens=2", nil},
		{"a=%7e&token=s&b", "a=%7e&b", []string{"s"}},
		{"%74oken=a+b%3D&ACCESS_TOKEN=%zz", "", []string{"a+b=", "%zz"}},
		{"a=1;token=s;b=2", "a=1;b=2", []string{"s"}},
	} {
		if rest, tokens := SplitQuery(c.query); rest != c.rest || !slices.Equal(tokens, c.tokens) {
			t.Errorf("%s: got %q and %q", c.query, rest, tokens)
		}
	}
}

func TestTake(t *testing.T) {
	for _, c := range []struct {
		header, query []string
		want          Credential
	}{
		{nil, nil, Credential{}},
		{[]string{"Basic abc"}, nil, Credential{}},
		{[]string{"bEARER   abc"}, nil, Credential{Source: Header, Token: "abc"}},
		{[]string{"Bearer"}, nil, Credential{Source: Header, Token: ""}},
		{nil, []string{"abc"}, Credential{Source: Query, Token: "abc"}},
		{[]string{"Bearer a", "Bearer a"}, nil, Credential{Source: Several}},
		{[]string{"Basic a"}, []string{"a"}, Credential{Source: Several}},
		{nil, []string{"a", "a"}, Credential{Source: Several}},
	} {
		h := http.Header{"Authorization": c.header}
		if got := Take(h, c.query); got.Source != c.want.Source || got.Token != c.want.Token || len(h) != 0 {
			t.Errorf("%q %q: got %v, and %v is left", c.header, c.query, got, h)
		}
	}
}
