package mcpauth_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	_ "github.com/caddyserver/caddy/v2/modules/standard"
	"github.com/google/go-cmp/cmp"

	_ "github.com/caddymcpauth/caddy-mcp-auth"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func adapt(caddyfile string) ([]byte, error) {
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(caddyfile), nil)
	return config, err
}

// validate does what `caddy validate` does, with Caddy's log silenced.
func validate(t *testing.T, config []byte) error {
	t.Helper()
	var parsed caddy.Config
	if err := caddy.StrictUnmarshalJSON(config, &parsed); err != nil {
		return err
	}
	parsed.StorageRaw = caddyconfig.JSON(map[string]string{"module": "file_system", "root": t.TempDir()}, nil)
	parsed.Logging = &caddy.Logging{Logs: map[string]*caddy.CustomLog{
		"default": {BaseLog: caddy.BaseLog{Level: "FATAL"}},
	}}
	return caddy.Validate(&parsed)
}

func load(t *testing.T, caddyfile string) error {
	t.Helper()
	config, err := adapt(caddyfile)
	if err != nil {
		return err
	}
	return validate(t, config)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func glob(t *testing.T, patterns ...string) (paths []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, err := filepath.Glob(pattern)
		if err != nil || found == nil {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		paths = append(paths, found...)
	}
	return paths
}

func adaptIndented(t *testing.T, caddyfile string) string {
	t.Helper()
	config, err := adapt(caddyfile)
	if err != nil {
		t.Fatal(err)
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, config, "", "\t"); err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(`\u003e`, ">", `\u003c`, "<").Replace(indented.String()) + "\n"
}

func TestCaddyfileTranslatesToJSON(t *testing.T) {
	pairs := map[string]string{"examples/Caddyfile": "examples/caddy.json"}
	for _, path := range glob(t, "testdata/adapt/*.Caddyfile") {
		pairs[path] = strings.TrimSuffix(path, "Caddyfile") + "json"
	}
	for source, golden := range pairs {
		t.Run(source, func(t *testing.T) {
			caddyfile := read(t, source)
			got := adaptIndented(t, caddyfile)
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(read(t, golden), got); diff != "" {
				t.Errorf("-%s +adapted:\n%s", golden, diff)
			}
			if err := validate(t, []byte(got)); err != nil {
				t.Errorf("does not load: %v", err)
			}
			asSaved := "\uFEFF\r\n" + strings.ReplaceAll(caddyfile, "\n", "  \r\n\r\n")
			if diff := cmp.Diff(got, adaptIndented(t, asSaved)); diff != "" {
				t.Errorf("a BOM, CRLF, blank lines and stray spaces change the config:\n%s", diff)
			}
		})
	}
}
