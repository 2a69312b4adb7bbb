package frappetest

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	oauthModule = "frappe.integrations.oauth2."
	// Endpoint is the path of each OAuth endpoint, before its name.
	Endpoint = "/api/method/" + oauthModule
)

// Session returns the Cookie value of a browser in which user has logged in.
func Session(user string) string { return "sid=" + user }

func redirect(location string) reply { return reply{status: http.StatusFound, location: location} }

func oauthError(code string) reply {
	return reply{status: http.StatusBadRequest, body: Row{"error": code}}
}

func (s *Site) checksClient(r *request) bool {
	return s.cfg.ClientAuth && (r.method == oauthModule+"get_token" || r.method == oauthModule+"revoke_token")
}

// knowsClient admits a client by its own method alone, and puts its id in the form.
func (s *Site) knowsClient(r *request) bool {
	id, secret, basic := r.BasicAuth()
	method := "Client Secret Basic"
	if !basic {
		id, secret, method = r.PostForm.Get("client_id"), r.PostForm.Get("client_secret"), "Client Secret Post"
	} else if r.PostForm.Has("client_secret") {
		return false
	}
	r.PostForm.Set("client_id", id)
	client := s.find(Clients, "name", id)
	if !basic && secret == "" {
		return client["token_endpoint_auth_method"] == "None"
	}
	return client["token_endpoint_auth_method"] == method && client["client_secret"] == secret
}

func (s *Site) oauth(endpoint string, r *request) reply {
	if s.checksClient(r) && !s.knowsClient(r) {
		if endpoint == "revoke_token" {
			return reply{status: http.StatusUnauthorized, body: Row{}}
		}
		return oauthError("invalid_client")
	}
	switch endpoint {
	case "authorize", "approve":
		return s.authorize(endpoint, r)
	case "get_token":
		return s.token(r)
	case "revoke_token":
		// Without client_id, the client is that of the row named like the token, whatever the hint.
		if !r.Form.Has("client_id") && s.find(Tokens, "access_token", s.stored(r.Form.Get("token"))) == nil {
			return s.missing()
		}
		field := "access_token"
		if r.Form.Get("token_type_hint") == "refresh_token" {
			field = "refresh_token"
		}
		if row := s.find(Tokens, field, s.stored(r.Form.Get("token"))); row != nil {
			row["status"], row["modified"] = "Revoked", s.stamp()
		}
		return reply{status: http.StatusOK, body: Row{}}
	}
	return forbidden
}

func (s *Site) authorize(endpoint string, r *request) reply {
	session, err := r.Cookie("sid")
	client := s.find(Clients, "name", r.Form.Get("client_id"))
	switch {
	case err != nil:
		query, _ := url.PathUnescape(r.URL.RawQuery)
		return redirect("/login?redirect-to=" + url.QueryEscape("http://"+r.Host+r.URL.Path+"?"+query))
	case client == nil || r.Form.Get("redirect_uri") != RedirectURI:
		return oauthError("invalid_request")
	case endpoint == "authorize":
		return redirect(Endpoint + "approve?" + r.URL.RawQuery)
	}
	code := s.secret()
	s.insert(Codes, Row{
		"name": code, "authorization_code": code, "owner": session.Value, "user": session.Value, "client": client["name"],
		"scopes": r.Form.Get("scope"), "validity": "Valid", "expiration_time": nil, "nonce": nil,
		"redirect_uri_bound_to_authorization_code": RedirectURI,
		"code_challenge": r.Form.Get("code_challenge"), "code_challenge_method": strings.ToLower(r.Form.Get("code_challenge_method")),
	})
	return redirect(RedirectURI + "?" + url.Values{"code": {code}, "state": {r.Form.Get("state")}}.Encode())
}

// Challenge returns the S256 challenge of a PKCE verifier.
func Challenge(verifier string) string {
	digest := sha256.Sum256([]byte(verifier))
	return base64.RawURLEncoding.EncodeToString(digest[:])
}

func (s *Site) token(r *request) reply {
	form := r.PostForm
	var source Row
	switch form.Get("grant_type") {
	case "authorization_code":
		source = s.find(Codes, "name", form.Get("code"))
		if source["validity"] != "Valid" || source["client"] != form.Get("client_id") || form.Get("redirect_uri") != RedirectURI ||
			source["code_challenge"] != "" && source["code_challenge"] != Challenge(form.Get("code_verifier")) {
			return oauthError("invalid_grant")
		}
		// On a real site, exchanges that overlap all get past this.
		source["validity"], source["modified"] = "Invalid", s.stamp()
	case "refresh_token":
		if source = s.find(Tokens, "refresh_token", s.stored(form.Get("refresh_token"))); source["status"] != "Active" {
			return s.missing()
		}
	case "password":
		source = Row{"user": form.Get("username"), "scopes": form.Get("scope")}
	default:
		return oauthError("unsupported_grant_type")
	}
	client := source.text("client")
	if form.Has("client_id") {
		client = form.Get("client_id")
	}
	row, access, refresh := s.issue(client, source.text("user"), source.text("scopes"))
	return reply{status: http.StatusOK, body: Row{
		"access_token": access, "refresh_token": refresh, "expires_in": row["expires_in"], "token_type": "Bearer", "scope": row["scopes"],
	}}
}

// missing is what a guest gets for a document that does not exist.
func (s *Site) missing() reply { return map[int]reply{15: noSuchDoc, 16: forbidden}[s.cfg.Version] }

func (s *Site) stored(token string) string {
	if s.cfg.Hashed {
		return Hash(token)
	}
	return token
}

func (s *Site) issue(client, user, scopes string) (row Row, access, refresh string) {
	access, refresh = s.secret(), s.secret()
	name := access
	if s.cfg.Hashed {
		name = s.secret()[:10]
	}
	return s.insert(Tokens, Row{
		"name": name, "owner": "Guest", "client": client, "user": user, "scopes": scopes, "status": "Active",
		"access_token": s.stored(access), "refresh_token": s.stored(refresh),
		"expires_in": 3600, "expiration_time": s.Datetime(s.cfg.Now().Add(time.Hour)),
	}), access, refresh
}

func (s *Site) wellKnown(r *request) reply {
	root := "http://" + r.Host
	document := Row{
		"issuer": root, "authorization_endpoint": root + Endpoint + "authorize", "token_endpoint": root + Endpoint + "get_token",
		"revocation_endpoint": root + Endpoint + "revoke_token", "introspection_endpoint": root + Endpoint + "introspect_token",
		"userinfo_endpoint": root + Endpoint + "openid_profile",
	}
	switch name := strings.TrimPrefix(r.URL.Path, "/.well-known/"); {
	case name == "openid-configuration" && s.cfg.Version == 15:
		return reply{status: http.StatusMovedPermanently, location: Endpoint + "openid_configuration"}
	case name == "openid-configuration":
		document["id_token_signing_alg_values_supported"], document["subject_types_supported"] = []string{"HS256"}, []string{"public"}
		document["response_types_supported"] = []string{"code", "token", "code id_token", "code token id_token", "id_token", "id_token token"}
	case name == "oauth-authorization-server" && s.cfg.Version > 15:
		document["registration_endpoint"] = root + Endpoint + "register_client"
		document["service_documentation"] = "https://docs.frappe.io/framework/user/en/guides/integration/how_to_set_up_oauth#add-a-client-app"
		for field, words := range map[string]string{
			"code_challenge_methods_supported": "S256", "grant_types_supported": "authorization_code refresh_token",
			"response_modes_supported": "query", "response_types_supported": "code",
			"revocation_endpoint_auth_methods_supported": "client_secret_basic",
			"token_endpoint_auth_methods_supported":      "none client_secret_basic",
		} {
			document[field] = strings.Fields(words)
		}
		if s.cfg.ClientAuth {
			document["token_endpoint_auth_methods_supported"] = []string{"none", "client_secret_basic", "client_secret_post"}
		}
	default:
		return noPage
	}
	return reply{status: http.StatusOK, body: document}
}
