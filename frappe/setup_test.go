package frappe_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	fake "github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
)

func runSetup(t *testing.T, site *fake.Site, key string, cfg frappe.SetupConfig) (map[frappe.Action]int, error) {
	t.Helper()
	api, err := frappe.NewSite(site.Access(key))
	if err != nil {
		t.Fatal(err)
	}
	steps, err := api.Setup(t.Context(), cfg)
	counts := map[frappe.Action]int{}
	for _, step := range steps {
		counts[step.Action]++
	}
	return counts, err
}

func writes(site *fake.Site) int {
	return site.Calls("insert") + site.Calls("set_value") + site.Calls("add") + site.Calls("update")
}

func TestSetup(t *testing.T) {
	site := fake.New(t, fake.Config{})
	site.Token("", nil)
	tokens := site.Rows(fake.Tokens)
	want := func(dryRun bool, counts map[frappe.Action]int) {
		t.Helper()
		before := writes(site)
		got, err := runSetup(t, site, fake.ManagerKey, frappe.SetupConfig{ClientID: fake.Client, Resource: "https://MCP.example.com/mcp/", DryRun: dryRun})
		if err != nil || !cmp.Equal(got, counts) {
			t.Fatalf("got %v, %v; want %v", got, err, counts)
		}
		if (dryRun || len(counts) == 1 && counts[frappe.Keep] > 0) && writes(site) != before {
			t.Error("the site was written to")
		}
	}
	want(true, map[frappe.Action]int{frappe.Create: 15})
	want(false, map[frappe.Action]int{frappe.Create: 15})
	want(false, map[frappe.Action]int{frappe.Keep: 15})
	site.Set("Custom Field", fake.Tokens+"-"+fake.Resource, fake.Row{"hidden": 0})
	site.Set(fake.Clients, fake.Client, fake.Row{fake.Resource: "https://old.example.com"})
	want(false, map[frappe.Action]int{frappe.Keep: 13, frappe.Update: 2})
	want(false, map[frappe.Action]int{frappe.Keep: 15})

	if got := site.Rows(fake.Clients); got[0][fake.Resource] != resource || got[1][fake.Resource] != nil {
		t.Errorf("clients: %v", got)
	}
	if diff := cmp.Diff(tokens, site.Rows(fake.Tokens)); diff != "" {
		t.Errorf("a token changed:\n%s", diff)
	}
	for doctype, rights := range map[string][2]string{
		fake.Users: {"read", "read"}, fake.Clients: {"read", "read"}, "System Settings": {"read", "read"},
		fake.Codes: {"", "read write"}, fake.Tokens: {"read", "read write"},
	} {
		got := [2]string{strings.Join(site.Rights(frappe.VerifierRole, doctype), " "), strings.Join(site.Rights(frappe.BinderRole, doctype), " ")}
		if got != rights || !slices.Contains(site.Rights("System Manager", doctype), "read") {
			t.Errorf("%s: the roles have %q, System Manager has %q", doctype, got, site.Rights("System Manager", doctype))
		}
	}
}

func TestSetupFinishesAfterAFailure(t *testing.T) {
	site := fake.New(t, fake.Config{})
	site.Fail("update", 500, "")
	if _, err := runSetup(t, site, fake.ManagerKey, frappe.SetupConfig{}); err == nil {
		t.Fatal("the failure went unreported")
	}
	site.Intercept(nil)
	counts, err := runSetup(t, site, fake.ManagerKey, frappe.SetupConfig{})
	if rights := site.Rights(frappe.VerifierRole, fake.Users); err != nil || counts[frappe.Update] != 1 || !slices.Equal(rights, []string{"read"}) {
		t.Errorf("got %v, %v, %v", counts, rights, err)
	}
}

func TestSetupMistakesChangeNothing(t *testing.T) {
	site := fake.New(t, fake.Config{})
	for remedy, cfg := range map[string]frappe.SetupConfig{
		"both":          {ClientID: fake.Client},
		"use https":     {ClientID: fake.Client, Resource: "http://mcp.example.com"},
		"App Client ID": {ClientID: "typo", Resource: resource},
	} {
		if _, err := runSetup(t, site, fake.ManagerKey, cfg); err == nil || !strings.Contains(err.Error(), remedy) {
			t.Errorf("%s: got %v", remedy, err)
		}
	}
	if _, err := runSetup(t, site, fake.PlainKey, frappe.SetupConfig{}); err == nil || !strings.Contains(err.Error(), "System Manager") {
		t.Errorf("got %v", err)
	}
	if writes(site) != 0 {
		t.Error("the site was written to")
	}
}

func TestSetupNoticesARightThatWasNotChanged(t *testing.T) {
	site := fake.New(t, fake.Config{})
	site.Fail("update "+fake.Codes, 200, "{}")
	if _, err := runSetup(t, site, fake.ManagerKey, frappe.SetupConfig{}); err == nil || !strings.Contains(err.Error(), "did not change write") {
		t.Errorf("got %v", err)
	}
}
