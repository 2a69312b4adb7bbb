package frappe_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	fake "github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
)

// hangUpOnce closes the connection of the next such call without an answer.
func hangUpOnce(site *fake.Site, at string) {
	var done atomic.Bool
	site.Intercept(func(call string, w http.ResponseWriter, serve func(http.ResponseWriter)) {
		if call == at && !done.Swap(true) {
			panic(http.ErrAbortHandler)
		}
		serve(w)
	})
}

func TestALookUpSurvivesAClosingConnection(t *testing.T) {
	site := fake.New(t, fake.Config{}).Bind(t, resource)
	v, token := newVerifier(t, site, frappe.OAuth), site.Token(resource, nil)
	wantReason(t, v, accepted, token)
	before := site.Calls(tokenLookUp)
	hangUpOnce(site, tokenLookUp)
	if wantReason(t, v, accepted, token); site.Calls(tokenLookUp) != before+2 {
		t.Errorf("got %d look-ups, want 2", site.Calls(tokenLookUp)-before)
	}
}

func TestAWriteIsNotRepeated(t *testing.T) {
	const stamp = "set_value " + fake.Codes
	f := boundFront(t, fake.Config{})
	hangUpOnce(f.site, stamp)
	if f.wantError(f.ask("GET", "approve"), "temporarily_unavailable"); f.site.Calls(stamp) != 1 {
		t.Errorf("got %d writes, want 1", f.site.Calls(stamp))
	}
}
