package frappe

import (
	"context"
	"net/http"
)

// token serves the token endpoint.
func (b *Binder) token(w http.ResponseWriter, r *http.Request, next Next) error {
	p, client, next, err := b.authenticate(r, next)
	if err != nil {
		return err
	}
	kind, secret := p.presented()
	// RFC 8707 section 2.2 lets a refresh inherit its resource, and the Go SDK's names none.
	if client.bound() && kind == refreshTokens && !p.Has("resource") {
		p.Set("resource", client.Resource)
		setBody(r, []byte(p.Encode()))
	}
	if !b.binding || kind == nil && !client.bound() {
		return next(w, r)
	}
	if kind == nil {
		return refuse("unsupported_grant_type", "this client may use authorization_code and refresh_token")
	}
	row, err := kind.find(r.Context(), b.site, secret)
	switch {
	case err != nil && (client.bound() || !isMissingField(err)):
		return siteFailed(err)
	case client.bound():
		resource, err := b.checkGrant(r.Context(), p, client, kind, row)
		if err != nil {
			return err
		}
		return b.redeem(w, r, next, redemption{kind, secret, row, resource})
	case row == nil || row.Resource == "":
		return next(w, r)
	case client != nil && client.Name == row.Client:
		return refuse(invalidTarget, "the client is no longer bound to the grant's resource")
	}
	return errSpent // Frappe would refresh any client's token.
}

// redemption is a grant that has passed its checks.
type redemption struct {
	kind     *grantKind
	secret   string
	row      *grant
	resource string
}

// redeem moves the binding from a grant to the token that Frappe issues for it.
// At no moment are both bound, so stopping anywhere costs a sign-in at worst.
func (b *Binder) redeem(w http.ResponseWriter, r *http.Request, next Next, g redemption) error {
	ctx := context.WithoutCancel(r.Context()) // A client that leaves must not strand its grant.
	if err := b.claim(ctx, g); err != nil {
		return err
	}
	var issued struct {
		AccessToken string `json:"access_token"`
	}
	answer, err := hold(r, next)
	if err != nil || !answer.decode(&issued) || issued.AccessToken == "" {
		if err := b.site.update(ctx, g.kind.doctype, g.row.Name, values{resourceField: g.resource}); err != nil {
			return siteFailed(err)
		}
	} else if err := b.bindToken(ctx, g, issued.AccessToken); err != nil {
		return siteFailed(err)
	}
	if err == nil {
		answer.release(w)
	}
	return err
}

func (b *Binder) bindToken(ctx context.Context, g redemption, token string) error {
	issued, err := accessTokens.find(ctx, b.site, token)
	if err != nil {
		return err
	}
	if issued == nil || issued.Client != g.row.Client || issued.User != g.row.User {
		return errOtherSite
	}
	if g.kind == refreshTokens {
		if err := b.site.update(ctx, docToken, g.row.Name, values{"status": "Revoked"}); err != nil {
			return err
		}
	}
	return b.site.update(ctx, docToken, issued.Name, values{resourceField: g.resource})
}

// revoke serves the revocation endpoint. Frappe looks only where the hint
// points, and answers 200 all the same; RFC 7009 section 2.1 has it look further.
func (b *Binder) revoke(w http.ResponseWriter, r *http.Request, next Next) error {
	p, client, next, err := b.authenticate(r, next)
	if err != nil {
		return err
	}
	if client.bound() {
		row, err := refreshTokens.find(r.Context(), b.site, p.Get("token"))
		if err != nil {
			return siteFailed(err)
		}
		if p.Set("token_type_hint", accessTokens.field); row != nil {
			p.Set("token_type_hint", refreshTokens.field)
		}
		setBody(r, []byte(p.Encode()))
	}
	return next(w, r)
}
