package frappe

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// s256Challenge is a SHA-256 digest in base64url (RFC 7636 section 4.2).
var s256Challenge = regexp.MustCompile(`^[A-Za-z0-9_-]{43}$`)

// authorize serves authorize and approve. Which of them issues the code
// depends on Frappe's version.
func (b *Binder) authorize(w http.ResponseWriter, r *http.Request, next Next) error {
	p, err := readParams(r)
	if err != nil {
		return err
	}
	client, err := b.clientOf(r.Context(), p.Get("client_id"))
	if err != nil {
		return err
	}
	if !client.bound() {
		return next(w, r)
	}
	resource, err := checkAuthorization(p, client)
	if err != nil {
		return err
	}
	answer, err := hold(r, next)
	if err != nil {
		return err
	}
	if back, err := url.Parse(answer.header.Get("Location")); err == nil && back.Query().Has("code") {
		if err := b.bindCode(r.Context(), back.Query().Get("code"), client, p.Get("code_challenge"), resource); err != nil {
			return siteFailed(err)
		}
	}
	answer.release(w)
	return nil
}

// clientOf returns the client with that id, or nil if there is none or no key to ask with.
func (b *Binder) clientOf(ctx context.Context, id string, moreFields ...string) (*oauthClient, error) {
	if id == "" || b.site == nil {
		return nil, nil
	}
	client, err := b.site.findClient(ctx, id, moreFields...)
	if err != nil {
		return nil, siteFailed(err)
	}
	return client, nil
}

func checkAuthorization(p params, client *oauthClient) (resource string, err error) {
	if err := p.checkBound(client); err != nil {
		return "", err
	}
	// Frappe copies every parameter into its redirect from authorize to approve,
	// where this one would pass for a code that was just issued.
	if p.Has("code") {
		return "", refuse(invalidRequest, "an authorization request has no code")
	}
	allowed := strings.Fields(client.Scopes)
	if slices.ContainsFunc(strings.Fields(p.Get("scope")), func(scope string) bool { return !slices.Contains(allowed, scope) }) {
		return "", refuse("invalid_scope", "a scope is not among the client's")
	}
	if resource, err = p.target(client); err != nil {
		return "", err
	}
	if p.Get("code_challenge_method") != "S256" || !s256Challenge.MatchString(p.Get("code_challenge")) {
		return "", refuse(invalidRequest, "PKCE with a code_challenge of method S256 is required")
	}
	if p.Get("response_type") != "code" {
		return "", refuse("unsupported_response_type", "response_type must be code")
	}
	return resource, nil
}

func (b *Binder) bindCode(ctx context.Context, code string, client *oauthClient, challenge, resource string) error {
	row, err := codes.find(ctx, b.site, code)
	if err != nil {
		return err
	}
	if row == nil || row.Client != client.Name || row.Challenge != challenge {
		return errOtherSite
	}
	return b.site.update(ctx, docCode, row.Name, values{resourceField: resource})
}

var errOtherSite = errors.New("what the site just issued is not in its database; check that url and site name the site behind this proxy")
