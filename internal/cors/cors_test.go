package cors

import (
	"net/http"
	"testing"
)

func TestOriginsMatchAsBrowsersSpellThem(t *testing.T) {
	policy, err := New([]string{"HTTPS://Claude.ai:443/", "http://localhost:6274", "vscode-file://vscode-app"})
	if err != nil {
		t.Fatal(err)
	}
	for origin, want := range map[string]bool{
		"https://claude.ai": true, "http://localhost:6274": true, "vscode-file://vscode-app": true,
		"http://claude.ai": false, "https://claude.ai.example": false, "http://localhost": false, "null": false, "": false, "*": false,
	} {
		if _, got := policy.Check(http.Header{"Origin": {origin}}); got != want {
			t.Errorf("%q: got %t", origin, got)
		}
	}
	if _, ok := policy.Check(http.Header{"Origin": {"https://claude.ai", "https://other.example"}}); ok {
		t.Error("two origins passed")
	}
}
