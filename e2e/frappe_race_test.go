package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

type frappeTokens struct {
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token"`
}

// frappeRace has both Caddys read one grant before either claims it, and returns the winner's tokens.
func frappeRace(t *testing.T, rigs [2]*frappeRig, form url.Values) (won frappeTokens) {
	t.Helper()
	site := rigs[0].site
	site.Gather(len(rigs), "get_list User") // The last step before the claim.
	before := len(site.Rows(frappetest.Tokens))
	var (
		answers [2]*testbed.Response
		done    sync.WaitGroup
	)
	for i, r := range rigs {
		req := testbed.NewRequest(t, "POST", r.issuer+frappetest.Endpoint+"get_token", form.Encode(), "Content-Type: application/x-www-form-urlencoded")
		req.SetBasicAuth(frappetest.Client, frappetest.ClientSecret)
		done.Go(func() { answers[i] = testbed.Send(t, req) })
	}
	done.Wait()
	site.Intercept(nil)
	if t.Failed() {
		t.FailNow()
	}
	if answers[0].Status != http.StatusOK {
		answers[0], answers[1] = answers[1], answers[0]
	}
	answers[0].Want(t, 200).Decode(t, &won)
	answers[1].Want(t, 400, "invalid_grant")
	equal(t, "tokens issued", len(site.Rows(frappetest.Tokens))-before, 1)
	return won
}

func TestFrappeOfTwoCaddysOneWins(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]frappetest.Config{
		"v15":     {Version: 15},
		"develop": {Hashed: true, Modified: frappetest.ModifiedStripped, ClientAuth: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startFrappeOAuth(t, cfg)
			rigs := [2]*frappeRig{r, startFrappe(t, "oauth", r.site, testbed.Addr(t), "MCP_OAUTH_RESOURCE_SERVER_URL="+r.Resource)}
			for _, r := range rigs { // These checks list users too.
				r.Stderr.Wait(t, "start-up checks passed")
			}
			verifier := strings.Repeat("v", 50)
			approved, err := frappeBrowser(t)(t.Context(), &auth.AuthorizationArgs{URL: r.issuer + frappetest.Endpoint + "authorize?" + url.Values{
				"client_id": {frappetest.Client}, "response_type": {"code"}, "redirect_uri": {frappetest.RedirectURI}, "scope": {frappetest.Scope},
				"resource": {r.Resource}, "code_challenge": {frappetest.Challenge(verifier)}, "code_challenge_method": {"S256"},
			}.Encode()})
			check(t, err)

			first := frappeRace(t, rigs, url.Values{
				"grant_type": {"authorization_code"}, "code": {approved.Code}, "code_verifier": {verifier},
				"redirect_uri": {frappetest.RedirectURI}, "resource": {r.Resource},
			})
			r.Call(t, first.Access, "search").Want(t, 200)
			second := frappeRace(t, rigs, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {first.Refresh}})
			for _, r := range rigs {
				r.Call(t, first.Access, "search").Want(t, 401)
				r.Call(t, second.Access, "search").Want(t, 200)
				r.wantNoSecretLogged(t, approved.Code, first.Access, first.Refresh, second.Access, second.Refresh)
			}
		})
	}
}
