package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestJSONThroughTheAdminAPI(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(t, "{}")
	handler := fmt.Sprintf(`{"handler":"mcp_auth","@id":"guard","resource":%q,"issuers":[{"url":%q}],"scopes":["read"]}`, r.Resource, r.issuer.URL)
	r.Reload(t, `{"apps":{"http":{"servers":{"mcp":{"listen":["{{addr}}"],"routes":[{"handle":[`+handler+`,
		{"handler":"reverse_proxy","upstreams":[{"dial":"`+r.upstream.Addr+`"}]}]}]}}}}}`)
	reader := r.token(t, testbed.Claims{"scope": "read"})
	r.Call(t, reader, "x").Want(t, 200)

	var want object
	check(t, json.Unmarshal([]byte(handler), &want))
	equal(t, "the config read back", document(t, r.Admin(t, "GET", "/id/guard", "").Want(t, 200)), want)

	r.Admin(t, "PATCH", "/id/guard/scopes", `["write"]`).Want(t, 200)
	r.Call(t, reader, "x").Want(t, 403)
	r.Get(t, metadataPath).Want(t, 200, `["write"]`)

	for path, body := range map[string]string{"/id/guard/scopes": `[]`, "/id/guard/resource": `"http://mcp.example.com/mcp"`} {
		if resp := r.Admin(t, "PATCH", path, body); resp.Status < 400 {
			t.Errorf("%s became %s", path, body)
		}
	}
	r.Call(t, reader, "x").Want(t, 403)
	equal(t, "key fetches", r.issuer.KeyFetches(), 1)
}

func TestReloadsKeepTheKeyCache(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	r.Call(t, r.jwt, "x").Want(t, 200)
	r.issuer.Down()
	before := r.issuer.Requests()
	for i := range 3 {
		r.Reload(t, r.site(fmt.Sprint("service version-", i)))
		r.Call(t, r.token(t, nil), "x").Want(t, 200)
	}
	equal(t, "requests to the issuer", r.issuer.Requests(), before)
	equal(t, "service", r.Calls(t, 4)[3].Service, "version-2")
}

func TestFailedReloadsHarmNothing(t *testing.T) {
	t.Parallel()
	const toFile = "call_log file {{dir}}/calls.log"
	r := guarded(t, toFile, "service running")
	r.Call(t, r.jwt, "x").Want(t, 200)
	r.issuer.Down()

	broken := []string{
		r.site(toFile, "token short too-short"),
		r.site(toFile, "scopes {env.UNSET}"),
		// Here mcp_auth is provisioned, and a later module fails.
		withDirectives(r.site(toFile, "service never"), "@bad path_regexp (", "respond @bad no"),
	}
	for _, config := range broken {
		r.Load(t, config).Want(t, 400)
		r.Call(t, r.token(t, nil), "x").Want(t, 200)
		r.Get(t, metadataPath).Want(t, 200, `"resource_name":"running"`)
	}
	// A reference dropped by a failed load would show when the running config lets go of its own.
	r.Reload(t, r.site(toFile))
	r.Call(t, r.token(t, nil), "x").Want(t, 200)
	r.Stop(t)
	equal(t, "lines", len(testbed.ParseCalls(t, r.ReadFile(t, "calls.log"))), len(broken)+2)
}

func TestAReloadAppliesToRememberedTokens(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	r.Call(t, r.jwt, "x").Want(t, 200)
	r.Call(t, staticToken, "x").Want(t, 200)
	r.Reload(t, strings.Replace(testbed.Site(r.upstream.Addr, "issuer "+r.issuer.URL), "{{url}}/mcp", "{{url}}/moved", 1))
	r.Call(t, r.jwt, "x").Want(t, 401)
	r.Call(t, staticToken, "x").Want(t, 401)
}

func TestSecretsFromTheEnvironmentAndFiles(t *testing.T) {
	t.Parallel()
	const fromEnv, fromFile, fromCRLF, renewed = "env-{secret}-0123456789", "file-secret-0123456789", "crlf-secret-0123456789", "renewed-secret-0123456789"
	file := testbed.File(t, "token", fromFile+"\n")
	r := newRig(t)
	site := r.site("token env {env.TOKEN}", "token file {file."+file+"}", "token dropped {env.UNSET}",
		"token crlf {file."+testbed.File(t, "token", fromCRLF+"\r\n")+"}")
	r.start(t, site, testbed.Env("TOKEN="+fromEnv))

	for name, secret := range map[string]string{"env": fromEnv, "file": fromFile, "crlf": fromCRLF} {
		r.Call(t, secret, "x").Want(t, 200)
		equal(t, "via", r.identity(t)["Via"], name)
	}
	for _, guess := range []string{"", "{env.TOKEN}", "{env.UNSET}", "{file." + file + "}"} {
		r.Call(t, guess, "x").Want(t, 401)
	}
	r.Stderr.Wait(t, `"level":"warn"`, "dropped")

	for where, config := range map[string]string{
		"the admin API": r.Admin(t, "GET", "/config/", "").Body,
		"autosave.json": r.ReadFile(t, "config/caddy/autosave.json"),
	} {
		contains(t, where, config, "{env.TOKEN}")
		if strings.Contains(config, fromEnv) || strings.Contains(config, fromFile) {
			t.Errorf("%s shows a secret: %s", where, config)
		}
	}

	check(t, os.WriteFile(file, []byte(renewed), 0o600))
	r.Reload(t, site)
	r.Call(t, fromFile, "x").Want(t, 401)
	r.Call(t, renewed, "x").Want(t, 200)
	r.wantNotLogged(t, fromEnv, fromFile, fromCRLF, renewed)
}
