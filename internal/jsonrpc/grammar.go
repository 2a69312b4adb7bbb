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
		if stops := notPlain(word(p[i : i+8])); stops != 0 {
			if i += bits.TrailingZeros64(stops) / 8; p[i] == '"' {
				return i + 1
			}
			break
		}
	}
	return afterRestOfString(p, i)
}

// afterRestOfString leaps over plain text and gives the rest to the automaton, which takes the same
// time however the escapes fall. Short leaps cost more than they save, so each lengthens its next run.
func afterRestOfString(p []byte, i int) int {
	const shortLeap, shortRun, longRun = 16, 8, 512
	state, run := stringPlain, shortRun
	for state < stringClosed && i < len(p) {
		if state == stringPlain {
			leap := plainPrefix(p[i:])
			if i += leap; at(p, i) == '"' {
				return i + 1
			}
			if run = min(2*run, longRun); leap >= shortLeap {
				run = shortRun
			}
		}
		var n int
		state, n = state.read(p[i:min(i+run, len(p))])
		i += n
	}
	if state != stringClosed {
		return broken
	}
	return i
}

// plainPrefix returns the length of a prefix of p that has no quote, backslash or control character.
func plainPrefix(p []byte) int {
	i := 0
	for ; i <= len(p)-16; i += 16 {
		pair := p[i : i+16]
		if a, b := notPlain(word(pair)), notPlain(word(pair[8:])); a|b != 0 {
			n := bits.TrailingZeros64(a)
			if a == 0 {
				n += bits.TrailingZeros64(b)
			}
			return i + n/8
		}
	}
	return i
}

// notPlain sets the top bit of the first byte of w that is a quote, a backslash or a control
// character, and of none before it.
func notPlain(w uint64) uint64 {
	// Flipping bit 1 swaps quote and space, which puts the quote right after the control characters.
	return (((w ^ 2*ones) - (' '+1)*ones) | ((w ^ '\\'*ones) - ones)) &^ w & tops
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

// read returns the state after p, or where in p the string is closed or broken.
func (s stringState) read(p []byte) (after stringState, n int) {
	for ; n <= len(p)-8; n += 8 {
		b := p[n : n+8]
		next := s.next(b[0]).next(b[1]).next(b[2]).next(b[3])
		if next = next.next(b[4]).next(b[5]).next(b[6]).next(b[7]) & stateMask; next >= stringClosed {
			break
		}
		s = next
	}
	for ; n < len(p) && s < stringClosed; n++ {
		s = s.next(p[n]) & stateMask
	}
	return s, n
}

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
