package frappe

import (
	"net/http"
	"net/url"
)

const (
	loginPath = "/login"
	// afterLogin is the login page's parameter for where to go next.
	afterLogin = "redirect-to"
)

// backFromLogin makes the login page return to the authorization request by its
// path. Frappe writes a whole URL there, with the scheme and host that reached
// it, and behind a proxy that has the certificate the scheme is http.
func backFromLogin(next Next) Next {
	return func(w http.ResponseWriter, r *http.Request) error {
		back := url.URL{Path: authorizePath, RawQuery: r.URL.RawQuery}
		answer, err := hold(r, next)
		if err != nil {
			return err
		}
		if login, err := url.Parse(answer.header.Get("Location")); err == nil && login.Host == "" && login.Path == loginPath {
			if query := login.Query(); query.Has(afterLogin) {
				query.Set(afterLogin, back.String())
				login.RawQuery = query.Encode()
				answer.header.Set("Location", login.String())
			}
		}
		answer.release(w)
		return nil
	}
}
