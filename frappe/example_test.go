package frappe_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	fake "github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
)

// cannedSite gives every look-up the same rows, without a network.
type cannedSite string

func (rows cannedSite) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "get_doc_permissions") {
		rows = `{"permissions":{"read":1}}`
	}
	return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader(`{"message":` + string(rows) + `}`))}, nil
}

func ExampleVerifier() {
	const secret = "0123456789abcdef0123456789abcdef"
	verifier, err := frappe.NewVerifier(frappe.Config{
		Site: frappe.SiteConfig{
			URL: "https://erp.example.com", APIKey: "key", APISecret: "secret",
			// In place of a real site:
			Transport: cannedSite(`[{"name":"alice@example.com","email":"alice@example.com","enabled":1}]`),
		},
		Mode:         frappe.TrustedHeader,
		SharedSecret: secret,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer verifier.Close()

	who, err := verifier.Verify(context.Background(), secret, []string{"Alice@example.com"})
	fmt.Println(who.ID, err)
	_, err = verifier.Verify(context.Background(), "a guess", []string{"alice@example.com"})
	fmt.Println(err)
	// Output:
	// alice@example.com <nil>
	// shared_secret: the token is not the shared secret
}

func ExampleCanonicalURL() {
	fmt.Println(frappe.CanonicalURL("HTTPS://MCP.Example.com:443/mcp/"))
	// Output: https://mcp.example.com/mcp <nil>
}

// BenchmarkVerify is all of a check but the network and the site.
func BenchmarkVerify(b *testing.B) {
	const token = "YZuUQ29yHq9ZSqlIHGeo4wJDB5eE8f"
	// One row has the fields of user, client and token.
	rows := cannedSite(fmt.Sprintf(`[{"name":%q,"email":%[1]q,"user":%[1]q,"enabled":1,"user_enabled":1,"client_id":%[1]q,"client":%[1]q,
		"grant_type":"Authorization Code","response_type":"Code","access_token":%q,"scopes":"mcp:access","status":"Active",
		"expiration_time":"2999-01-02 12:21:59.140853","custom_mcp_resource":%q,"client_resource":%[3]q}]`, fake.Alice, token, resource))
	for mode, credential := range map[frappe.Mode]string{frappe.OAuth: token, frappe.TrustedHeader: sharedSecret} {
		b.Run(string(mode), func(b *testing.B) {
			v := newVerifier(b, fake.New(b, fake.Config{}), mode, func(c *frappe.Config) {
				c.Site.Transport, c.Site.TimeZone, c.ClientID = rows, "UTC", fake.Alice
			})
			b.ReportAllocs()
			for b.Loop() {
				if _, err := v.Verify(b.Context(), credential, []string{fake.Alice}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
