package jsonrpc

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Error codes of JSON-RPC 2.0, section 5.1, and of MCP.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeInvalidParams  = -32602
	CodeHeaderMismatch = -32020
)

// Error says why a request is refused. Message never quotes the request, so it is safe to log.
type Error struct {
	Code    int
	Message string
}

func (e *Error) Error() string { return e.Message }

// AppendError appends a JSON-RPC error response to dst. The id is a [Request.ID]; nil becomes null.
func AppendError(dst, id []byte, code int, message string) []byte {
	dst = append(dst, `{"jsonrpc":"2.0","id":`...)
	if len(id) == 0 {
		dst = append(dst, "null"...)
	}
	dst = append(dst, id...)
	dst = append(dst, `,"error":{"code":`...)
	dst = strconv.AppendInt(dst, int64(code), 10)
	dst = append(dst, `,"message":`...)
	dst, _ = jsontext.AppendQuote(dst, message) // The error only says that invalid UTF-8 was replaced.
	return append(dst, "}}"...)
}
