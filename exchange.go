package mcpauth

import (
	"net/http"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/body"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/forward"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// exchange is one request on its way through the handler, in one allocation.
type exchange struct {
	h     *Handler
	r     *http.Request
	start time.Time

	origin     string
	credential credential.Credential
	who        *verify.Identity // nil before sign-in
	user       forward.User
	session    struct{ bound, upstream string } // the id as the client and the upstream know it
	body       body.Body
	message    jsonrpc.Request
	owesLine   bool   // a tool call whose line is not yet written
	traceID    string // empty without tracing
	answer     answer
}

// placeholder is a [caddy.ReplacerFunc]. Caddy never expands what it returns.
func (x *exchange) placeholder(key string) (any, bool) {
	switch key {
	case "http.mcp.method":
		return forward.Escape(x.message.Method), true
	case "http.mcp.name":
		return forward.Escape(x.message.Name), true
	}
	if name, ok := strings.CutPrefix(key, "http.auth.user."); ok {
		return x.user.Field(name)
	}
	return nil, false
}

// caller names who is calling, whichever of their tokens they use. No two
// callers share a name: an issuer's URL has no space, and a subject may be
// spelled like a client. Session ids depend on these exact bytes.
func (x *exchange) caller() string {
	switch who := x.who; {
	case who.Static:
		return "token " + who.ID
	case who.Subject == "":
		return "client " + who.Issuer + " " + who.Client
	default:
		return "person " + who.Issuer + " " + who.Subject
	}
}

// forward passes an admitted request on, and watches what comes back.
func (x *exchange) forward(w http.ResponseWriter, next caddyhttp.Handler) (err error) {
	// These point into the body, whose memory is freed long before a slow call ends.
	x.message.Params, x.message.Arguments = nil, nil
	header := x.r.Header
	delete(header, "Origin")
	// We read the answer, so it must not be compressed. encode still
	// compresses it for the client.
	header["Accept-Encoding"] = []string{"identity"}
	x.user.SetHeaders(header)
	x.answer.ResponseWriter, x.answer.x = w, x

	// reverse_proxy panics when either side cuts the stream.
	cut := true
	defer func() { x.finish(cut, err) }()
	if x.listens() {
		err = x.listen(next)
	} else {
		err = x.filterLists(&x.answer, next)
	}
	cut = false
	return err
}

// finish writes the line of a call whose result never passed by.
func (x *exchange) finish(cut bool, err error) {
	x.answer.headerFlush.Finish()
	if !x.owesLine {
		return
	}
	status, left := x.answer.status, x.r.Context().Err() != nil
	switch {
	case status == calllog.StatusClientLeft || (status == 0 && (left || cut)):
		x.writeLine(calllog.Aborted, calllog.StatusClientLeft)
	case status == 0 && err != nil:
		x.writeLine(calllog.HTTPError, statusOf(err))
	case status == 0: // No handler answered, and Caddy sends an empty 200.
		x.writeLine(calllog.HTTPError, http.StatusOK)
	default:
		x.writeLine(x.answer.watcher.Outcome(cut || err != nil), status)
	}
}

// writeLine returns once the call's line is with the writer.
func (x *exchange) writeLine(outcome calllog.Outcome, status int) {
	x.owesLine = false
	now, who := time.Now(), x.who
	record := calllog.Record{
		Time: now, Duration: now.Sub(x.start), Outcome: outcome, Status: status,
		Service: x.h.resource.Name(), Tool: x.message.Name,
		Via: who.Via, Static: who.Static, Email: who.Email, Subject: who.Subject, Client: who.Client,
	}
	if who.Static {
		record.Query, record.UserAgent = x.credential.Source == credential.Query, x.r.UserAgent()
	}
	if len(x.h.Issuers) > 1 {
		record.Issuer = who.Issuer
	}
	record.TraceID = x.traceID
	x.h.metrics.Call(&record)
	x.traceOutcome(outcome)
	if x.h.calls != nil {
		x.h.calls.Log(&record)
	}
}
