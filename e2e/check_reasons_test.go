package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTroubleshootingListsEveryReason(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	declaration := regexp.MustCompile(`(?m)^(?:const |\t)[rR]eason\w+ +(?:Reason )?= "(\w+)"`)
	notRefusals := []string{"list_withheld"}
	found := 0
	for _, dir := range []string{"..", "../verify", "../frappe"} {
		files, _ := filepath.Glob(dir + "/*.go") // The pattern is well-formed.
		for _, file := range files {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
				found++
				if !slices.Contains(notRefusals, match[1]) && !strings.Contains(string(page), "\n| `"+match[1]+"` | ") {
					t.Errorf("docs/troubleshooting.md has no row for the reason %q of %s", match[1], filepath.Base(file))
				}
			}
		}
	}
	if found < 30 {
		t.Errorf("found only %d reasons in the source", found)
	}
}
