// Package inert makes text from a caller or another server safe to show on a
// terminal.
package inert

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Text returns s with a visible escape, as in Go source, for each control or
// formatting character and each byte that is not UTF-8.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(c rune) bool { return !strconv.IsGraphic(c) }) {
		return s
	}
	quoted := strconv.QuoteToGraphic(s)
	return quoted[1 : len(quoted)-1]
}

// JSON returns an encoded JSON value with the same meaning, in which those
// characters are escaped too. An encoder only escapes the ASCII ones.
func JSON(encoded []byte) string {
	var b strings.Builder
	for _, c := range string(encoded) {
		if c < 0x7f || strconv.IsGraphic(c) {
			b.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
