// Package ascii folds the letter case of addresses and names that decide who is
// let in.
package ascii

import "strings"

// Lower returns s with A to Z in lower case. It leaves other letters alone:
// Unicode would turn the Kelvin sign of someone else's domain into a k.
func Lower(s string) string {
	return strings.Map(func(c rune) rune {
		if 'A' <= c && c <= 'Z' {
			return c + 'a' - 'A'
		}
		return c
	}, s)
}
