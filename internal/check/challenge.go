package check

import (
	"context"
	"crypto/rand"
	"net/http"
	"regexp"
	"strings"
)

// challenge is the Bearer challenge of an answer (RFC 6750 section 3).
type challenge struct {
	bearer      bool
	params      map[string]string
	otherScheme string
}

var (
	// A scheme, or a parameter with its value (RFC 9110 section 11.6.1).
	challengeItem = regexp.MustCompile(`([^\s,="]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?`)
	quotedPair    = regexp.MustCompile(`\\(.)`)
)

func parseChallenge(header http.Header) challenge {
	c := challenge{params: map[string]string{}}
	inBearer := false
	for _, item := range challengeItem.FindAllStringSubmatch(strings.Join(header.Values("WWW-Authenticate"), ", "), -1) {
		name, isParam := item[1], item[2] != ""
		if isParam {
			if inBearer {
				c.params[strings.ToLower(name)] = quotedPair.ReplaceAllString(item[3], "$1") + item[4]
			}
			continue
		}
		if inBearer = strings.EqualFold(name, "Bearer"); inBearer {
			c.bearer = true
		} else if c.otherScheme == "" {
			c.otherScheme = name
		}
	}
	return c
}

const guardAdvice = "Put mcp_auth in the same block as the reverse_proxy, and leave no other route to the MCP server."

// checkChallenge knocks without a token, and reports whether the walk can go on.
func (w *walk) checkChallenge(ctx context.Context) bool {
	const name = "challenge"
	c := w.client("")
	defer c.end(ctx)
	a := c.handshake(ctx)
	if a.status == 0 {
		w.add(w.explain("connect", a))
		return false
	}
	w.add(pass("connect", "%s", w.address))

	if c.generation == modern || c.generation == legacy {
		// A server may greet anyone, and ask for a token later.
		a = c.call(ctx, "tools/list", params{})
	}
	if a.status != http.StatusUnauthorized {
		if c.generation == noHandshake {
			w.add(w.explain(name, a))
		} else {
			w.add(fail(name, "the MCP server answers without any token").fix(guardAdvice).line("mcp_auth { … }"))
		}
		return false
	}

	w.challenge = parseChallenge(a.header)
	switch {
	case c.generation != noHandshake:
		w.add(warn(name, "the handshake needs no token; 401 comes only at tools/list").
			fix("Some clients start sign-in only when their first request is refused. " + guardAdvice))
	case w.challenge.params["resource_metadata"] != "":
		w.add(pass(name, "401 without a token, and it names the metadata"))
	case w.challenge.bearer:
		w.add(pass(name, "401 without a token, with a plain Bearer challenge"))
	case w.challenge.otherScheme != "":
		w.add(fail(name, "401 asks for %s, not for a Bearer token", w.challenge.otherScheme).
			fix("MCP clients cannot answer that. Take basic_auth, or whatever else asks, off the MCP endpoint and its metadata."))
		return false
	default:
		w.add(warn(name, "401 has no WWW-Authenticate header").
			fix("Send a Bearer challenge, and see that no proxy drops or renames the header."))
	}
	return true
}

// checkGuard looks for the two slips that leave a server open behind a proper 401.
func (w *walk) checkGuard(ctx context.Context) {
	const name = "guard"
	// Caddy's matcher /mcp misses /mcp/, while most MCP servers answer at both.
	if !strings.HasSuffix(w.address, "/") && w.target.Path != "" {
		c := w.client("")
		c.url = w.address + "/"
		if open, _ := c.getsIn(ctx); open {
			w.add(fail(name, "%s answers without any token", c.url).fix(guardAdvice+" To guard part of a site:").line("handle", w.target.EscapedPath()+"*"))
			return
		}
	}
	switch open, a := w.client("made-up-" + rand.Text()).getsIn(ctx); {
	case open:
		w.add(fail(name, "a made-up token is accepted").fix("Something asks for a token without verifying it. " + guardAdvice).line("mcp_auth { … }"))
	case a.status == http.StatusUnauthorized:
		w.add(pass(name, "a made-up token gets 401"))
	case a.err != nil, a.status == http.StatusServiceUnavailable:
		w.add(w.explain(name, a))
	default:
		w.add(warn(name, "a made-up token gets %s, not 401", w.said(a)).
			fix("Clients renew a token only after a 401. Answer a bad one with 401 and error=\"invalid_token\"."))
	}
}

// getsIn reports whether the client gets past the handshake, and the last answer.
func (c *client) getsIn(ctx context.Context) (bool, *answer) {
	defer c.end(ctx)
	a := c.handshake(ctx)
	if c.generation == noHandshake || c.generation == httpSSE {
		return c.generation == httpSSE, a
	}
	a = c.call(ctx, "tools/list", params{})
	return a.accepted(), a
}
