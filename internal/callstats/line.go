package callstats

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// call is one line of the log. Its texts are valid until the next line is parsed.
type call struct {
	time                            time.Time
	service, tool, via, outcome     []byte
	email, sub, azp, iss, userAgent []byte

	failed bool
	static bool // The line has "query", as only a static token's has.
	query  bool
	timed  bool // The Mosaic kit logs no duration.
	ms     float64
}

type lineKind int

const (
	otherLine lineKind = iota
	callLine
	damagedLine // Meant as a call's line, but unreadable. Its time is set if that much was read.
)

var (
	errNoObject  = errors.New("no object")
	errFieldType = errors.New("a field has the wrong type")
	errTrailing  = errors.New("more follows the object")

	// Repeated names are not worth the cost of finding them, and bad bytes are shown escaped.
	lenient = jsontext.AllowDuplicateNames(true)
	anyUTF8 = jsontext.AllowInvalidUTF8(true)
)

// parser reads lines without allocating.
type parser struct {
	call
	isCall     bool
	unfinished bool // The line ends inside its object.
	source     bytes.Buffer
	decoder    jsontext.Decoder
	unescaped  []byte
}

func (p *parser) parse(line []byte) lineKind {
	p.call, p.isCall, p.unescaped = call{}, false, p.unescaped[:0]
	// journalctl and docker compose put a prefix before each line.
	object := line[max(bytes.IndexByte(line, '{'), 0):]
	err := p.object(object)
	p.unfinished = errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case err == nil && p.isCall && !p.time.IsZero():
		return callLine
	case p.isCall, err != nil && looksLikeCall(line, object), isRecast(line):
		if bytes.Count(line, []byte(`"ts"`)) > 1 {
			p.time = time.Time{} // Lines have run together, and the others may be later.
		}
		return damagedLine
	default:
		return otherLine
	}
}

// looksLikeCall recognizes either end of a call's line. Caddy's own entries begin with "level".
func looksLikeCall(line, object []byte) bool {
	const start = `{"ts":"`
	n := min(len(object), len(start))
	return n > 1 && string(object[:n]) == start[:n] || bytes.Contains(line, []byte(`"query":true`)) ||
		bytes.Contains(line, []byte(`"event":"tools/call"`))
}

var recast = regexp.MustCompile(`"event\\*":\s*\\*"tools/call|"query\\*":\s*true`)

// isRecast recognizes a call's line that was indented, or put inside another object as Docker and
// log shippers do. Caddy's own entries are left out, since anyone can put such text in them.
func isRecast(line []byte) bool {
	return (bytes.Contains(line, []byte(`"event`)) || bytes.Contains(line, []byte(`"query`))) &&
		!bytes.Contains(line, []byte(`"logger":"http.`)) && recast.Match(line)
}

func (p *parser) object(text []byte) error {
	if len(text) == 0 || text[0] != '{' {
		return errNoObject
	}
	p.source = *bytes.NewBuffer(text) // The decoder reads a Buffer in place.
	d := &p.decoder
	d.Reset(&p.source, lenient, anyUTF8)
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	var wrongType bool
	for d.PeekKind() != '}' {
		name, err := p.value(text)
		if err != nil {
			return err
		}
		value, err := p.value(text)
		if err != nil {
			return err
		}
		wrongType = !p.field(p.text(name), value) || wrongType
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	if len(bytes.Trim(text[d.InputOffset():], " \t\r\n")) > 0 {
		return errTrailing
	}
	if wrongType && p.isCall {
		return errFieldType
	}
	return nil
}

// value returns the next value as a part of text, which outlasts the decoder's own view of it.
func (p *parser) value(text []byte) ([]byte, error) {
	value, err := p.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(p.decoder.InputOffset())
	return text[end-len(value) : end], nil
}

// field stores one member, and reports whether it has the right type.
func (p *parser) field(name, value []byte) bool {
	switch string(name) {
	case "ts":
		// An offset can push a time out of the years that RFC 3339 can write in UTC.
		if p.time.UnmarshalText(p.text(value)) != nil || p.time.UTC().Year() < 1 || p.time.UTC().Year() > 9999 {
			p.time = time.Time{}
		}
	case "event":
		p.isCall = string(p.text(value)) == "tools/call"
	case "service":
		p.service = p.text(value)
	case "tool":
		p.tool = p.text(value)
	case "via":
		p.via = p.text(value)
	case "outcome":
		p.outcome = p.text(value)
	case "email":
		p.email = p.text(value)
	case "sub":
		p.sub = p.text(value)
	case "azp":
		p.azp = p.text(value)
	case "iss":
		p.iss = p.text(value)
	case "ua":
		p.userAgent = p.text(value)
	case "ok":
		p.failed = value[0] == 'f'
		return isFlag(value)
	case "query":
		p.static, p.query = value[0] != 'n', p.query || value[0] == 't'
		return isFlag(value)
	case "ms":
		if value[0] != 'n' {
			var err error
			p.ms, err = strconv.ParseFloat(string(value), 64)
			p.timed = true
			return err == nil && p.ms >= 0
		}
	}
	return true
}

func isFlag(value []byte) bool { return value[0] == 't' || value[0] == 'f' || value[0] == 'n' }

// text returns a string's content, nothing for null, and any other value as it is written.
func (p *parser) text(value []byte) []byte {
	switch {
	case value[0] == 'n':
		return nil
	case value[0] != '"':
		return value
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1]
	}
	start := len(p.unescaped)
	// The decoder has checked the syntax. The error left is for bad UTF-8, which is replaced.
	p.unescaped, _ = jsontext.AppendUnquote(p.unescaped, value)
	return p.unescaped[start:]
}
