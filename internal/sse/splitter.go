// Package sse splits a stream of server-sent events as it goes by, in constant memory.
// It follows the WHATWG HTML standard, section 9.2.6, "Interpreting an event stream".
package sse

import (
	"bytes"
	"net/http"
	"strings"
)

// IsStream reports whether the headers announce an event stream.
func IsStream(h http.Header) bool {
	types := h["Content-Type"]
	if len(types) == 0 {
		return false
	}
	mediaType, _, _ := strings.Cut(types[0], ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "text/event-stream")
}

// Kind says what [Splitter.Next] has found.
type Kind uint8

const (
	// More means that the input is used up.
	More Kind = iota
	// Data is a piece of the current event's data. The pieces, joined, are what a client sees.
	Data
	// End is the blank line that ends an event, which may have had no data.
	End
)

// Splitter finds the events in a stream that arrives in pieces of any size. It keeps none of their
// data: a caller that wants whole events collects them under its own bound. The zero value is ready.
type Splitter struct {
	state   state
	bom     uint8 // Bytes of a byte order mark seen at the start of the stream.
	afterCR bool  // An LF that comes next belongs to the line that has ended.
	field   field
	name    word

	open      bool // The current event has begun.
	hasField  bool // It has more than comments.
	hasData   bool
	eventType word

	lineID, hasID bool // The id line being read is not empty; nor was the last valid one.
	resumable     bool
}

type state uint8

const (
	streamStart state = iota
	lineStart
	inName
	valueStart
	inValue
)

type field uint8

const (
	fieldOther field = iota
	fieldData
	fieldEvent
	fieldID
)

// word keeps a short text; a longer one equals nothing that callers ask for.
type word struct {
	n    uint8
	text [15]byte
}

func (w *word) add(p []byte) { w.n += uint8(copy(w.text[w.n:], p)) }

func (w *word) is(s string) bool { return string(w.text[:w.n]) == s }

const byteOrderMark = "\xEF\xBB\xBF"

var newline = []byte{'\n'}

// Next reads p up to the next piece of data or the end of an event, and returns what is left of p.
// The data is read-only, and valid as long as p is.
func (s *Splitter) Next(p []byte) (kind Kind, data, rest []byte) {
	for len(p) > 0 {
		switch s.state {
		case streamStart:
			p = s.skipByteOrderMark(p)
		case lineStart:
			switch {
			case s.afterCR && p[0] == '\n':
				s.afterCR, p = false, p[1:]
			case p[0] == '\n' || p[0] == '\r':
				s.endEvent()
				return End, nil, s.endLine(p)
			default:
				s.beginLine()
			}
		case inName:
			var anotherDataLine bool
			if p, anotherDataLine = s.readName(p); anotherDataLine {
				return Data, newline, p
			}
		case valueStart:
			if s.state = inValue; p[0] == ' ' {
				p = p[1:]
			}
		case inValue:
			if data, p = s.readValue(p); len(data) > 0 {
				return Data, data, p
			}
		}
	}
	return More, nil, p
}

// TypeIs reports whether the current event, or the one that has just ended, has so far the given
// type, of at most 14 bytes. An event without a type is a "message".
func (s *Splitter) TypeIs(name string) bool {
	return s.eventType.is(name) || s.eventType.n == 0 && name == "message"
}

// BetweenEvents reports whether the stream could end here without cutting an event or a line.
// Comments are no part of an event: some servers send them as keep-alives, with no blank line after.
func (s *Splitter) BetweenEvents() bool {
	if s.state == streamStart {
		return s.bom == 0
	}
	return !s.open || !s.hasField && s.state == lineStart
}

// Resumable reports whether a client now holds an event id to send as Last-Event-ID.
func (s *Splitter) Resumable() bool { return s.resumable }

func (s *Splitter) skipByteOrderMark(p []byte) (rest []byte) {
	switch {
	case p[0] == byteOrderMark[s.bom]:
		if s.bom++; int(s.bom) == len(byteOrderMark) {
			s.state = lineStart
		}
		return p[1:]
	case s.bom > 0:
		s.beginLine()
		s.name.add([]byte(byteOrderMark[:s.bom]))
	default:
		s.state = lineStart
	}
	return p
}

func (s *Splitter) beginLine() {
	if !s.open {
		s.open, s.eventType.n = true, 0
	}
	s.state, s.name.n = inName, 0
}

func (s *Splitter) endEvent() {
	if !s.open {
		s.eventType.n = 0
	}
	s.open, s.hasField, s.hasData, s.resumable = false, false, false, s.hasID
}

// endLine consumes the line ending at the start of p.
func (s *Splitter) endLine(p []byte) (rest []byte) {
	s.state, s.afterCR = lineStart, p[0] == '\r'
	if s.afterCR && len(p) > 1 && p[1] == '\n' {
		s.afterCR = false
		return p[2:]
	}
	return p[1:]
}

func (s *Splitter) readName(p []byte) (rest []byte, anotherDataLine bool) {
	n := 0
	for n < len(p) && p[n] != ':' && p[n] != '\n' && p[n] != '\r' {
		n++
	}
	if s.name.add(p[:n]); n == len(p) {
		return nil, false
	}
	s.hasField = s.hasField || s.name.n > 0
	switch {
	case s.name.is("data"):
		s.field, anotherDataLine, s.hasData = fieldData, s.hasData, true
	case s.name.is("event"):
		s.field, s.eventType.n = fieldEvent, 0
	case s.name.is("id"):
		s.field, s.lineID = fieldID, false
	default:
		s.field = fieldOther // Comments too: their name is empty.
	}
	if s.state = valueStart; p[n] == ':' {
		n++
	}
	return p[n:], anotherDataLine
}

func (s *Splitter) readValue(p []byte) (data, rest []byte) {
	n := lineLength(p)
	switch value := p[:n]; s.field {
	case fieldData:
		data = value
	case fieldEvent:
		s.eventType.add(value)
	case fieldID:
		if s.lineID = s.lineID || n > 0; bytes.IndexByte(value, 0) >= 0 {
			s.field = fieldOther // Clients ignore an id that holds a NUL.
		}
	case fieldOther:
	}
	if n == len(p) {
		return data, nil
	}
	if s.field == fieldID {
		s.hasID = s.lineID
	}
	return data, s.endLine(p[n:])
}

// lineLength returns the index of the first CR or LF, or len(p). It searches in growing windows,
// so that a stream which uses only one of them is not read to its end for every line.
func lineLength(p []byte) int {
	for start, size := 0, 256; start < len(p); start, size = start+size, min(2*size, 16<<10) {
		window := p[start:min(len(p), start+size)]
		lf := bytes.IndexByte(window, '\n')
		if lf >= 0 {
			window = window[:lf]
		}
		if cr := bytes.IndexByte(window, '\r'); cr >= 0 {
			return start + cr
		}
		if lf >= 0 {
			return start + lf
		}
	}
	return len(p)
}
