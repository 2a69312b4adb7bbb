// Package jsonrpc reads the JSON-RPC messages of MCP without building a tree.
//
// [ParseRequest] is strict, since rules are decided on what it returns: a body that two parsers
// could read differently is refused. [Scanner] follows an answer as it streams by, in constant memory.
package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/segmentio/asm/utf8"
)

// Limits on a request. Lengths are in bytes, as spelled in the body.
const (
	maxID      = 1024
	maxMethod  = 256
	maxName    = 64 << 10 // A resource's URI is a name too.
	maxMembers = 256      // Of the envelope, and of params. Arguments may have any number.
	maxDepth   = 10000    // The limit of jsontext and encoding/json too.
)

// The methods that name a tool or a prompt.
const (
	MethodCallTool  = "tools/call"
	MethodGetPrompt = "prompts/get"
)

// Request is what the guard needs to know of one message from a client.
type Request struct {
	Method string
	// Name is params.name, params.uri or params.taskId, whichever Method has.
	Name string
	// ID, Params and Arguments are JSON text that shares the body's memory; nil when absent.
	ID, Params, Arguments []byte
	// IsResponse marks a client's answer to a request of the server. It has no Method.
	IsResponse bool
}

// ParseRequest reads a request body in one pass and leaves it unchanged.
// Beside an error it returns the ID if that was read and, unless the JSON is invalid, Method and Name.
func ParseRequest(body []byte) (Request, *Error) {
	if !utf8.Valid(body) {
		return Request{}, &Error{CodeParse, "the body is not valid UTF-8"}
	}
	if bytes.HasPrefix(body, []byte("\uFEFF")) {
		return Request{}, &Error{CodeParse, "the body starts with a byte order mark, which JSON does not allow"}
	}
	p := parsers.Get().(*parser)
	defer p.release()
	p.body = body
	if !p.readBody() {
		return Request{ID: p.id()}, syntaxError(findFault(body))
	}
	r := p.request()
	return r, p.refusal
}

// Arguments may repeat keys and hold lone surrogate escapes, as the official SDKs allow. The two
// levels that we read are checked in keys.go.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

var parsers = sync.Pool{New: func() any { return new(parser) }}

type parser struct {
	body   []byte
	values [keyCount][]byte
	// refusal is the first fault in well-formed JSON. Reading goes on after it, since the id
	// may come later and a syntax error takes precedence.
	refusal *Error
	seen    [2]keySet // By level.
	closers [maxDepth]byte
}

// release drops every reference to the body, which the pool must not keep alive.
func (p *parser) release() {
	p.body, p.refusal = nil, nil
	clear(p.values[:])
	parsers.Put(p)
}

func (p *parser) refuse(code int, message string) {
	if p.refusal == nil {
		p.refusal = &Error{code, message}
	}
}

// readBody reports whether the body is one JSON value.
func (p *parser) readBody() bool {
	i := afterSpace(p.body, 0)
	switch at(p.body, i) {
	case '{':
		i = p.readObject(i, envelopeLevel)
	case '[':
		p.refuse(CodeInvalidRequest, "batches are not accepted: send one JSON-RPC object per request")
		i = p.readValue(i, 0)
	default:
		p.refuse(CodeInvalidRequest, "the body is not a JSON object")
		i = p.readValue(i, 0)
	}
	return afterSpace(p.body, i) == len(p.body)
}

// readValue returns the index after the value at i, which lies within depth objects, or broken.
func (p *parser) readValue(i, depth int) int {
	return afterJSON(p.body, i, p.closers[depth:depth])
}

// readObject notes the values of the level's protocol keys in the object at i. It returns the index
// after the object, or broken.
func (p *parser) readObject(i int, l level) int {
	body := p.body
	p.seen[l].n = 0
	if i = afterSpace(body, i+1); at(body, i) == '}' {
		return i + 1
	}
	for {
		end := afterString(body, i)
		if end == broken {
			return broken
		}
		k := p.checkKey(l, body[i:end])
		if i = afterMark(body, end, ':'); k == keyParams && at(body, i) == '{' {
			end = p.readObject(i, paramsLevel)
		} else {
			end = p.readValue(i, int(l)+1)
		}
		if end == broken {
			return broken
		}
		p.values[k] = body[i:end:end]
		if i = afterSpace(body, end); at(body, i) == '}' {
			return i + 1
		}
		i = afterMark(body, i, ',')
	}
}

// id returns the id if it is fit to be sent back.
func (p *parser) id() []byte {
	id := p.values[keyID]
	switch {
	case id == nil:
		return nil
	case len(id) > maxID:
		p.refuse(CodeInvalidRequest, fmt.Sprintf("id is longer than %d bytes", maxID))
		return nil
	case id[0] != '"' && id[0] != 'n' && !isInteger(id):
		p.refuse(CodeInvalidRequest, "id must be a string or an integer that fits 64 bits")
		return nil
	}
	return id
}

func (p *parser) request() Request {
	r := Request{ID: p.id(), Params: p.values[keyParams], Arguments: p.values[keyArguments]}
	answers := p.values[keyResult] != nil || p.values[keyError] != nil
	if p.values[keyMethod] == nil {
		if r.IsResponse = answers; !answers {
			p.refuse(CodeInvalidRequest, "the message has no method, result or error")
		}
		return r
	}
	if answers {
		p.refuse(CodeInvalidRequest, "the message has both a method and a result or error")
	}

	if method := p.text(p.values[keyMethod], "method", maxMethod, CodeInvalidRequest); string(method) == MethodCallTool {
		r.Method = MethodCallTool // Spares the usual request an allocation.
	} else if r.Method = string(method); r.Method == "" {
		p.refuse(CodeInvalidRequest, "method is empty")
	}
	if r.Params != nil && r.Params[0] != '{' && r.Params[0] != '[' && r.Params[0] != 'n' {
		p.refuse(CodeInvalidRequest, "params must be an object")
	}
	// Rules go by the names of tools and prompts, so those cannot be left out.
	if k, label := nameKey(r.Method); k == keyName || k != keyOther && p.values[k] != nil {
		if r.Name = string(p.text(p.values[k], label, maxName, CodeInvalidParams)); r.Name == "" && k == keyName {
			p.refuse(CodeInvalidParams, "params.name is empty")
		}
	}
	return r
}

// text unquotes a value that has to be a string which every parser reads alike.
func (p *parser) text(value []byte, label string, limit, code int) []byte {
	if value == nil || value[0] != '"' {
		p.refuse(code, label+" must be a string")
		return nil
	}
	if len(value)-len(`""`) > limit {
		p.refuse(code, fmt.Sprintf("%s is longer than %d bytes", label, limit))
		return nil
	}
	text, ok := unquote(value)
	if !ok {
		p.refuse(code, label+" holds a NUL or half of a surrogate pair")
		return nil
	}
	return text
}

// nameKey returns the member of params that names the target of a method, or keyOther.
func nameKey(method string) (k key, label string) {
	switch method {
	case MethodCallTool, MethodGetPrompt:
		return keyName, "params.name"
	case "resources/read", "resources/subscribe", "resources/unsubscribe":
		return keyURI, "params.uri"
	case "tasks/get", "tasks/update", "tasks/cancel", "tasks/result":
		return keyTaskID, "params.taskId"
	}
	return keyOther, ""
}

var errTrailingData = errors.New("trailing data")

// findFault asks jsontext what is wrong with a body that has been found not to be JSON.
func findFault(body []byte) error {
	if _, err := newDecoder(body).ReadValue(); err != nil {
		return err
	}
	return errTrailingData
}

// syntaxError words the cause anew, because the text of jsontext's errors quotes the body.
func syntaxError(err error) *Error {
	message := "the body is not valid JSON"
	syntax, located := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errTrailingData):
		message = "the body has trailing data after its JSON value"
	case errors.Is(err, io.EOF):
		message = "the body is empty"
	case errors.Is(err, io.ErrUnexpectedEOF):
		message += ": it ends too early"
	case located && syntax.Err.Error() == "exceeded max depth": // jsontext does not export this error.
		message = fmt.Sprintf("the body is nested more than %d levels deep", maxDepth)
	case located:
		message += fmt.Sprintf(" at byte %d", syntax.ByteOffset)
	}
	return &Error{CodeParse, message}
}
