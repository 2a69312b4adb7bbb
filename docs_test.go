package mcpauth_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	mcpauth "github.com/caddymcpauth/caddy-mcp-auth"
)

var (
	snippet   = regexp.MustCompile("(?s)```caddyfile\n(.*?)```")
	variable  = regexp.MustCompile(`\{env\.(\w+)\}`)
	localLink = regexp.MustCompile(`\]\(([^:)#]+)[#)]`)
	siteBlock = regexp.MustCompile(`(?m)^\s+(mcp_auth|mcp_frappe_oauth|mcp_discovery)\b`)
)

func pages(t *testing.T) []string { return glob(t, "*.md", "docs/*.md") }

// complete makes a Caddyfile of a snippet: a site, an mcp_auth block, or lines of one.
func complete(text string) string {
	has := func(options string) bool { return regexp.MustCompile(`(?m)^(` + options + `) `).MatchString(text) }
	switch {
	case siteBlock.MatchString(text):
		return text
	case has("mcp_auth|mcp_frappe_oauth"):
		return "http://localhost:8080 {\n" + text + "\n}"
	case !has("issuer|frappe"):
		text += "\nissuer https://auth.example.com"
	}
	if !has("resource") {
		text += "\n" + resource
	}
	return site(text)
}

// setVariables gives each variable of a config a value that fits its name.
func setVariables(t *testing.T, config string) {
	t.Helper()
	for _, match := range variable.FindAllStringSubmatch(config, -1) {
		name, value := match[1], secret+"-"+match[1]
		switch {
		case strings.Contains(name, "RESOURCE"):
			value = "https://mcp.example.com/mcp"
		case strings.Contains(name, "REDIS"):
			value = "redis://localhost:6379"
		case strings.Contains(name, "URL"), strings.Contains(name, "ISSUER"), strings.Contains(name, "ORIGINS"):
			value = "https://auth.example.com"
		case strings.Contains(name, "EMAILS"):
			value = "*@example.com"
		case strings.Contains(name, "MODE"):
			value = "trusted_header"
		}
		t.Setenv(name, value)
	}
}

func TestEverySnippetInTheManualLoads(t *testing.T) {
	for _, page := range pages(t) {
		for i, match := range snippet.FindAllStringSubmatch(read(t, page), -1) {
			t.Run(fmt.Sprint(page, "#", i+1), func(t *testing.T) {
				setVariables(t, match[1])
				if err := load(t, complete(match[1])); err != nil {
					t.Errorf("%v\n%s", err, match[1])
				}
			})
		}
	}
}

func TestEveryExampleLoads(t *testing.T) {
	for _, path := range glob(t, "examples/*.Caddyfile") {
		t.Run(path, func(t *testing.T) {
			setVariables(t, read(t, path))
			if err := load(t, read(t, path)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range localLink.FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestTheReferenceHasEveryOption(t *testing.T) {
	reference := read(t, "docs/configuration.md")
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if typ.Kind() != reflect.Struct {
			return
		}
		for field := range typ.Fields() {
			if !field.IsExported() {
				continue
			}
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !regexp.MustCompile("[`.]" + name + "[`.[]").MatchString(reference) {
				t.Errorf("docs/configuration.md lacks %s, of %s", name, typ.Name())
			}
			walk(field.Type)
		}
	}
	walk(reflect.TypeFor[mcpauth.Handler]())
	walk(reflect.TypeFor[mcpauth.FrappeOAuth]())
}
