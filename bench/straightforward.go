//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/golang-jwt/jwt/v5"
)

func init() {
	caddy.RegisterModule(new(straightforward))
	httpcaddyfile.RegisterHandlerDirective("straightforward", func(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
		s := new(straightforward)
		if h.Next(); !h.AllArgs(&s.Issuer) {
			return nil, h.ArgErr()
		}
		return s, nil
	})
	httpcaddyfile.RegisterDirectiveOrder("straightforward", httpcaddyfile.After, "encode")
}

// straightforward is the baseline: the handler that keyfunc, golang-jwt and
// encoding/json give when used as their manuals show. It verifies each token,
// unmarshals each request and logs a line. It does not read the answer.
type straightforward struct {
	Issuer string `json:"issuer"`
	keys   keyfunc.Keyfunc
}

func (*straightforward) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.straightforward", New: func() caddy.Module { return new(straightforward) }}
}

func (s *straightforward) Provision(ctx caddy.Context) (err error) {
	s.keys, err = keyfunc.NewDefaultCtx(ctx, []string{s.Issuer + "/jwks"})
	return err
}

func (s *straightforward) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	var claims struct {
		jwt.RegisteredClaims
		Email string `json:"email"`
	}
	_, err := jwt.ParseWithClaims(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), &claims, s.keys.Keyfunc,
		jwt.WithValidMethods([]string{"EdDSA", "RS256"}), jwt.WithIssuer(s.Issuer), jwt.WithAudience(resource), jwt.WithExpirationRequired())
	if err != nil {
		return caddyhttp.Error(http.StatusUnauthorized, err)
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, 4<<20))
	if err != nil {
		return caddyhttp.Error(http.StatusBadRequest, err)
	}
	var call struct {
		Method string `json:"method"`
		Params struct {
			Name string `json:"name"`
		} `json:"params"`
	}
	if err := json.Unmarshal(body, &call); err != nil {
		return caddyhttp.Error(http.StatusBadRequest, err)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.Header.Del("Authorization")
	r.Header.Set("X-Mcp-User-Id", claims.Subject)
	r.Header.Set("X-Mcp-User-Email", claims.Email)
	if err := next.ServeHTTP(w, r); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]string{
		"ts": time.Now().Format(time.RFC3339), "event": call.Method, "tool": call.Params.Name, "email": claims.Email, "sub": claims.Subject, "outcome": "ok",
	})
}
