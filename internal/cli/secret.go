package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// readToken reads one bearer token as people paste or save it: with or without
// "Bearer", and with white space or a byte order mark around it.
func readToken(source io.Reader) (string, error) {
	const limit = 4 * verify.MaxTokenBytes
	content, err := io.ReadAll(io.LimitReader(source, limit+1))
	if err != nil {
		return "", fmt.Errorf("reading the token: %w", err)
	}
	words := strings.Fields(strings.TrimPrefix(string(content), "\uFEFF"))
	if len(words) > 1 && strings.EqualFold(words[0], "Bearer") {
		words = words[1:]
	}
	switch {
	case len(content) > limit:
		return "", fmt.Errorf("the input is over %d KiB, which no token is", limit>>10)
	case len(words) != 1:
		return "", fmt.Errorf("expected one token, but the input has %d words", len(words))
	case !utf8.ValidString(words[0]) || strings.ContainsFunc(words[0], func(c rune) bool { return !unicode.IsPrint(c) }):
		return "", errors.New("the token has invisible characters or another encoding; save it as plain UTF-8 text")
	}
	return words[0], nil
}
