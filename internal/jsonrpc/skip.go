package jsonrpc

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// nesting finds the end of an object or array that comes in pieces.
type nesting struct {
	depth    int // Of the brackets that are open.
	inString bool
	escaped  bool
}

// skip returns the index in p after the last closing bracket, or -1.
func (n *nesting) skip(p []byte) int {
	for i := 0; i < len(p); {
		if n.inString {
			var length int
			if length, n.escaped = skipString(p[i:], n.escaped); length < 0 {
				return -1
			}
			i, n.inString = i+length, false
		}
		i += n.skipWords(p[i:])
		for end := min(i+8, len(p)); i < end && !n.inString; i++ {
			switch p[i] {
			case '"':
				n.inString = true
			case '{', '[':
				n.depth++
			case '}', ']':
				if n.depth--; n.depth == 0 {
					return i + 1
				}
			}
		}
	}
	return -1
}

// skipWords starts outside a string and counts brackets a word at a time. It returns how far it came:
// to a word that has a backslash or may hold the end, or into a string that skipString crosses faster.
func (n *nesting) skipWords(p []byte) int {
	const longString = 32
	var inString uint64 // All ones or all zeros.
	i, lastQuote, depth := 0, 0, n.depth
	for ; i <= len(p)-8 && uint64(i-lastQuote)&inString <= longString; i += 8 {
		w := word(p[i : i+8])
		quotes := matchBytes(w, '"')
		// The product sums the quotes up to each byte, so its top bits say where that sum is odd.
		quoted := quotes*ones ^ inString
		curly := w | ('{'-'[')*ones
		closed := countTops(matchBytes(curly, '}') &^ quoted)
		if closed >= depth || matchBytes(w, '\\') != 0 {
			break
		}
		depth += countTops(matchBytes(curly, '{')&^quoted) - closed
		if inString = -(quoted >> 63); quotes != 0 {
			lastQuote = i
		}
	}
	n.depth, n.inString = depth, inString != 0
	return i
}

const (
	// Escaped quotes that come denseCount times in a row within denseGap mean JSON inside a string,
	// where a call of IndexByte for each costs more than reading denseRun bytes a word at a time.
	denseCount = 4
	denseGap   = 32
	denseRun   = 2048
)

// skipString looks in p for the quote that closes a string. It returns the index after that quote,
// or -1. The flag says, going in, that p[0] follows a backslash and, coming out, that the next byte will.
func skipString(p []byte, escaped bool) (end int, endsEscaped bool) {
	start := 0
	if escaped {
		if len(p) == 0 {
			return -1, true
		}
		start = 1
	}
	for i, near := start, 0; ; {
		gap := bytes.IndexByte(p[i:], '"')
		if gap < 0 {
			return -1, oddBackslashes(p[start:])
		}
		i += gap + 1
		if !oddBackslashes(p[start : i-1]) {
			return i, false
		}
		if near++; gap >= denseGap {
			near = 0
		}
		if near >= denseCount {
			near = 0
			i += skipEscapedQuotes(p[i:min(len(p), i+denseRun)])
		}
	}
}

// oddBackslashes reports whether the byte after p is escaped.
func oddBackslashes(p []byte) bool {
	i := len(p)
	for i > 0 && p[i-1] == '\\' {
		i--
	}
	return (len(p)-i)%2 == 1
}

// skipEscapedQuotes returns the length of a prefix of p in which every quote follows exactly one
// backslash. The byte before p must not be a backslash.
func skipEscapedQuotes(p []byte) int {
	var before uint64 // The backslashes of the previous word.
	i := 0
	for ; i <= len(p)-8; i += 8 {
		w := word(p[i : i+8])
		slashes := matchBytes(w, '\\')
		escaped := (slashes<<8 | before>>56) &^ (slashes<<16 | before>>48)
		if doubtful := matchBytes(w, '"') &^ escaped; doubtful != 0 {
			return i + bits.TrailingZeros64(doubtful)/8
		}
		before = slashes
	}
	return i
}

// A word is eight bytes, the first in the lowest bits. These have one bit set in each of them.
const (
	ones = 0x0101010101010101
	tops = 0x8080808080808080
)

func word(p []byte) uint64 { return binary.LittleEndian.Uint64(p) }

// matchBytes sets the top bit of each byte of w that equals the ASCII character c, and no other bit.
func matchBytes(w uint64, c byte) uint64 {
	return (tops - (w&^tops ^ ones*uint64(c))) & (tops &^ w)
}

func countTops(w uint64) int { return int(w >> 7 * ones >> 56) }
