package mcpauth

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/body"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/forward"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
)

// readMessage reads and scans the body, and puts it back for the upstream. What
// cannot be read can be neither logged nor judged, so it is refused.
func (x *exchange) readMessage() *refusal {
	r := x.r
	// After a 101 we would see no messages. Java's HTTP client offers h2c
	// unasked, and carries on when the offer is ignored.
	if upgrade := r.Header["Upgrade"]; r.Method == http.MethodConnect || (upgrade != nil && !slices.Equal(upgrade, []string{"h2c"})) {
		return unreadable(http.StatusBadRequest, reasonUpgrade, "protocol upgrades are not supported; use Streamable HTTP")
	}
	forward.DropHopHeaders(r.Header)

	mediaErr := jsonrpc.CheckMediaType(r.Header)
	if mediaErr != nil && r.ContentLength > 0 {
		return unreadable(http.StatusUnsupportedMediaType, reasonMediaType, mediaErr.Error())
	}
	if err := x.h.bodies.Read(&x.body, r, x.start, x.caller); err != nil {
		return x.bodyRefusal(err)
	}
	content := x.body.Bytes()
	x.replaceBody(len(content))
	switch {
	case len(content) == 0 && r.Method != http.MethodPost:
		return nil
	case len(content) > 0 && mediaErr != nil:
		return unreadable(http.StatusUnsupportedMediaType, reasonMediaType, mediaErr.Error())
	}

	message, bad := jsonrpc.ParseRequest(content)
	// The id is needed after the body's memory has gone to another request.
	message.ID = bytes.Clone(message.ID)
	x.message, x.owesLine = message, message.Method == jsonrpc.MethodCallTool
	x.traceMessage()
	if bad != nil {
		return badMessage(reasonBody, bad)
	}
	if bad := message.CheckHeaders(r.Header); bad != nil {
		return badMessage(reasonHeaderMismatch, bad)
	}
	return nil
}

// loggableName returns the tool or prompt that the message names. A resource's
// URI and a task's id are arguments, which nothing records.
func (x *exchange) loggableName() string {
	if method := x.message.Method; method != jsonrpc.MethodCallTool && method != jsonrpc.MethodGetPrompt {
		return ""
	}
	return x.message.Name[:min(len(x.message.Name), maxLogged)]
}

// replaceBody frames the buffered body plainly. Trailers go, since the proxy
// would hand them to the upstream as a second set of headers.
func (x *exchange) replaceBody(size int) {
	r := x.r
	if r.ContentLength < 0 && size > 0 {
		r.Header.Set("Content-Length", strconv.Itoa(size))
	}
	r.Body, r.ContentLength, r.TransferEncoding, r.Trailer = &x.body, int64(size), nil, nil
	delete(r.Header, "Expect")
}

func (x *exchange) bodyRefusal(err error) *refusal {
	switch {
	case errors.Is(err, body.ErrTooLarge):
		return unreadable(http.StatusRequestEntityTooLarge, reasonTooLarge,
			"the request body is larger than "+humanize.IBytes(uint64(x.h.bodies.Limit()))+" (max_body)")
	case statusOf(err) == http.StatusRequestEntityTooLarge:
		return unreadable(http.StatusRequestEntityTooLarge, reasonTooLarge, "the request body is too large (request_body max_size)")
	case errors.Is(err, body.ErrTooSlow):
		return unreadable(http.StatusRequestTimeout, reasonBodyIncomplete, err.Error())
	case errors.Is(err, body.ErrBusy):
		no := unreadable(http.StatusServiceUnavailable, reasonBusy, err.Error())
		no.retryAfter = retrySoon
		return no
	default:
		return unreadable(http.StatusBadRequest, reasonBodyIncomplete, "the request body did not arrive whole")
	}
}
