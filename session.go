package mcpauth

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/session"
)

// checkSession refuses a session that is not the caller's, and gives the
// upstream its own id back.
func (x *exchange) checkSession() *refusal {
	ids := x.r.Header[session.Header]
	rest, sealed, err := session.TakeSealed(x.r.URL.RawQuery)
	if err != nil || len(ids) > 1 {
		return foreignSession(session.ErrUnbound)
	}
	hasID := len(ids) == 1 && ids[0] != ""
	if !hasID && sealed == "" {
		return nil
	}
	keys, no := x.h.keys()
	if no != nil {
		return no
	}
	if hasID {
		id, err := keys.sessions.Open(x.caller(), ids[0])
		if err != nil {
			return foreignSession(err)
		}
		x.session.bound, x.session.upstream = ids[0], id
		ids[0] = id
	}
	if sealed != "" {
		hidden, err := keys.sessions.Unseal(x.caller(), sealed)
		if err != nil {
			return foreignSession(err)
		}
		restoreMessageURL(x.r, hidden, rest)
	}
	return nil
}

func restoreMessageURL(r *http.Request, hidden *url.URL, otherParameters string) {
	r.URL.RawQuery = strings.Trim(hidden.RawQuery+"&"+otherParameters, "&")
	if hidden.Path != "" {
		// The upstream named a public path, so strip or add what a rewrite has.
		public := clientRequest(r).URL
		path := public.ResolveReference(hidden).Path
		if prefix, stripped := strings.CutSuffix(public.Path, r.URL.Path); stripped {
			path = strings.TrimPrefix(path, prefix)
		} else if prefix, added := strings.CutSuffix(r.URL.Path, public.Path); added && !strings.HasPrefix(path, prefix+"/") {
			path = prefix + path
		}
		r.URL.Path, r.URL.RawPath = path, ""
	}
}

// foreignSession looks to the client like a session that has ended, so that it
// opens a new one and learns nothing about other people's.
func foreignSession(cause error) *refusal {
	no := &refusal{
		status: http.StatusNotFound, reason: reasonSession, rpcCode: jsonrpc.CodeInvalidRequest,
		message: "session not found; start a new one", cause: cause,
	}
	if errors.Is(cause, session.ErrOtherKey) {
		no.reason = reasonSessionKey
		no.hint = "give all instances the same secret or the same Caddy storage; when changing the secret, keep the old one as its second value"
	}
	return no
}

// bindSession replaces the session id in an answer's header with the caller's own.
func (x *exchange) bindSession(header http.Header) *refusal {
	ids := header[session.Header]
	for i, id := range ids {
		// Clients reject an id that changes, as it would when the secret does.
		if id == x.session.upstream {
			ids[i] = x.session.bound
			continue
		}
		keys, no := x.h.keys()
		if no != nil {
			return no
		}
		ids[i] = keys.sessions.Bind(x.caller(), id)
	}
	return nil
}
