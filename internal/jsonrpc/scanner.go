package jsonrpc

// Message is what a [Scanner] has learnt about a message from a server.
// Where a key repeats the last one counts, as it does for the official clients.
type Message struct {
	Versioned bool // It has the jsonrpc member.
	SameID    bool // Its id has the value that the scanner was given.
	HasMethod bool // It is a request or a notification.
	HasResult bool
	HasError  bool // Its error member is an object.
	Result    Result
}

// Result describes the members that stand directly in a message's result.
type Result struct {
	IsError    bool
	Type       ResultType
	HasTask    bool // A task object: the task handle of MCP 2025-11-25.
	HasContent bool
	// HasTools and HasPrompts are known from the opening bracket of the list on.
	HasTools, HasPrompts bool
}

// ResultType is the resultType of MCP 2026-07-28 and its tasks extension.
type ResultType uint8

// The result types. Complete also stands for an absent or unknown one.
const (
	Complete ResultType = iota
	InputRequired
	Task
)

// Scanner reads one message in pieces of any size, in constant memory.
//
// It checks the grammar of the envelope and of the result's own members. Of deeper values it only
// finds the end: they are the client's business, and most of the bytes.
type Scanner struct {
	id     []byte
	held   []byte // The start of a wanted token that the end of a piece has cut.
	nested nesting

	message  Message
	state    scanState
	member   member // Whose value comes next, or is being read.
	inResult bool
	escaped  bool
}

type scanState uint8

const (
	beforeMessage scanState = iota
	beforeFirstKey
	beforeKey
	inKey
	beforeColon
	beforeValue
	inText
	inLiteral
	inNested
	afterValue
	complete
	invalid
)

type member uint8

const (
	memberOther member = iota
	memberVersion
	memberID
	memberMethod
	memberResult
	memberError
	memberIsError
	memberResultType
	memberTask
	memberContent
	memberTools
	memberPrompts
)

// maxToken is the length of the longest id with each of its bytes spelled as \u00XX.
const maxToken = 6 * maxID

// Reset prepares for a new message, whose id is compared with the given [Request.ID].
func (s *Scanner) Reset(id []byte) { *s = Scanner{id: id, held: s.held[:0]} }

// Message returns what is known so far, and whether the closing brace has been read.
func (s *Scanner) Message() (m Message, ok bool) { return s.message, s.state == complete }

// Scan reads the next piece. It reports whether the message is over: complete, or not a JSON object.
func (s *Scanner) Scan(p []byte) (over bool) {
	for len(p) > 0 && s.state < complete {
		switch s.state {
		case inKey, inText:
			p = s.readString(p, 0)
		case inLiteral:
			p = s.readLiteral(p)
		case inNested:
			p = s.skipNested(p)
		default:
			p = s.readPunctuation(p)
		}
	}
	return s.state >= complete
}

func (s *Scanner) readPunctuation(p []byte) (rest []byte) {
	switch c := p[0]; {
	case isSpace(c):
	case s.state == beforeValue:
		return s.beginValue(p)
	case c == '"' && (s.state == beforeFirstKey || s.state == beforeKey):
		s.state = inKey
		return s.readString(p, 1)
	case c == ':' && s.state == beforeColon:
		s.state = beforeValue
	case c == ',' && s.state == afterValue:
		s.state = beforeKey
	case c == '}' && (s.state == afterValue || s.state == beforeFirstKey):
		s.state = complete
		if s.inResult {
			s.inResult, s.state = false, afterValue
		}
	case c == '{' && s.state == beforeMessage:
		s.state = beforeFirstKey
	case s.state == beforeMessage && (c == 0xEF || c == 0xBB || c == 0xBF):
		// A byte order mark, which a client may ignore (RFC 8259, section 8.1).
	default:
		s.state = invalid
	}
	return p[1:]
}

func (s *Scanner) beginValue(p []byte) (rest []byte) {
	c, m := p[0], &s.message
	switch s.member {
	case memberVersion:
		m.Versioned = true
	case memberMethod:
		m.HasMethod = c == '"'
	case memberError:
		m.HasError = c == '{'
	case memberTask:
		m.Result.HasTask = c == '{'
	case memberContent:
		m.Result.HasContent = c == '['
	case memberTools:
		m.Result.HasTools = c == '['
	case memberPrompts:
		m.Result.HasPrompts = c == '['
	case memberResult:
		m.HasResult, m.Result = true, Result{}
		if c == '{' {
			s.inResult, s.state = true, beforeFirstKey
			return p[1:]
		}
	default:
	}
	switch {
	case c == '"':
		s.state = inText
		return s.readString(p, 1)
	case c == '{' || c == '[':
		s.state, s.nested = inNested, nesting{depth: 1}
		return p[1:]
	case isLiteral(c):
		s.state = inLiteral
	default:
		s.state = invalid
	}
	return p
}

// readString reads on from p[from], which is 1 when p starts with the opening quote.
func (s *Scanner) readString(p []byte, from int) (rest []byte) {
	var n int
	if n, s.escaped = skipString(p[from:], s.escaped); n < 0 {
		s.hold(p)
		return nil
	}
	n += from
	if token := s.token(p[:n]); s.state == inKey {
		s.member, s.state = s.lookUp(token), beforeColon
	} else {
		s.endValue(token)
	}
	return p[n:]
}

func (s *Scanner) readLiteral(p []byte) (rest []byte) {
	for i, c := range p {
		if !isLiteral(c) {
			s.endValue(s.token(p[:i]))
			return p[i:]
		}
	}
	s.hold(p)
	return nil
}

// isLiteral reports whether c can be part of a number, true, false or null, or of Python's NaN.
func isLiteral(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '-' || c == '+' || c == '.'
}

func (s *Scanner) skipNested(p []byte) (rest []byte) {
	n := s.nested.skip(p)
	if n < 0 {
		return nil
	}
	s.endValue(nil)
	return p[n:]
}

// hold keeps the start of a token whose text matters, up to one byte more than any that could match.
func (s *Scanner) hold(p []byte) {
	if s.state == inKey || s.member == memberID || s.member == memberIsError || s.member == memberResultType {
		s.held = append(s.held, p[:min(len(p), maxToken+1-len(s.held))]...)
	}
}

// token returns the whole token that ends with tail, or nil if it is too long to mean anything.
// The result is of no use for a token that hold does not keep.
func (s *Scanner) token(tail []byte) []byte {
	if len(s.held) > 0 {
		s.hold(tail)
		tail, s.held = s.held, s.held[:0]
	}
	if len(tail) > maxToken {
		return nil
	}
	return tail
}

func (s *Scanner) lookUp(quoted []byte) member {
	name := stringValue(quoted)
	if s.inResult {
		switch string(name) {
		case "isError":
			return memberIsError
		case "resultType":
			return memberResultType
		case "task":
			return memberTask
		case "content":
			return memberContent
		case "tools":
			return memberTools
		case "prompts":
			return memberPrompts
		}
		return memberOther
	}
	switch string(name) {
	case "jsonrpc":
		return memberVersion
	case "id":
		return memberID
	case "method":
		return memberMethod
	case "result":
		return memberResult
	case "error":
		return memberError
	}
	return memberOther
}

// endValue takes the text of a string or literal, and nil for any other value.
func (s *Scanner) endValue(token []byte) {
	s.state = afterValue
	switch m := &s.message; s.member {
	case memberID:
		m.SameID = sameID(s.id, token)
	case memberIsError:
		m.Result.IsError = string(token) == "true"
	case memberResultType:
		switch string(stringValue(token)) {
		case "input_required":
			m.Result.Type = InputRequired
		case "task":
			m.Result.Type = Task
		default:
			m.Result.Type = Complete
		}
	default:
	}
}

// stringValue returns the text of a token that is a well-formed string, and otherwise nil.
func stringValue(token []byte) []byte {
	if len(token) == 0 || token[0] != '"' {
		return nil
	}
	if text, plain := unquote(token); plain {
		return text
	}
	return nil
}
