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
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on a request. Lengths are in bytes, as spelled in the body.
const (
	MaxID      = 1024
	MaxMethod  = 256
	MaxName    = 64 << 10 // A resource's URI is a name too.
	MaxMembers = 256      // Of the envelope, and of params. Arguments may have any number.
	MaxDepth   = 10000    // Enforced by jsontext.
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
	p.reset(body)
	if err := p.readBody(); err != nil {
		return Request{ID: p.id()}, syntaxError(err)
	}
	r := p.request()
	return r, p.refusal
}

// Arguments may repeat keys and hold lone surrogate escapes, as the official SDKs allow. The two
// levels that we read are checked in keys.go.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

var parsers = sync.Pool{New: func() any { return new(parser) }}

type parser struct {
	dec    jsontext.Decoder
	src    bytes.Buffer // jsontext reads this type in place.
	body   []byte
	values [keyCount][]byte
	// refusal is the first fault in well-formed JSON. Reading goes on after it, since the id
	// may come later and a syntax error takes precedence.
	refusal *Error
	seen    [2]keySet // By level.
}

func (p *parser) reset(body []byte) {
	p.body = body
	p.src = *bytes.NewBuffer(body)
	p.dec.Reset(&p.src, lenient...)
}

// release drops every reference to the body, which the pool must not keep alive.
func (p *parser) release() {
	p.body, p.src, p.refusal = nil, bytes.Buffer{}, nil
	clear(p.values[:])
	p.dec.Reset(&p.src)
	parsers.Put(p)
}

func (p *parser) refuse(code int, message string) {
	if p.refusal == nil {
		p.refusal = &Error{code, message}
	}
}

var errTrailingData = errors.New("trailing data")

func (p *parser) readBody() error {
	var err error
	switch p.dec.PeekKind() {
	case '{':
		_, err = p.readObject(envelopeLevel)
	case '[':
		p.refuse(CodeInvalidRequest, "batches are not accepted: send one JSON-RPC object per request")
		_, err = p.dec.ReadValue()
	default:
		p.refuse(CodeInvalidRequest, "the body is not a JSON object")
		_, err = p.dec.ReadValue()
	}
	if err != nil {
		return err
	}
	for _, c := range p.body[p.dec.InputOffset():] {
		if !isSpace(c) {
			return errTrailingData
		}
	}
	return nil
}

// readObject notes the values of the level's protocol keys and returns the object's text.
func (p *parser) readObject(l level) ([]byte, error) {
	if _, err := p.dec.ReadToken(); err != nil {
		return nil, err
	}
	start := p.dec.InputOffset() - 1
	p.seen[l].n = 0
	for p.dec.PeekKind() != '}' {
		quoted, err := p.dec.ReadValue()
		if err != nil {
			return nil, err
		}
		k := p.checkKey(l, quoted)
		var value []byte
		if k == keyParams && p.dec.PeekKind() == '{' {
			value, err = p.readObject(paramsLevel)
		} else {
			// ReadValue validates nested values faster than SkipValue, which goes token by token.
			value, err = p.dec.ReadValue()
		}
		if err != nil {
			return nil, err
		}
		p.values[k] = value[:len(value):len(value)]
	}
	if _, err := p.dec.ReadToken(); err != nil {
		return nil, err
	}
	return p.body[start:p.dec.InputOffset()], nil
}

// id returns the id if it is fit to be sent back.
func (p *parser) id() []byte {
	id := p.values[keyID]
	switch {
	case id == nil:
		return nil
	case len(id) > MaxID:
		p.refuse(CodeInvalidRequest, fmt.Sprintf("id is longer than %d bytes", MaxID))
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

	if method := p.text(p.values[keyMethod], "method", MaxMethod, CodeInvalidRequest); string(method) == toolsCall {
		r.Method = toolsCall // Spares the usual request an allocation.
	} else if r.Method = string(method); r.Method == "" {
		p.refuse(CodeInvalidRequest, "method is empty")
	}
	if r.Params != nil && r.Params[0] != '{' && r.Params[0] != '[' && r.Params[0] != 'n' {
		p.refuse(CodeInvalidRequest, "params must be an object")
	}
	// Rules go by the names of tools and prompts, so those cannot be left out.
	if k, label := nameKey(r.Method); k == keyName || k != keyOther && p.values[k] != nil {
		r.Name = string(p.text(p.values[k], label, MaxName, CodeInvalidParams))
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

const toolsCall = "tools/call"

// nameKey returns the member of params that names the target of a method, or keyOther.
func nameKey(method string) (k key, label string) {
	switch method {
	case toolsCall, "prompts/get":
		return keyName, "params.name"
	case "resources/read", "resources/subscribe", "resources/unsubscribe":
		return keyURI, "params.uri"
	case "tasks/get", "tasks/update", "tasks/cancel", "tasks/result":
		return keyTaskID, "params.taskId"
	}
	return keyOther, ""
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
		message = fmt.Sprintf("the body is nested more than %d levels deep", MaxDepth)
	case located:
		message += fmt.Sprintf(" at byte %d", syntax.ByteOffset)
	}
	return &Error{CodeParse, message}
}
