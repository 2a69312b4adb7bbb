package check

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const allowOrigin = "Access-Control-Allow-Origin"

var browserHeaders = []string{"authorization", "content-type", "mcp-method", "mcp-name", "mcp-protocol-version", "mcp-session-id"}

// checkCORS does what a browser would. Most clients are not in one, so a
// refusal fails the check only when an origin was asked for.
func (w *walk) checkCORS(ctx context.Context) {
	step := w.browse(ctx, cmp.Or(w.cfg.Origin, DefaultOrigin))
	if step.Status == Fail && w.cfg.Origin == "" {
		step = step.as(Warn).fix("This matters only to clients that run in a browser. " + step.Fix)
	}
	w.add(step)
}

func (w *walk) browse(ctx context.Context, origin string) Step {
	const (
		name    = "cors"
		leaveIt = "mcp_auth handles CORS itself. Remove other Access-Control headers, and let OPTIONS requests reach it."
	)
	a := w.exchange(ctx, http.MethodOptions, w.target.String(), http.Header{
		"Origin":                         {origin},
		"Access-Control-Request-Method":  {http.MethodPost},
		"Access-Control-Request-Headers": {strings.Join(browserHeaders, ",")},
	}, nil, nil)
	switch {
	case a.err != nil:
		return w.explain(name, a)
	case a.status == http.StatusForbidden:
		return fail(name, "pages at %s are refused", origin).
			fix("Add the origin to this line of mcp_auth:").line("allowed_origins", slices.Compact([]string{DefaultOrigin, origin})...)
	case !a.accepted():
		return fail(name, "the preflight gets %d", a.status).fix("Answer OPTIONS before asking for a token, since a preflight carries none.")
	}
	if problem := unreadable(a.header, origin); problem != "" {
		return fail(name, "the preflight's answer %s", problem).fix(leaveIt)
	}
	allowed := a.header.Values("Access-Control-Allow-Headers")
	if lacking := slices.DeleteFunc(slices.Clone(browserHeaders), func(h string) bool { return lists(allowed, h) }); len(lacking) > 0 {
		return fail(name, "the preflight does not allow %s", strings.Join(lacking, ", ")).fix(leaveIt)
	}

	c := w.client("")
	defer c.end(ctx)
	c.header.Set("Origin", origin)
	if a = c.call(ctx, "ping", params{}); a.err != nil {
		return w.explain(name, a)
	}
	if problem := unreadable(a.header, origin); problem != "" {
		return fail(name, "the %d %s", a.status, problem).fix(leaveIt)
	}
	if !lists(a.header.Values("Access-Control-Expose-Headers"), "WWW-Authenticate") {
		return fail(name, "the %d does not expose WWW-Authenticate to the page", a.status).fix(leaveIt)
	}

	if w.metadata != nil {
		a = w.exchange(ctx, http.MethodGet, w.metadataURL, http.Header{"Origin": {origin}}, nil, nil)
		if problem := unreadable(a.header, origin); a.accepted() && problem != "" {
			return fail(name, "the metadata %s", problem).fix(leaveIt)
		}
	}
	return pass(name, "pages at %s may call", origin)
}

// unreadable says why a page at origin could not read an answer, or returns "".
func unreadable(header http.Header, origin string) string {
	switch values := header.Values(allowOrigin); {
	case len(values) == 0:
		return "has no " + allowOrigin
	case len(values) > 1:
		return fmt.Sprintf("has %s %d times", allowOrigin, len(values))
	case values[0] != origin && values[0] != "*":
		return fmt.Sprintf("allows %s, not %s", values[0], origin)
	}
	return ""
}

// lists reports whether a CORS list covers a header. By the Fetch standard,
// the wildcard does not cover Authorization.
func lists(values []string, name string) bool {
	return httpguts.HeaderValuesContainsToken(values, name) || name != "authorization" && httpguts.HeaderValuesContainsToken(values, "*")
}
