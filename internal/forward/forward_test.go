package forward

import (
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/http/httpguts"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// Caddy drops most of these spellings itself, unless it is told to expect them.
func TestStripRemovesEverySpellingOfThePrefix(t *testing.T) {
	h := http.Header{
		"X-Mcp-User-Email": {"a@b"}, "X_mcp_user_id": {"1"}, "X.MCP.User.Via": {"1"}, "X-Mcp-User-New": {"1"},
		"X-Mcp-Toolsets": {"all"}, "X-Mcp-Users": {"1"},
	}
	if claimed := Strip(h); !slices.Equal(claimed, []string{"a@b"}) {
		t.Errorf("claimed address: %q", claimed)
	}
	if diff := cmp.Diff(http.Header{"X-Mcp-Toolsets": {"all"}, "X-Mcp-Users": {"1"}}, h); diff != "" {
		t.Error(diff)
	}
}

func TestHeaders(t *testing.T) {
	var u User
	u.Fill(&verify.Identity{Via: "oauth", ID: " a b ", Email: "é\r\n%", Scopes: []string{"a", "b,c"}, Groups: []string{"x, y", "z"}}, false)
	h := http.Header{}
	u.SetHeaders(h)
	want := http.Header{
		"X-Mcp-User-Via": {"oauth"}, "X-Mcp-User-Id": {"%20a b%20"}, "X-Mcp-User-Email": {"%C3%A9%0D%0A%25"},
		"X-Mcp-User-Scope": {"a b%2Cc"}, "X-Mcp-User-Groups": {"x%2C y,z"},
	}
	if diff := cmp.Diff(want, h); diff != "" {
		t.Error(diff)
	}
}

func TestAnyListSurvivesAHeader(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const alphabet = " ,%a\x00\t\r\n\x7f\xff"
	for range 2000 {
		items := make([]string, 1+random.IntN(3))
		for i := range items {
			for range 1 + random.IntN(4) {
				items[i] += string([]byte{alphabet[random.IntN(len(alphabet))]})
			}
		}
		value := join(items, ",")
		var decoded []string
		for item := range strings.SplitSeq(value, ",") {
			plain, _ := url.PathUnescape(strings.TrimSpace(item))
			decoded = append(decoded, plain)
		}
		if !httpguts.ValidHeaderFieldValue(value) || !slices.Equal(decoded, items) {
			t.Fatalf("%q became %q, which reads as %q", items, value, decoded)
		}
	}
}

func BenchmarkSetHeaders(b *testing.B) {
	who := &verify.Identity{
		Via: "oauth", ID: "6f1c2a9e-user", Email: "a@example.com", Issuer: "https://auth.example.com", Client: "claude", Scopes: []string{"openid", "notes"},
	}
	h := http.Header{}
	b.ReportAllocs()
	for b.Loop() {
		var u User
		Strip(h)
		u.Fill(who, false)
		u.SetHeaders(h)
	}
}
