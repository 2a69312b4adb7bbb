package mcpauth

import (
	"errors"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

func (h *Handler) provisionSignIn(_ caddy.Context, s settings) {
	tokens := h.staticTokens(s)
	var err error
	h.static, err = verify.NewStatic(tokens)
	s.check(err)

	switch {
	case h.Frappe != nil && len(h.Issuers) > 0:
		s.fail("frappe", "does not combine with issuer; keep one of them")
	case len(h.Issuers) > 0:
		h.provisionIssuers(s)
	case h.Frappe != nil:
		h.provisionFrappe(s.in("frappe"))
	case len(tokens) == 0:
		s.check(errors.New("nobody could sign in; add an issuer <url>, a frappe <site url>, or a token <name> <secret> that has a value"))
	}
}

func (h *Handler) staticTokens(s settings) (tokens []verify.StaticToken) {
	for _, t := range h.Tokens {
		name := s.in("token").required("name", t.Name, "a name for logs and the upstream")
		s := s.in("token " + name)
		token := verify.StaticToken{
			Name:      name,
			Secret:    s.mayBeEmpty("secret", t.Secret),
			Scopes:    s.scopes("scopes", t.Scopes),
			Groups:    s.list("groups", t.Groups),
			Instances: s.list("instances", t.Instances),
			Write:     t.Write,
		}
		if token.Secret != "" {
			tokens = append(tokens, token)
		} else if *s.err == nil {
			h.log.Warn("static token dropped, because its value is empty or its file does not exist", zap.String("token", name))
		}
	}
	return tokens
}
