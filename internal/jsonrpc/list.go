package jsonrpc

import (
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Lists says which entries of a list stay. A list whose function is nil is left alone.
type Lists struct {
	Tools, Prompts func(name string) bool
}

// errUnreadable is returned for a message of which we cannot tell what a client would see.
var errUnreadable = errors.New("the message is not valid JSON, or its list is not an array")

// Filter takes entries out of the tools and prompts of a message's result, or of a batch's, and
// marks that result as private. Every other byte stays. It returns nil if there is no list.
//
// Clients differ on repeated keys and on letter case, so each spelling of a key is treated as
// the key, and an entry stays only if each of its names may.
func (l Lists) Filter(message []byte) ([]byte, error) {
	f := listFilter{Lists: l, dec: newDecoder(message), source: message}
	if f.dec.PeekKind() == '[' {
		f.each(f.message)
	} else {
		f.message()
	}
	if _, err := f.dec.ReadToken(); f.failed || err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		return nil, errUnreadable
	}
	if len(f.edits) == 0 {
		return nil, nil
	}
	size := len(message)
	for _, e := range f.edits {
		size += len(e.text) - (e.to - e.from)
	}
	filtered, copied := make([]byte, 0, size), 0
	for _, e := range f.edits {
		filtered = append(append(filtered, message[copied:e.from]...), e.text...)
		copied = e.to
	}
	return append(filtered, message[copied:]...), nil
}

const (
	privateScope  = `"private"`
	privateMember = `,"cacheScope":` + privateScope
)

// edit replaces source[from:to].
type edit struct {
	from, to int
	text     string
}

type listFilter struct {
	Lists
	dec    *jsontext.Decoder
	source []byte
	edits  []edit // In order.
	failed bool
}

func (f *listFilter) offset() int { return int(f.dec.InputOffset()) }

func (f *listFilter) value() []byte {
	value, err := f.dec.ReadValue()
	f.failed = f.failed || err != nil
	return value
}

// each calls read until the object or array that comes next is used up.
func (f *listFilter) each(read func()) {
	_, _ = f.dec.ReadToken() // Peeked.
	for kind := f.dec.PeekKind(); kind != '}' && kind != ']' && !f.failed; kind = f.dec.PeekKind() {
		read()
	}
	_, err := f.dec.ReadToken()
	f.failed = f.failed || err != nil
}

// members calls read with each key of the next value, if that is an object. read consumes the
// key's value.
func (f *listFilter) members(read func(key []byte)) {
	if f.dec.PeekKind() != '{' {
		f.value()
		return
	}
	f.each(func() {
		size := len(f.value())
		if end := f.offset(); !f.failed {
			key, _ := unquote(f.source[end-size : end])
			read(key)
		}
	})
}

func (f *listFilter) message() {
	f.members(func(key []byte) {
		if foldsTo(key, "result") {
			f.result()
		} else {
			f.value()
		}
	})
}

func (f *listFilter) result() {
	before, isList, hasScope := len(f.edits), false, false
	f.members(func(key []byte) {
		switch {
		case f.Tools != nil && foldsTo(key, "tools"):
			isList = true
			f.list(f.Tools)
		case f.Prompts != nil && foldsTo(key, "prompts"):
			isList = true
			f.list(f.Prompts)
		case foldsTo(key, "cacheScope"):
			hasScope = hasScope || string(key) == "cacheScope"
			size := len(f.value())
			f.edits = append(f.edits, edit{f.offset() - size, f.offset(), privateScope})
		default:
			f.value()
		}
	})
	if !isList {
		f.edits = slices.Delete(f.edits, before, len(f.edits))
	} else if brace := f.offset() - 1; !hasScope {
		f.edits = append(f.edits, edit{brace, brace, privateMember})
	}
}

func (f *listFilter) list(stays func(string) bool) {
	if f.dec.PeekKind() != '[' {
		if string(f.value()) != "null" { // Go spells an empty list so.
			f.failed = true
		}
		return
	}
	kept, dropped := false, false
	f.each(func() {
		// An entry goes with the comma before it. So does that of the first one to stay.
		from := f.offset()
		switch {
		case !f.entry(stays):
			dropped = true
			f.edits = append(f.edits, edit{from, f.offset(), ""})
		case dropped && !kept:
			comma := from + slices.Index(f.source[from:], ',')
			f.edits = append(f.edits, edit{comma, comma + 1, ""})
			fallthrough
		default:
			kept = true
		}
	})
}

func (f *listFilter) entry(stays func(string) bool) bool {
	named, allowed := false, true
	f.members(func(key []byte) {
		value := f.value()
		if f.failed || !foldsTo(key, "name") {
			return
		}
		named = true
		if allowed = allowed && value[0] == '"'; allowed {
			name, plain := unquote(value)
			allowed = plain && stays(string(name))
		}
	})
	return named && allowed
}
