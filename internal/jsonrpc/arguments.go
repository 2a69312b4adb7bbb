package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// maxRuleDepth is how deeply a value may be nested for a rule to read it.
const maxRuleDepth = 100

var (
	errNotObject    = errors.New("not a JSON object")
	errAmbiguousKey = errors.New("a key is repeated, differs from another only by letter case, or holds a NUL or half of a surrogate pair")
	errTooDeep      = fmt.Errorf("nested more than %d levels deep", maxRuleDepth)
)

func newDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), lenient...)
}

// CheckObject returns an error unless value is an object that every parser reads alike, at
// every depth. The error does not quote it.
func CheckObject(value []byte) error {
	dec := newDecoder(value)
	if dec.PeekKind() != '{' {
		return errNotObject
	}
	c := keyCheck{dec: dec}
	return c.value()
}

type keyCheck struct {
	dec *jsontext.Decoder
	// keys holds a hash of each folded key of the objects that are open.
	keys   []uint64
	folded []byte
}

func (c *keyCheck) value() error {
	kind := c.dec.PeekKind()
	if kind != '{' && kind != '[' {
		if _, err := c.dec.ReadValue(); err != nil {
			return syntaxError(err)
		}
		return nil
	}
	if c.dec.StackDepth() == maxRuleDepth {
		return errTooDeep
	}
	_, _ = c.dec.ReadToken() // Peeked.
	outer := len(c.keys)
	for next := c.dec.PeekKind(); next != '}' && next != ']'; next = c.dec.PeekKind() {
		if kind == '{' {
			if err := c.key(); err != nil {
				return err
			}
		}
		if err := c.value(); err != nil {
			return err
		}
	}
	if _, err := c.dec.ReadToken(); err != nil {
		return syntaxError(err)
	}
	own := c.keys[outer:]
	c.keys = c.keys[:outer]
	if slices.Sort(own); len(slices.Compact(own)) < len(own) {
		return errAmbiguousKey
	}
	return nil
}

func (c *keyCheck) key() error {
	quoted, err := c.dec.ReadValue()
	if err != nil {
		return syntaxError(err)
	}
	name, plain := unquote(quoted)
	if !plain {
		return errAmbiguousKey
	}
	c.folded = AppendFolded(c.folded[:0], string(name))
	c.keys = append(c.keys, maphash.Bytes(keySeed, c.folded))
	return nil
}

// AppendFolded appends a form of key that is the same for all keys which a parser that ignores
// letter case takes for one.
func AppendFolded(dst []byte, key string) []byte {
	for _, r := range key {
		dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
	}
	return dst
}

// Members yields the members of a valid JSON object, or the elements of an array with an empty
// name. The values share its memory.
func Members(container []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		dec := newDecoder(container)
		open, _ := dec.ReadToken()
		for isObject := open.Kind() == '{'; ; {
			var name string
			if isObject {
				quoted, err := nextValue(dec, container)
				if err != nil {
					return
				}
				name = Text(quoted)
			}
			if value, err := nextValue(dec, container); err != nil || !yield(name, value) {
				return
			}
		}
	}
}

var errEnd = errors.New("no more values")

// nextValue returns the next value as a part of source, which is what dec reads.
func nextValue(dec *jsontext.Decoder, source []byte) ([]byte, error) {
	if kind := dec.PeekKind(); kind == '}' || kind == ']' {
		return nil, errEnd
	}
	value, err := dec.ReadValue()
	end := int(dec.InputOffset())
	return source[end-len(value) : end], err
}

// Text returns the text of a valid JSON string.
func Text(quoted []byte) string {
	text, _ := unquote(quoted)
	return string(text)
}
