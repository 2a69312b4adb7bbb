package frappe_test

import (
	"fmt"
	"net/url"
	"sync"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
	fake "github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
)

// race has two Binders read the same grant before either claims it, and returns the winner's token.
func (f front) race(redeem func(front) result) result {
	f.Helper()
	fronts := []front{f, newFront(f.T, f.site)}
	f.site.Gather(len(fronts), "get_list User") // The last step before the claim.
	before, got := f.site.Calls("get_token"), make([]result, len(fronts))
	var done sync.WaitGroup
	for i, f := range fronts {
		done.Go(func() { got[i] = redeem(f) })
	}
	done.Wait()
	f.site.Intercept(nil)
	if got[0].Access == "" {
		got[0], got[1] = got[1], got[0]
	}
	if f.wantError(got[1], "invalid_grant"); f.site.Calls("get_token") != before+1 {
		f.Error("both requests reached the site")
	}
	return f.wantToken(got[0], accepted)
}

func TestOfTwoBindersThatReadTheSameGrantOneWins(t *testing.T) {
	for _, modified := range []fake.Modified{fake.ModifiedChecked, fake.ModifiedRefused, fake.ModifiedStripped} {
		for _, postgres := range []bool{false, true} {
			t.Run(fmt.Sprint(modified, postgres), func(t *testing.T) {
				f := boundFront(t, fake.Config{Modified: modified, Postgres: postgres, Hashed: postgres})
				code := f.code()
				// Frappe's refusal gives the code back, whole.
				f.wantError(f.exchange(code, url.Values{"redirect_uri": {"https://other.example"}}), "invalid_grant")
				first := f.race(func(f front) result { return f.exchange(code) })
				f.race(func(f front) result { return f.refresh(first.Refresh) })
				f.wantToken(first, frappe.ReasonInactive)
				if saves := f.site.Calls("save"); (saves == 0) != (modified == fake.ModifiedChecked) {
					t.Errorf("%d whole documents were saved", saves)
				}
			})
		}
	}
}

func TestOneBinderWinsAfterTheSiteIsUpgraded(t *testing.T) {
	f := boundFront(t, fake.Config{})
	first := f.exchange(f.code())
	f.site.Upgrade(fake.ModifiedStripped)
	f.race(func(f front) result { return f.refresh(first.Refresh) })
}

func TestASiteThatComparesNoVersionsIssuesNothing(t *testing.T) {
	f := boundFront(t, fake.Config{Modified: fake.ModifiedIgnored})
	if f.wantError(f.exchange(f.code()), "temporarily_unavailable"); f.site.Calls("get_token") > 0 {
		t.Error("the request reached the site")
	}
}
