package jsonrpc

import (
	"math/bits"
	"strings"
)

// This file decides whether a request is JSON (RFC 8259). jsontext would do, but on a large string
// it costs several times what proxying does. The tests hold the two to the same verdict.
//
// Each function takes the index at which something should start and returns the index after it,
// or broken. Given broken, it returns broken. UTF-8 is checked elsewhere.

const broken = -1

// at returns p[i], or a NUL, which fits nowhere in the grammar, if i is broken or past the end.
func at(p []byte, i int) byte {
	if uint(i) < uint(len(p)) {
		return p[i]
	}
	return 0
}

func afterSpace(p []byte, i int) int {
	for uint(i) < uint(len(p)) && p[i] <= ' ' && isSpace(p[i]) {
		i++
	}
	return i
}

// afterMark passes the punctuation mark and the space around it.
func afterMark(p []byte, i int, mark byte) int {
	if i = afterSpace(p, i); at(p, i) != mark {
		return broken
	}
	return afterSpace(p, i+1)
}

// afterJSON passes a value of any kind. closers is room for the brackets that are open, and its
// capacity is how deep the value may go.
func afterJSON(p []byte, i int, closers []byte) int {
	for {
		switch c := at(p, i); c {
		case '"':
			i = afterString(p, i)
		case '{', '[':
			if len(closers) == cap(closers) {
				return broken
			}
			closer := c + ('}' - '{') // The square ones are as far apart.
			if i = afterSpace(p, i+1); at(p, i) == closer {
				i++
				break
			}
			if closers = append(closers, closer); c == '{' {
				i = afterMark(p, afterString(p, i), ':')
			}
			continue
		case 't':
			i = afterLiteral(p, i, "true")
		case 'f':
			i = afterLiteral(p, i, "false")
		case 'n':
			i = afterLiteral(p, i, "null")
		default:
			i = afterNumber(p, i)
		}

		for ; ; i, closers = i+1, closers[:len(closers)-1] {
			if len(closers) == 0 {
				return i
			}
			if i = afterSpace(p, i); at(p, i) != closers[len(closers)-1] {
				break
			}
		}
		if at(p, i) != ',' {
			return broken
		}
		if i = afterSpace(p, i+1); closers[len(closers)-1] == '}' {
			i = afterMark(p, afterString(p, i), ':')
		}
	}
}

func afterLiteral(p []byte, i int, name string) int {
	if end := i + len(name); end <= len(p) && string(p[i:end]) == name {
		return end
	}
	return broken
}

func afterNumber(p []byte, i int) int {
	if at(p, i) == '-' {
		i++
	}
	if at(p, i) == '0' {
		i++
	} else {
		i = afterDigits(p, i)
	}
	if at(p, i) == '.' {
		i = afterDigits(p, i+1)
	}
	if c := at(p, i); c == 'e' || c == 'E' {
		if c = at(p, i+1); c == '+' || c == '-' {
			i++
		}
		i = afterDigits(p, i+1)
	}
	return i
}

func afterDigits(p []byte, i int) int {
	start := i
	for at(p, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return broken
	}
	return i
}

func afterString(p []byte, i int) int {
	if at(p, i) != '"' {
		return broken
	}
	// Most strings are short and have no escape.
	i++
	for limit := min(i+64, len(p)-8); i <= limit; i += 8 {
		if stops := notPlain(word(p[i:])) & tops; stops != 0 {
			if i += bits.TrailingZeros64(stops) / 8; p[i] == '"' {
				return i + 1
			}
			break
		}
	}
	return afterRestOfString(p, i)
}

// afterRestOfString leaps over blocks of plain text and gives the others to the automaton, which
// takes the same time however the escapes fall: there is no branch to mispredict.
func afterRestOfString(p []byte, i int) int {
	const block = 32
	state := stringPlain
blocks:
	for i+block <= len(p) {
		b := (*[block]byte)(p[i:])
		if state == stringPlain && (notPlain(word(b[0:]))|notPlain(word(b[8:]))|notPlain(word(b[16:]))|notPlain(word(b[24:])))&tops == 0 {
			i += block
			continue
		}
		for j := 0; j < block; j += 8 {
			w := (*[8]byte)(b[j:])
			next := state.next(w[0]).next(w[1]).next(w[2]).next(w[3]).next(w[4]).next(w[5]).next(w[6]).next(w[7]) & stateMask
			if next >= stringClosed {
				break blocks
			}
			state, i = next, i+8
		}
	}
	for ; i < len(p) && state < stringClosed; i++ {
		state = state.next(p[i]) & stateMask
	}
	if state != stringClosed {
		return broken
	}
	return i
}

// notPlain sets the top bit of the first byte of w that is a quote, a backslash or a control
// character, and of none before it. The other bits mean nothing.
func notPlain(w uint64) uint64 {
	// Flipping bit 1 swaps quote and space, which puts the quote right after the control characters.
	return (((w ^ 2*ones) - (' '+1)*ones) | ((w ^ '\\'*ones) - ones)) &^ w
}

// A stringState is a state of the automaton that reads a string (RFC 8259, section 7). Its number
// says where its successor lies in an entry of stringSteps, so a step is one shift.
type stringState uint64

const (
	stringPlain stringState = 6 * iota
	stringEscape
	stringHex1
	stringHex2
	stringHex3
	stringHex4
	stringClosed
	stringBroken

	stateMask = 1<<6 - 1
)

// next leaves other states in the bits above stateMask.
func (s stringState) next(c byte) stringState { return stringSteps[c] >> (s & stateMask) }

var stringSteps = func() (steps [256]stringState) {
	for c := range steps {
		for s := stringPlain; s <= stringBroken; s += stringEscape {
			steps[c] |= s.successor(byte(c)) << s
		}
	}
	return steps
}()

func (s stringState) successor(c byte) stringState {
	oneOf := func(set string) bool { return strings.IndexByte(set, c) >= 0 }
	switch hex := oneOf("0123456789abcdefABCDEF"); {
	case s == stringClosed, s == stringPlain && c == '"':
		return stringClosed
	case s == stringPlain && c == '\\':
		return stringEscape
	case s == stringPlain && c >= ' ', s == stringEscape && oneOf(`"\/bfnrt`), s == stringHex4 && hex:
		return stringPlain
	case s == stringEscape && c == 'u':
		return stringHex1
	case s == stringHex1 && hex:
		return stringHex2
	case s == stringHex2 && hex:
		return stringHex3
	case s == stringHex3 && hex:
		return stringHex4
	}
	return stringBroken
}
