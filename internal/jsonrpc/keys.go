package jsonrpc

import (
	"fmt"
	"hash/maphash"
	"slices"
	"unicode"
	"unicode/utf8"
)

// A level is one of the two objects of a request whose keys are checked.
type level uint8

const (
	envelopeLevel level = iota
	paramsLevel
)

// A key is a member name that the protocol gives a meaning.
type key uint8

const (
	keyOther key = iota

	keyVersion
	keyID
	keyMethod
	keyParams
	keyResult
	keyError

	keyName
	keyArguments
	keyMeta
	keyURI
	keyTaskID
	keyTask
	keyCursor
	keyInputResponses
	keyRequestState

	keyCount
)

var keyNames = [keyCount]string{
	keyVersion: "jsonrpc", keyID: "id", keyMethod: "method", keyParams: "params", keyResult: "result", keyError: "error",
	keyName: "name", keyArguments: "arguments", keyMeta: "_meta", keyURI: "uri", keyTaskID: "taskId", keyTask: "task",
	keyCursor: "cursor", keyInputResponses: "inputResponses", keyRequestState: "requestState",
}

var levels = [...]struct {
	label       string
	first, last key
}{
	envelopeLevel: {"the message", keyVersion, keyError},
	paramsLevel:   {"params", keyName, keyRequestState},
}

// checkKey says which protocol key a member name is, and refuses a name that would let another
// parser pick another member: parsers differ on repeated keys, and some ignore letter case.
func (p *parser) checkKey(l level, quoted []byte) key {
	at := &levels[l]
	name, plain := unquote(quoted)
	found := keyOther
	for k := at.first; k <= at.last; k++ {
		if string(name) == keyNames[k] {
			found = k
			break
		}
	}
	switch {
	case p.refusal != nil:
	case found != keyOther:
		if p.values[found] != nil {
			p.refuse(CodeInvalidRequest, fmt.Sprintf("%s repeats the key %q", at.label, keyNames[found]))
		}
		p.count(l, uint64(found))
	case !plain:
		p.refuse(CodeInvalidRequest, at.label+" has a key that holds a NUL or half of a surrogate pair")
	default:
		for _, known := range keyNames[at.first : at.last+1] {
			if foldsTo(name, known) {
				p.refuse(CodeInvalidRequest, fmt.Sprintf("%s has a key that differs from %q only by letter case", at.label, known))
			}
		}
		p.count(l, maphash.Bytes(keySeed, name))
	}
	return found
}

// keySet holds a hash of each key of one object. The seed is secret, so a caller cannot aim at a
// collision, and one would only refuse the request.
type keySet struct {
	n      int
	hashes [maxMembers]uint64
}

var keySeed = maphash.MakeSeed()

func (p *parser) count(l level, hash uint64) {
	switch s := &p.seen[l]; {
	case slices.Contains(s.hashes[:s.n], hash):
		p.refuse(CodeInvalidRequest, levels[l].label+" repeats a key")
	case s.n == maxMembers:
		p.refuse(CodeInvalidRequest, fmt.Sprintf("%s has more than %d members", levels[l].label, maxMembers))
	default:
		s.hashes[s.n] = hash
		s.n++
	}
}

// foldsTo reports whether name is the ASCII word in any letter case. It is wider than
// bytes.EqualFold by the Turkish ı and İ, which Java's comparison takes for i.
func foldsTo(name []byte, word string) bool {
	for _, want := range word {
		r, n := utf8.DecodeRune(name)
		if unicode.ToLower(unicode.ToUpper(r)) != unicode.ToLower(want) {
			return false
		}
		name = name[n:]
	}
	return len(name) == 0
}
