package mcpauth

import (
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/listfilter"
)

const reasonListWithheld = "list_withheld"

// filterLists calls next, and filters the lists in its answer.
func (x *exchange) filterLists(w http.ResponseWriter, next caddyhttp.Handler) error {
	tools, prompts := x.message.Method == "tools/list", x.message.Method == "prompts/list"
	listens, inSession := x.r.Method == http.MethodGet, x.session.bound != ""
	if x.h.rules == nil || !tools && !prompts && !listens && !inSession {
		return next.ServeHTTP(w, x.r)
	}
	lists := x.h.rules.policy.Lists(x.who)
	asked := tools && lists.Tools != nil || prompts && lists.Prompts != nil
	switch {
	case lists.Tools == nil && lists.Prompts == nil:
		return next.ServeHTTP(w, x.r)
	case !asked && !listens:
		return next.ServeHTTP(&listfilter.Guard{ResponseWriter: w, Lists: lists, Withheld: x.logWithheld}, x.r)
	}
	filter := &listfilter.Writer{
		ResponseWriter: w, Lists: lists, Asked: asked, ID: x.message.ID, Withheld: x.logWithheld,
		Reserve: func(size int64) (func(), error) { return x.h.bodies.Reserve(x.r.Context(), x.caller(), size) },
	}
	defer filter.Release()
	err := next.ServeHTTP(filter, x.r)
	if err == nil {
		filter.Close()
	}
	return err
}

func (x *exchange) logWithheld(cause error) {
	if x.h.log.cap.Allow(reasonListWithheld) {
		x.h.log.Error("a message of the upstream was not passed on, since it may hold a list that cannot be filtered",
			zap.String("reason", reasonListWithheld), zap.Error(cause))
	}
}
