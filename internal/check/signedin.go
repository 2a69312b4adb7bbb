package check

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/wellknown"
)

// checkSignedIn does what a client does once it has a token.
func (w *walk) checkSignedIn(ctx context.Context) {
	if w.cfg.Token == "" {
		w.add(skip("token", "none given; set MCP_TOKEN to check the MCP server behind the sign-in too"))
		return
	}
	c := w.client(w.cfg.Token)
	if w.cfg.UserEmail != "" {
		c.header.Set("X-MCP-User-Email", w.cfg.UserEmail)
	}
	a := c.handshake(ctx)
	if c.generation == noHandshake {
		w.refused(c, "handshake", a)
		c.end(ctx)
		return
	}
	w.add(w.acceptedToken())

	if c.generation == httpSSE {
		w.add(warn("handshake", "the server speaks only HTTP+SSE (2024-11-05); its stream opens and names a message URL").
			fix("That transport is deprecated. If the server has a Streamable HTTP endpoint, often /mcp, give clients that."))
		w.add(skip("tools", "HTTP+SSE takes requests at a second URL, and the token goes to the given one only"))
		return
	}
	server := cmp.Or(c.greeting.ServerInfo, c.greeting.Meta.ServerInfo, implementation{Name: "a server without a name"})
	w.add(pass("handshake", "%s, protocol %s", strings.TrimSpace(server.Name+" "+server.Version), c.version))
	w.checkTools(ctx, c)
	w.add(w.checkStream(ctx, c))

	switch a := c.end(ctx); {
	case a == nil:
	case a.accepted():
		w.add(pass("session", "ended"))
	case a.status == http.StatusMethodNotAllowed:
		w.add(note("session", "the server lets no client end a session, so this one is left to expire"))
	default:
		w.add(warn("session", "it could not be ended: DELETE got %s", w.outcome(a)).fix("Let DELETE through to the MCP server, or sessions pile up there."))
	}
}

func (w *walk) outcome(a *answer) string {
	if a.err != nil {
		return "no answer"
	}
	return w.said(a)
}

// refused explains the failure of a request that carried the token.
func (w *walk) refused(c *client, name string, a *answer) {
	bearer := parseChallenge(a.header)
	forbidden := a.status == http.StatusForbidden
	switch {
	case a.status == http.StatusUnauthorized:
		for _, step := range w.refusedToken(a) {
			w.add(step)
		}
	case forbidden && (bearer.params["error"] == wellknown.InsufficientScope || bearer.params["scope"] != ""):
		w.add(fail("token", "it lacks a scope: the server wants %s", cmp.Or(bearer.params["scope"], "one that it does not name")).
			fix("Let this client and person have the scope at the issuer, and get a new token. The demand comes from this line of mcp_auth:").
			line("scopes", strings.Fields(bearer.params["scope"])...))
	case forbidden && bytes.Contains(a.body, []byte("MCP_USER_")):
		if w.cfg.UserEmail == "" {
			w.add(skip(name, "the secret is accepted, and the server wants a user too; name one with --user-email"))
		} else {
			w.add(fail(name, "the secret is accepted, but not the user: %s", w.said(a)).fix("Name an enabled user of the Frappe site."))
		}
	case a.status == http.StatusNotFound && c.session != "":
		w.add(fail("session", "the server does not know the session that it has just opened").
			fix("Requests of one session must reach the same MCP server. Run one, or make it stateless, or add to reverse_proxy:").line("lb_policy client_ip_hash"))
	default:
		w.add(w.explain(name, a))
	}
}

func (w *walk) checkTools(ctx context.Context, c *client) {
	const name, shown = "tools", 5
	if c.greeting.Capabilities.Tools == nil {
		w.add(note(name, "the server offers none"))
		return
	}
	var list struct {
		Tools []struct {
			Name string `json:"name"`
		} `json:"tools"`
		NextCursor string `json:"nextCursor"`
	}
	a := c.call(ctx, "tools/list", params{})
	if !a.hasResult() || json.Unmarshal(a.rpc.Result, &list) != nil {
		w.refused(c, name, a)
		return
	}
	if len(list.Tools) == 0 && list.NextCursor == "" {
		w.add(warn(name, "the list is empty").fix("If the MCP server has tools, the tool rules hide them all from this caller."))
		return
	}
	var names []string
	for _, tool := range list.Tools[:min(len(list.Tools), shown)] {
		names = append(names, tool.Name)
	}
	if len(list.Tools) > shown {
		names = append(names, "…")
	}
	total := count(len(list.Tools), "tool")
	if list.NextCursor != "" {
		total += " on the first page"
	}
	w.add(pass(name, "%s: %s", total, strings.Join(names, ", ")))
}

// checkStream opens a stream that stays open. Only such a stream shows
// buffering: one that ends is passed on by any proxy.
func (w *walk) checkStream(ctx context.Context, c *client) Step {
	const name = "stream"
	var a *answer
	switch tools := c.greeting.Capabilities.Tools; {
	case c.generation == legacy:
		a = c.get(ctx, nil)
	case tools != nil && tools.ListChanged:
		a = c.ask(ctx, "subscriptions/listen", params{Notifications: map[string]bool{"toolsListChanged": true}}, anyEvent)
	default:
		return skip(name, "the server announces no tool changes to listen for, so buffering cannot be seen")
	}
	switch {
	case a.timedOut():
		return w.heldBack(name)
	case a.isStream() && a.err == nil && a.rpc.Error == nil:
		return pass(name, "it opens without being buffered")
	case a.status == http.StatusMethodNotAllowed:
		return skip(name, "the server offers no listening stream, so buffering cannot be seen")
	}
	return warn(name, "the listening stream gets %s", w.outcome(a)).
		fix("Calls work without it, but clients miss notifications. A server without such a stream should answer GET with 405.")
}
