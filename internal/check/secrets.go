package check

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/inert"
)

// piece is the shortest run of a secret that is hidden. Servers echo tokens cut
// short as well as whole, and shorter runs turn up in ordinary words.
const piece = 12

// secrets are the pieces of text that must never be shown, by their length.
type secrets map[int]map[string]bool

// add hides secret in each spelling that an error message may give it.
func (s *secrets) add(secret string) {
	if secret == "" {
		return
	}
	if *s == nil {
		*s = secrets{}
	}
	asJSON, _ := json.Marshal(secret) // A string always encodes.
	unquote := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	for _, text := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret), unquote(string(asJSON)), unquote(strconv.Quote(secret))} {
		size := min(piece, len(text))
		if (*s)[size] == nil {
			(*s)[size] = map[string]bool{}
		}
		for i := range len(text) - size + 1 {
			(*s)[size][text[i:i+size]] = true
		}
	}
}

// addQuery hides the values that are long enough to be a key under another name.
func (s *secrets) addQuery(query url.Values) {
	for _, values := range query {
		for _, value := range values {
			if len(value) >= piece {
				s.add(value)
			}
		}
	}
}

// show returns text without secrets, cut to limit bytes and safe for a terminal.
func (s *secrets) show(text string, limit int) string {
	const horizon = 64 << 10 // Well past the longest token and the longest limit.
	text = text[:min(len(text), horizon)]
	var shown strings.Builder
	hiddenUntil := 0
	for i := 0; i < len(text) && shown.Len() <= limit; i++ {
		for size, pieces := range *s {
			if i+size > len(text) || !pieces[text[i:i+size]] {
				continue
			}
			if i >= hiddenUntil {
				shown.WriteString("[hidden]")
			}
			hiddenUntil = max(hiddenUntil, i+size)
		}
		if i >= hiddenUntil {
			shown.WriteByte(text[i])
		}
	}
	if text = shown.String(); len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return inert.Text(text)
}
