package frappe_test

import (
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
)

func TestCanonicalURL(t *testing.T) {
	for raw, want := range map[string]string{
		"HTTPS://API.Example.org:443/v1/":   "https://api.example.org/v1",
		"https://h.example/x%3ay":           "https://h.example/x%3Ay",
		"https://h.example/":                "https://h.example",
		"https://h.example:08443/MCP/%7e":   "https://h.example:8443/MCP/%7E",
		"https://straße.example/mcp":        "https://strasse.example/mcp",
		"https://BÜcher.example":            "https://xn--bcher-kva.example",
		"https://ab--c.example":             "https://ab--c.example",
		"https://[2001:DB8:0:0::1]:443/a":   "https://[2001:db8::1]/a",
		"https://192.0.2.1:80":              "https://192.0.2.1:80",
		"http://localhost:80/mcp":           "http://localhost/mcp",
		"http://erp.localhost:8000":         "http://erp.localhost:8000",
		"http://127.0.0.1:8080/mcp/":        "http://127.0.0.1:8080/mcp",
		"http://[::1]:8080":                 "http://[::1]:8080",
		"https://h.example/.well-known/..a": "https://h.example/.well-known/..a",
	} {
		if got, err := frappe.CanonicalURL(raw); got != want {
			t.Errorf("%s: got %q, %v; want %s", raw, got, err, want)
		}
	}
	for _, raw := range []string{
		"", " https://h.example", "https://h.example ", "https://h.example/a\tb", "https://h.example/\x7f", "h.example/mcp",
		"https://h.example?", "https://h.example/#", "ftp://h.example", "https://", "https:///mcp", "https://u:p@h.example",
		"https://h.example:", "https://h.example:0", "https://h.example:65536", "https://h.example:+1", "https://h%41.example",
		"https://h.example.", "https://h..example", "https://a_b.example", "https://-a.example", "https://a-.example",
		"https://" + strings.Repeat("a", 64) + ".example", "https://" + strings.Repeat("abc.", 64) + "example",
		"https://[192.0.2.1]", "https://[::1", "https://::1", "https://h.example//", "https://h.example/a//b", `https://h.example/a\b`,
		"https://h.example/%zz", "https://h.example/%", "https://h.example/a/../b", "https://h.example/%2e", "https://h.example/.%2E/",
		"https://a\xc3b.example", "https://h.example/\xff", "http://h.example", "http://localhost.example", "http://10.0.0.1",
	} {
		if got, err := frappe.CanonicalURL(raw); err == nil {
			t.Errorf("%q passed as %q", raw, got)
		}
	}
	if got, err := frappe.CanonicalIssuer("https://erp.example.com/app"); err == nil {
		t.Errorf("an issuer with a path passed as %q", got)
	}
}

func FuzzCanonicalURLIsStable(f *testing.F) {
	f.Add("HTTPS://Straße.example:443/x%3ay/")
	f.Add("http://[::ffff:127.0.0.1]:81/a")
	f.Fuzz(func(t *testing.T, raw string) {
		if once, err := frappe.CanonicalURL(raw); err == nil {
			if twice, err := frappe.CanonicalURL(once); twice != once {
				t.Errorf("%q became %q, then %q, %v", raw, once, twice, err)
			}
		}
	})
}
