package credential

import (
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// net/url stands for the upstream: it finds no token in what is left, and every other parameter.
func FuzzSplitQuery(f *testing.F) {
	for _, query := range []string{"token=a", "a=1&%74oken=b+c&ACCESS_TOKEN[]=%zz", "a=1;token=b&&c", "access%5Ftoken&tokens=%20"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		rest, tokens := SplitQuery(query)
		if tokens == nil && rest != query {
			t.Fatalf("%q has no token, and became %q", query, rest)
		}
		if _, more := SplitQuery(rest); more != nil {
			t.Fatalf("%q leaves %q", query, rest)
		}
		// Some servers split at semicolons too.
		parse := func(query string) url.Values {
			values, _ := url.ParseQuery(strings.ReplaceAll(query, ";", "&"))
			return values
		}
		want := parse(query)
		for name, values := range want {
			if base, _, _ := strings.Cut(name, "["); !strings.EqualFold(base, "token") && !strings.EqualFold(base, "access_token") {
				continue
			}
			delete(want, name)
			for _, value := range values {
				if !strings.Contains(value, " ") && !slices.Contains(tokens, value) {
					t.Fatalf("%q: %q is not among the tokens %q", query, value, tokens)
				}
			}
		}
		if got := parse(rest); !reflect.DeepEqual(got, want) {
			t.Fatalf("%q leaves %v, want %v", query, got, want)
		}
	})
}
