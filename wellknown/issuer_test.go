package wellknown_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

func TestIssuerMetadataURLs(t *testing.T) {
	bare := []string{"https://a.example/.well-known/oauth-authorization-server", "https://a.example/.well-known/openid-configuration"}
	tenant := []string{bare[0] + "/t/a%2Fb", bare[1] + "/t/a%2Fb", "https://a.example/t/a%2Fb/.well-known/openid-configuration"}
	for issuer, want := range map[string][]string{
		"https://a.example": bare, "https://a.example/": bare,
		"https://a.example/t/a%2Fb": tenant, "https://a.example/t/a%2Fb/": tenant,
		"a.example": nil, "https://a.example?x": nil, "https://a.example#": nil,
	} {
		if got, err := wellknown.IssuerMetadataURLs(issuer); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %q, %v", issuer, got, err)
		}
	}
}

func TestFindIssuer(t *testing.T) {
	const (
		first, second = "/.well-known/oauth-authorization-server/t", "/.well-known/openid-configuration/t"
		third         = "/t/.well-known/openid-configuration"
		good          = `{"issuer":"ISSUER","jwks_uri":"ISSUER/keys"}`
	)
	for _, c := range []struct {
		name           string
		docs           map[string]string
		found, failure string
	}{
		{name: "the first URL wins", docs: map[string]string{first: good, third: good}, found: first},
		{name: "a page and a foreign document are passed over", found: third,
			docs: map[string]string{first: "<html>", second: `{"issuer":"https://b.example","jwks_uri":"x"}`, third: good}},
		{name: "a document without what is required is passed over", found: second,
			docs: map[string]string{first: `{"issuer":"ISSUER"}`, second: good}},
		{name: "a final slash is another issuer", failure: "must match exactly",
			docs: map[string]string{first: `{"issuer":"ISSUER/","jwks_uri":"x"}`}},
		{name: "a name in another letter case is another member", failure: "must match exactly",
			docs: map[string]string{first: `{"issuer":"https://b.example","Issuer":"ISSUER","jwks_uri":"x"}`}},
		{name: "every URL is reported", failure: third + ": status 404"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				doc, ok := c.docs[r.URL.Path]
				if !ok {
					w.WriteHeader(http.StatusNotFound)
				}
				_, _ = io.WriteString(w, strings.ReplaceAll(doc, "ISSUER", "http://"+r.Host+"/t"))
			}))
			defer server.Close()
			meta, err := wellknown.IssuerFinder{Require: func(m *wellknown.IssuerMetadata) error {
				if m.JWKSURI == "" {
					return errors.New("no jwks_uri")
				}
				return nil
			}}.Find(t.Context(), server.URL+"/t")
			if c.failure != "" {
				if !strings.Contains(fmt.Sprint(err), c.failure) {
					t.Errorf("got %v, want %q", err, c.failure)
				}
			} else if err != nil || meta.URL != server.URL+c.found || meta.JWKSURI != server.URL+"/t/keys" {
				t.Errorf("got %+v, %v", meta, err)
			}
		})
	}
}
