package jsonrpc

import (
	"bytes"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// unquote returns the text of a JSON string, sharing its memory when it has no escapes. It is not
// plain if parsers disagree on it: they keep, replace or drop a lone surrogate, and some stop at NUL.
func unquote(quoted []byte) (text []byte, plain bool) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], true
	}
	text, err := jsontext.AppendUnquote(nil, quoted)
	return text, err == nil && bytes.IndexByte(text, 0) < 0
}

// isInteger reports whether a JSON value is a whole number within 64 bits, however it is spelled.
// MCP allows no other number as an id, and the Go SDK would answer one under a different id.
func isInteger(value []byte) bool {
	if len(value) == 1 {
		return '0' <= value[0] && value[0] <= '9'
	}
	f, err := strconv.ParseFloat(string(value), 64)
	return err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<63
}

// sameID compares two ids by value, since a server decodes the id and spells it anew. Numbers are
// compared as float64, which is how the Go and TypeScript SDKs hold them.
func sameID(a, b []byte) bool {
	switch {
	case !HasID(a) || !HasID(b):
		return false
	case bytes.Equal(a, b):
		return true
	case a[0] == '"' && b[0] == '"' && min(len(a), len(b)) >= len(`""`):
		x, _ := unquote(a)
		y, _ := unquote(b)
		return bytes.Equal(x, y)
	case a[0] == '"' || b[0] == '"':
		return false
	}
	x, errX := strconv.ParseFloat(string(a), 64)
	y, errY := strconv.ParseFloat(string(b), 64)
	return errX == nil && errY == nil && x == y
}

// HasID reports whether a [Request.ID] asks for an answer: it is neither absent nor null.
func HasID(id []byte) bool { return len(id) > 0 && string(id) != "null" }
