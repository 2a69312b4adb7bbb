package wellknown_test

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// bearerChallenge has only the characters that RFC 6750, section 3, allows in a value.
var bearerChallenge = regexp.MustCompile(`^Bearer \w+="[ !#-\[\]-~]*"(, \w+="[ !#-\[\]-~]*")*$`)

func FuzzResource(f *testing.F) {
	for _, raw := range []string{"https://a.example", "https://a.example:8443/a%2Fb/", "http://[::1]:1//mcp", "https://a.example/a,b=c", "https://b%C3%BCcher.example", "https://a%25b"} {
		f.Add(raw, "said \"no\"\r\n\\")
	}
	f.Fuzz(func(t *testing.T, raw, description string) {
		r, err := wellknown.NewResource(wellknown.ResourceConfig{URL: raw, AuthorizationServers: []string{"https://issuer.example"}})
		if err != nil {
			return
		}
		resource, err := url.Parse(raw)
		if err != nil || r.URL() != raw {
			t.Fatalf("%q became %q, %v", raw, r.URL(), err)
		}
		// RFC 9728, section 3.1: the well-known path goes between the host and the path.
		metadata, err := url.Parse(r.MetadataURL())
		if err != nil {
			t.Fatalf("%q: %v", raw, err)
		}
		path, found := strings.CutPrefix(metadata.Path, wellknown.MetadataPrefix)
		if !found || metadata.Host != resource.Host || path != resource.Path && resource.Path != "/" {
			t.Fatalf("the metadata of %q is at %q", raw, metadata)
		}
		challenge := r.Challenge(wellknown.Problem{Code: wellknown.InvalidToken, Description: description})
		if !bearerChallenge.MatchString(challenge) || !strings.Contains(challenge, `resource_metadata="`+r.MetadataURL()+`"`) {
			t.Fatalf("%q and %q give %q", raw, description, challenge)
		}
	})
}
