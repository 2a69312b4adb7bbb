package jsonrpc

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	// Escaped quotes closer than denseGap mean JSON inside a string, where a call of IndexByte for
	// each costs more than reading the next denseRun bytes a word at a time.
	denseGap = 24
	denseRun = 1024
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
	for i := start; ; {
		gap := bytes.IndexByte(p[i:], '"')
		if gap < 0 {
			return -1, oddBackslashes(p[start:])
		}
		i += gap + 1
		if !oddBackslashes(p[start : i-1]) {
			return i, false
		}
		if gap < denseGap {
			i += skipEscapedQuotes(p[i:min(len(p), i+denseRun)])
		}
	}
}

// shortString returns the index after the closing quote if it comes within two words and before any
// backslash, and otherwise 0. Most keys are that short, and it costs less than skipString.
func shortString(p []byte) int {
	for i := 0; i < 16 && i+8 <= len(p); i += 8 {
		word := binary.LittleEndian.Uint64(p[i : i+8])
		if stops := matchBytes(word, '"') | matchBytes(word, '\\'); stops != 0 {
			if i += bits.TrailingZeros64(stops) / 8; p[i] == '"' {
				return i + 1
			}
			break
		}
	}
	return 0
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
	for ; i+8 <= len(p); i += 8 {
		word := binary.LittleEndian.Uint64(p[i : i+8])
		slashes := matchBytes(word, '\\')
		escaped := (slashes<<8 | before>>56) &^ (slashes<<16 | before>>48)
		if doubtful := matchBytes(word, '"') &^ escaped; doubtful != 0 {
			return i + bits.TrailingZeros64(doubtful)/8
		}
		before = slashes
	}
	return i
}

// matchBytes sets the top bit of each byte of word that equals c, and no other bit.
func matchBytes(word uint64, c byte) uint64 {
	const ones, low = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	x := word ^ ones*uint64(c)
	return ^((x&low + low) | x | low)
}
