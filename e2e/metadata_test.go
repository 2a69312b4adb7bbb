package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestMetadata(t *testing.T) {
	t.Parallel()
	r := guarded(t, "service notes", "scopes notes:read")
	for _, path := range []string{metadataPath + "/mcp", metadataPath} {
		resp := r.refused(t, 200, "GET", path, "", "Origin: https://anywhere.example")
		contains(t, "Content-Type", resp.Header.Get("Content-Type"), "application/json")
		wantReadableFrom(t, resp, "https://anywhere.example")
		equal(t, path, document(t, resp), object{
			"resource":                 r.Resource,
			"authorization_servers":    []any{r.issuer.URL},
			"bearer_methods_supported": []any{"header"},
			"resource_name":            "notes",
			"scopes_supported":         []any{"notes:read"},
		})
		r.refused(t, 200, "HEAD", path, "")
	}
	for _, probe := range []string{
		metadataPath + "/other", metadataPath + "/mcp/", "/.well-known/oauth-authorization-server",
		"/.well-known/oauth-authorization-server/mcp", "/.well-known/openid-configuration",
	} {
		t.Run(probe, func(t *testing.T) { r.refused(t, 404, "GET", probe, "") })
	}
}

func TestURLsComeFromTheConfigNotFromTheRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := strings.NewReplacer("{{url}}/mcp", "https://mcp.example.com/mcp", "{{url}}", "http://:{{port}}").Replace(r.site())
	r.start(t, withDirectives(site, "rewrite /mcp /inner"))
	forged := []string{"Host: other.example", "X-Forwarded-Host: other.example"}

	equal(t, "challenge", challenge(t, r.Get(t, "/mcp", forged...))["resource_metadata"], "https://mcp.example.com"+metadataPath+"/mcp")
	equal(t, "metadata", document(t, r.Get(t, metadataPath+"/mcp", forged...).Want(t, 200)), object{
		"resource":                 "https://mcp.example.com/mcp",
		"authorization_servers":    []any{r.issuer.URL},
		"bearer_methods_supported": []any{"header"},
		"resource_name":            "mcp.example.com",
	})
}

// part is a block that guards the resource /<name>/mcp.
func (r *rig) part(directive, name string, issuer *testbed.Issuer) string {
	return fmt.Sprintf(`%[1]s /%[2]s/* {
		mcp_auth {
			resource {{url}}/%[2]s/mcp
			issuer %[3]s
		}
		reverse_proxy %[4]s
	}`, directive, name, issuer.URL, r.upstream.Addr)
}

const websiteWithDiscovery = "{{url}} {\nmcp_discovery\nhandle {\nrespond website\n}\n}"

func TestDiscoveryServesAGuardInAHandleBlock(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, withDirectives(websiteWithDiscovery, r.part("handle", "a", r.issuer)))

	equal(t, "challenge", challenge(t, r.refused(t, 401, "GET", "/a/mcp", ""))["resource_metadata"], r.URL+metadataPath+"/a/mcp")
	for _, path := range []string{metadataPath + "/a/mcp", metadataPath} {
		resp := r.Get(t, path, "Origin: https://anywhere.example").Want(t, 200)
		wantReadableFrom(t, resp, "https://anywhere.example")
		equal[any](t, path, document(t, resp)["resource"], r.URL+"/a/mcp")
	}
	for _, path := range []string{"/", "/about", "/.well-known/security.txt", "/.well-known/openid-configuration"} {
		r.Get(t, path).Want(t, 200, "website")
	}
}

func TestTwoResourcesOnOneHost(t *testing.T) {
	t.Parallel()
	r, second := newRig(t), testbed.NewIssuer(t)
	a := r.part("handle", "a", r.issuer)
	r.start(t, withDirectives(websiteWithDiscovery, a, r.part("handle_path", "b", second)))

	for name, issuer := range map[string]*testbed.Issuer{"a": r.issuer, "b": second} {
		path := "/" + name + "/mcp"
		r.Get(t, metadataPath+path).Want(t, 200, `"`+r.URL+path+`"`, `["`+issuer.URL+`"]`)
		equal(t, "challenge", challenge(t, r.Get(t, path))["resource_metadata"], r.URL+metadataPath+path)
		r.Get(t, path, testbed.Bearer(issuer.Token(t, r.URL+path, nil))).Want(t, 200, "done")
	}
	tokenForA := testbed.Bearer(r.issuer.Token(t, r.URL+"/a/mcp", nil))
	r.Get(t, "/a/mcp", tokenForA).Want(t, 200)
	r.refused(t, 401, "GET", "/b/mcp", "", tokenForA)
	r.refused(t, 401, "GET", "/b/mcp", "", testbed.Bearer(r.issuer.Token(t, r.URL+"/b/mcp", nil)))
	r.refused(t, 401, "GET", "/b/mcp", "", testbed.Bearer(second.Token(t, r.URL+"/a/mcp", nil)))
	if resp := r.Get(t, metadataPath); strings.Contains(resp.Body, "authorization_servers") {
		t.Errorf("one of two resources won the bare path: %s", resp.Body)
	}

	r.Reload(t, withDirectives(websiteWithDiscovery, a))
	r.Get(t, metadataPath).Want(t, 200, r.URL+"/a/mcp")
	if resp := r.Get(t, metadataPath+"/b/mcp"); strings.Contains(resp.Body, "authorization_servers") {
		t.Errorf("a removed resource is still published: %s", resp.Body)
	}
}
