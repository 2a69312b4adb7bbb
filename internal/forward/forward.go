// Package forward tells the upstream who is calling, in headers that a client
// cannot forge.
package forward

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

const prefix = "x-mcp-user-"

// The fields of an identity, in the order of the table below.
const (
	via = iota
	id
	email
	issuer
	client
	scope
	groups
	instances
	write
	query
	fieldCount
)

// fields holds header names in net/http's canonical form.
var fields = [fieldCount]struct{ header, name string }{
	via:       {"X-Mcp-User-Via", "via"},
	id:        {"X-Mcp-User-Id", "id"},
	email:     {"X-Mcp-User-Email", "email"},
	issuer:    {"X-Mcp-User-Issuer", "issuer"},
	client:    {"X-Mcp-User-Client", "client"},
	scope:     {"X-Mcp-User-Scope", "scope"},
	groups:    {"X-Mcp-User-Groups", "groups"},
	instances: {"X-Mcp-User-Instances", "instances"},
	write:     {"X-Mcp-User-Write", "write"},
	query:     {"X-Mcp-User-Query", "query"},
}

// Strip removes every header that an upstream could take for one of ours, and
// returns what the client sent as X-MCP-User-Email.
func Strip(h http.Header) (claimedEmail []string) {
	for name, values := range h {
		if isOurs(name) {
			if name == fields[email].header {
				claimedEmail = values
			}
			delete(h, name)
		}
	}
	return claimedEmail
}

// isOurs folds "_" and "." into "-", as CGI-style servers do.
func isOurs(name string) bool {
	if len(name) < len(prefix) {
		return false
	}
	for i := range len(prefix) {
		c := name[i]
		switch {
		case c == '_' || c == '.':
			c = '-'
		case 'A' <= c && c <= 'Z':
			c += 'a' - 'A'
		}
		if c != prefix[i] {
			return false
		}
	}
	return true
}

// DropHopHeaders removes Connection and the headers it names. Left to the
// proxy, that would happen after we set ours, and a client could name those.
func DropHopHeaders(h http.Header) {
	for _, value := range h["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			// Without its media type, an upstream might read the body as a form.
			if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); name != "Content-Type" {
				delete(h, name)
			}
		}
	}
	delete(h, "Connection")
}

// User is an identity as text that is safe in any header. The zero value is
// nobody.
type User [fieldCount]string

// Fill encodes who. fromQuery says that the token came in the query.
func (u *User) Fill(who *verify.Identity, fromQuery bool) {
	u[via] = escape(who.Via, 0)
	u[id] = escape(who.ID, 0)
	u[email] = escape(who.Email, 0)
	u[issuer] = escape(who.Issuer, 0)
	u[client] = escape(who.Client, 0)
	u[scope] = join(who.Scopes, " ")
	u[groups] = join(who.Groups, ",")
	if who.Static {
		u[instances] = join(who.Instances, ",")
		u[write] = strconv.FormatBool(who.Write)
		u[query] = strconv.FormatBool(fromQuery)
	}
}

// SetHeaders sets a header for each field that has a value.
func (u *User) SetHeaders(h http.Header) {
	// The headers get a copy, so that editing one leaves placeholders alone.
	values := *u
	for i := range values {
		if values[i] != "" {
			h[fields[i].header] = values[i : i+1 : i+1]
		}
	}
}

// Field returns a field by its placeholder name, and whether there is one.
func (u *User) Field(name string) (string, bool) {
	for i := range fields {
		if fields[i].name == name {
			return u[i], true
		}
	}
	return "", false
}

// Escape percent-encodes what would not survive in a header, or would not stay
// text there: bytes outside 0x20-0x7E, "%", and spaces at either end.
func Escape(s string) string { return escape(s, 0) }

func join(items []string, separator string) string {
	copied := false
	for i, item := range items {
		if escaped := escape(item, separator[0]); len(escaped) != len(item) {
			if !copied {
				items, copied = slices.Clone(items), true
			}
			items[i] = escaped
		}
	}
	return strings.Join(items, separator)
}

// plain reports that s needs no escape in any place, as nearly every value does.
func plain(s string) bool {
	for i := range len(s) {
		if c := s[i]; c-'-' > '~'-'-' {
			return false
		}
	}
	return true
}

// escape is Escape for an item of a list with the given separator, or 0.
func escape(s string, separator byte) string {
	if plain(s) {
		return s
	}
	const hex = "0123456789ABCDEF"
	first, end := len(s)-len(strings.TrimLeft(s, " ")), len(strings.TrimRight(s, " "))
	var out []byte
	for i := range len(s) {
		c := s[i]
		switch {
		case c < ' ' || c > '~' || c == '%' || i < first || i >= end || (separator != 0 && (c == separator || c == ',')):
			if out == nil {
				out = append(make([]byte, 0, len(s)+16), s[:i]...)
			}
			out = append(out, '%', hex[c>>4], hex[c&15])
		case out != nil:
			out = append(out, c)
		}
	}
	if out == nil {
		return s
	}
	return string(out)
}
