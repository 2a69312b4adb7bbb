package demo

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"
)

const (
	codeLife    = time.Minute
	refreshLife = 24 * time.Hour
)

// grant is what an authorization code or a refresh token stands for.
type grant struct {
	client, resource, scope string
	redirect, challenge     string
	expires                 time.Time
}

// refuse answers in the form of RFC 6749, section 5.2.
func refuse(w http.ResponseWriter, code, description string) {
	writeJSON(w, http.StatusBadRequest, object{"error": code, "error_description": description})
}

// serveRegister follows RFC 7591. Every client is a public one.
func (i *Issuer) serveRegister(w http.ResponseWriter, r *http.Request) {
	var client struct {
		RedirectURIs []string `json:"redirect_uris"`
	}
	if err := json.NewDecoder(r.Body).Decode(&client); err != nil || len(client.RedirectURIs) == 0 {
		refuse(w, "invalid_client_metadata", "send a JSON object with redirect_uris")
		return
	}
	for _, uri := range client.RedirectURIs {
		if _, ok := loopbackURL(uri); !ok {
			refuse(w, "invalid_redirect_uri", "this issuer redirects to loopback only")
			return
		}
	}
	id := "client-" + rand.Text()[:10]
	i.redirects.Set(id, client.RedirectURIs)
	writeJSON(w, http.StatusCreated, object{
		"client_id":                  id,
		"redirect_uris":              client.RedirectURIs,
		"grant_types":                []string{"authorization_code", "refresh_token"},
		"response_types":             []string{"code"},
		"token_endpoint_auth_method": "none",
	})
}

// serveAuthorize follows RFC 6749, section 4.1, and insists on PKCE (RFC 7636)
// and a resource indicator (RFC 8707), as MCP does.
func (i *Issuer) serveAuthorize(w http.ResponseWriter, r *http.Request) {
	q := r.URL.Query()
	g := grant{
		client: q.Get("client_id"), resource: q.Get("resource"), scope: q.Get("scope"),
		redirect: q.Get("redirect_uri"), challenge: q.Get("code_challenge"),
		expires: time.Now().Add(codeLife),
	}
	registered, _ := i.redirects.GetIfPresent(g.client)
	back, err := url.Parse(g.redirect)
	if err != nil || !slices.Contains(registered, g.redirect) {
		refuse(w, "invalid_request", "unknown client_id or redirect_uri: register again")
		return
	}

	answer := back.Query()
	switch {
	case q.Get("response_type") != "code":
		answer.Set("error", "unsupported_response_type")
	case g.challenge == "" || q.Get("code_challenge_method") != "S256":
		answer.Set("error", "invalid_request")
		answer.Set("error_description", "PKCE with S256 is required")
	case g.resource == "":
		answer.Set("error", "invalid_target")
		answer.Set("error_description", "the resource parameter is required")
	default:
		code := rand.Text()
		i.codes.Set(code, g)
		answer.Set("code", code)
	}
	if q.Has("state") {
		answer.Set("state", q.Get("state"))
	}
	answer.Set("iss", i.url.String()) // RFC 9207
	back.RawQuery = answer.Encode()
	http.Redirect(w, r, back.String(), http.StatusFound)
}

// serveToken redeems a code or a refresh token. Each works once.
func (i *Issuer) serveToken(w http.ResponseWriter, r *http.Request) {
	var (
		g  grant
		ok bool
	)
	switch r.PostFormValue("grant_type") {
	case "authorization_code":
		g, ok = i.codes.Invalidate(r.PostFormValue("code"))
		ok = ok && g.redirect == r.PostFormValue("redirect_uri") &&
			g.challenge == oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier"))
	case "refresh_token":
		g, ok = i.refreshTokens.Invalidate(r.PostFormValue("refresh_token"))
	default:
		refuse(w, "unsupported_grant_type", "use authorization_code or refresh_token")
		return
	}
	// Some libraries name even a public client in a Basic header.
	client, _, basic := r.BasicAuth()
	if !basic {
		client = r.PostFormValue("client_id")
	}
	if !ok || g.client != client || time.Now().After(g.expires) {
		refuse(w, "invalid_grant", "the grant is unknown, used, expired or another client's")
		return
	}
	if resource := r.PostFormValue("resource"); resource != "" && resource != g.resource {
		refuse(w, "invalid_target", "the grant is for another resource")
		return
	}

	access, err := i.Sign(i.Claims(g.resource, g.client, g.scope))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	refresh := rand.Text()
	g.expires = time.Now().Add(refreshLife)
	i.refreshTokens.Set(refresh, g)
	writeJSON(w, http.StatusOK, object{
		"access_token": access, "token_type": "Bearer", "expires_in": int(tokenLife.Seconds()),
		"refresh_token": refresh, "scope": g.scope,
	})
}
