package mcpauth

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Rules has no options yet.
type Rules struct{}

func (r *Rules) options() block { return nil }

type ruleSet struct{}

func (h *Handler) provisionRules(caddy.Context, settings) {}

// checkAllow runs before the body is read.
func (x *exchange) checkAllow() *refusal { return nil }

// checkRules runs after it: rules, then rate limits.
func (x *exchange) checkRules() *refusal { return nil }

// filterLists calls next, and filters the lists in its answer.
func (x *exchange) filterLists(w http.ResponseWriter, next caddyhttp.Handler) error {
	return next.ServeHTTP(w, x.r)
}
