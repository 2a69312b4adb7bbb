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
	filter := x.listFilter(w)
	if filter == nil {
		return next.ServeHTTP(w, x.r)
	}
	err := next.ServeHTTP(filter, x.r)
	if err == nil {
		filter.Close()
	}
	return err
}

// listFilter returns nil if the answer cannot carry a list that has rules.
func (x *exchange) listFilter(w http.ResponseWriter) *listfilter.Writer {
	tools, prompts := x.message.Method == "tools/list", x.message.Method == "prompts/list"
	listens := x.r.Method == http.MethodGet
	if x.h.rules == nil || !tools && !prompts && !listens {
		return nil
	}
	lists := x.h.rules.policy.Lists(x.who)
	if lists.Tools == nil && lists.Prompts == nil {
		return nil
	}
	asked := tools && lists.Tools != nil || prompts && lists.Prompts != nil
	if !asked && !listens {
		return nil
	}
	return &listfilter.Writer{ResponseWriter: w, Lists: lists, Asked: asked, ID: x.message.ID, Withheld: x.logWithheld}
}

func (x *exchange) logWithheld(cause error) {
	if x.h.log.cap.Allow(reasonListWithheld) {
		x.h.log.Error("a message of the upstream was not passed on, since it may hold a list that cannot be filtered",
			zap.String("reason", reasonListWithheld), zap.Error(cause))
	}
}
