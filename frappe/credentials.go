package frappe

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

const invalidClient = "invalid_client"

var errClientSecret = &Refusal{Status: http.StatusUnauthorized, Code: invalidClient, Description: "the client's credentials are wrong"}

// authenticate reads a request to the token or revocation endpoint and checks
// the client's secret, if it sent one. Frappe 15.44 and 16.18 check none, and take
// Basic credentials for an API key, so those move into the form. A blank client's
// form is not judged. The request goes on through the Next that is returned.
func (b *Binder) authenticate(r *http.Request, next Next) (params, *oauthClient, Next, error) {
	p, err := readParams(r)
	if err != nil {
		return p, nil, nil, err
	}
	id, secret, basic := basicCredentials(r)
	if !basic {
		id, secret = p.Get("client_id"), p.Get("client_secret")
	}
	client, err := b.clientOf(r.Context(), id, "client_secret")
	if err != nil {
		return p, nil, nil, err
	}
	// Basic credentials that are no client's may well be an API key.
	basic = basic && (client != nil || b.site == nil)
	if !basic && !client.bound() {
		return p, client, next, nil
	}
	if client != nil && secret != "" && !sameSecret(secret, client.Secret) || p.Has("client_id") && p.Get("client_id") != id {
		return p, nil, nil, errClientSecret
	}
	if r.URL.RawQuery != "" {
		return p, nil, nil, refuse(invalidRequest, "the parameters belong in the body, not in the URL")
	}
	if err := p.checkPlain(); err != nil {
		return p, nil, nil, err
	}
	if basic {
		next = orAsBasic(next, p, r.Header.Get("Authorization"))
	}
	if p.Set("client_id", id); secret != "" {
		p.Set("client_secret", secret)
	}
	r.Header.Del("Authorization")
	setBody(r, []byte(p.Encode()))
	if client.bound() {
		err = p.checkBound(client)
	}
	return p, client, next, err
}

// orAsBasic repeats a request with its credentials where the client had put
// them, if the site refuses them in the form. Newer Frappe holds each client to
// its token_endpoint_auth_method, and checks that before it touches the grant.
// p has no credentials of ours yet; its other changes, later ones too, are kept.
func orAsBasic(next Next, p params, authorization string) Next {
	sent := url.Values{"client_id": p.Values["client_id"], "client_secret": p.Values["client_secret"]}
	return func(w http.ResponseWriter, r *http.Request) error {
		answer, err := hold(r.Clone(r.Context()), next)
		if err != nil {
			return err
		}
		var failure struct{ Error string }
		_ = json.Unmarshal(answer.body.Bytes(), &failure) // It may be a page.
		// The token endpoint answers 400 with the code, and revocation a bare 401.
		if failure.Error != invalidClient && answer.status != http.StatusUnauthorized {
			answer.release(w)
			return nil
		}
		maps.Copy(p.Values, sent)
		setBody(r, []byte(p.Encode()))
		r.Header.Set("Authorization", authorization)
		return next(w, r)
	}
}

// basicCredentials undoes the form encoding of RFC 6749 section 2.3.1.
func basicCredentials(r *http.Request) (id, secret string, ok bool) {
	id, secret, ok = r.BasicAuth()
	id, badID := url.QueryUnescape(id)
	secret, badSecret := url.QueryUnescape(secret)
	return id, secret, ok && badID == nil && badSecret == nil && strings.TrimSpace(id) != ""
}
