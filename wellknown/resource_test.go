package wellknown_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

func ExampleResource() {
	resource, err := wellknown.NewResource(wellknown.ResourceConfig{
		URL:                  "https://mcp.example.com/mcp",
		AuthorizationServers: []string{"https://auth.example.com"},
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(resource.Challenge(wellknown.Problem{}))
	fmt.Printf("%s\n", wellknown.Host{resource}.Metadata("/.well-known/oauth-protected-resource/mcp"))
	// Output:
	// Bearer resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource/mcp"
	// {"resource":"https://mcp.example.com/mcp","authorization_servers":["https://auth.example.com"],"bearer_methods_supported":["header"],"resource_name":"mcp.example.com"}
}

func protected(t *testing.T, url string, scopes ...string) *wellknown.Resource {
	t.Helper()
	r, err := wellknown.NewResource(wellknown.ResourceConfig{URL: url, AuthorizationServers: []string{"https://as"}, ScopesSupported: scopes})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestMetadataURL(t *testing.T) {
	for url, want := range map[string]string{
		"https://h":              "https://h" + wellknown.MetadataPrefix,
		"https://h/":             "https://h" + wellknown.MetadataPrefix,
		"https://h:8443/a/mcp/":  "https://h:8443" + wellknown.MetadataPrefix + "/a/mcp/",
		"http://[::1]:1/a%2Fb/c": "http://[::1]:1" + wellknown.MetadataPrefix + "/a%2Fb/c",
	} {
		if got := protected(t, url).MetadataURL(); got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

func TestChallengeParameters(t *testing.T) {
	const head = `Bearer resource_metadata="https://h/.well-known/oauth-protected-resource", `
	r := protected(t, "https://h", "api://app/read", "write")
	for want, problem := range map[string]wellknown.Problem{
		`scope="api://app/read write"`:                                {},
		`scope="api://app/read admin", error="insufficient_scope"`:    {Code: wellknown.InsufficientScope, Scopes: []string{"read", "admin", "read"}},
		`scope="api://app/read write", error_description="a  b   c "`: {Description: "a\" b\r\n\\cé"},
	} {
		if got := r.Challenge(problem); got != head+want {
			t.Errorf("got  %s\nwant %s", got, head+want)
		}
	}
	if got := protected(t, "https://h", "admin/read", "read").Challenge(wellknown.Problem{Scopes: []string{"read"}}); got != head+`scope="read"` {
		t.Errorf("a scope that is supported as it is: got %s", got)
	}
	plain, err := wellknown.NewResource(wellknown.ResourceConfig{URL: "https://h", ScopesSupported: []string{"read"}})
	if err != nil {
		t.Fatal(err)
	}
	if got := plain.Challenge(wellknown.Problem{}); got != "Bearer" {
		t.Errorf("without an issuer: got %s", got)
	}
}

func TestDirectory(t *testing.T) {
	var d wellknown.Directory
	for _, url := range []string{
		"https://one/mcp", "https://one/mcp", "https://two/a", "https://two/b", "http://localhost:1/mcp", "http://localhost:2/mcp",
	} {
		d.Add(protected(t, url))
	}
	for _, c := range []struct{ host, suffix, want string }{
		{"one", "/mcp", "https://one/mcp"},
		{"ONE:8080", "", "https://one/mcp"},
		{"one", "/MCP", ""},
		{"one", "/mcp/", ""},
		{"one", "/a", ""},
		{"two", "/b", "https://two/b"},
		{"two", "", ""},
		{"localhost:2", "", "http://localhost:2/mcp"},
		{"other", "/mcp", ""},
	} {
		var got wellknown.Metadata
		if document := d.On(c.host).Metadata(wellknown.MetadataPrefix + c.suffix); document != nil {
			if err := json.Unmarshal(document, &got); err != nil {
				t.Fatal(err)
			}
		}
		if got.Resource != c.want {
			t.Errorf("%s %q: got %q, want %q", c.host, c.suffix, got.Resource, c.want)
		}
	}
}

func TestHealthSharesOneProbeForASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health, err := wellknown.NewHealth(wellknown.HealthConfig{
			Resource: protected(t, "https://h/mcp"), Version: "2", Fields: map[string]json.RawMessage{"zone": []byte(`"eu"`)},
		})
		if err != nil {
			t.Fatal(err)
		}
		probes := 0
		ask := func() *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			health.Serve(w, func() ([]byte, error) {
				if probes++; probes > 1 {
					return nil, errors.New("connect to 10.0.0.1")
				}
				return []byte(`{"auth":1,"version":"9","protocol":"p","zone":"us","db":true}`), nil
			})
			return w
		}
		const want = `{"status":"ok","service":"h","version":"2","protocol":"p",` +
			`"auth":{"oauth":true,"issuer":"https://as","resource":"https://h/mcp","query":false},"db":true,"zone":"eu"}`
		for range 2 {
			if got := ask().Body.String(); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
		time.Sleep(time.Second)
		if w := ask(); w.Code != http.StatusServiceUnavailable || strings.Contains(w.Body.String(), "10.0.0.1") {
			t.Errorf("after a failed probe: %d %s", w.Code, w.Body)
		}
	})
}
