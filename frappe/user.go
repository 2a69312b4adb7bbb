package frappe

import (
	"context"
	"regexp"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/ascii"
)

// maxAddress is the length of the longest address that mail can reach (RFC 5321).
const maxAddress = 254

// bareAddress is RFC 5322's addr-spec, without comments or needless quotes.
// The domain may be outside ASCII.
var bareAddress = func() *regexp.Regexp {
	const (
		atext  = "A-Za-z0-9!#$%&'*+/=?^_`{|}~\\-"
		local  = `[` + atext + `]+(\.[` + atext + `]+)*`
		qtext  = `[ !#-\[\]-~]*`
		quoted = `"` + qtext + `[ (),:;<>@\[\]]` + qtext + `"`
		label  = `[` + atext + `\pL\pM\pN]+`
		domain = label + `(\.` + label + `)*|\[[!-Z^-~]+\]`
	)
	return regexp.MustCompile(`^(` + local + `|` + quoted + `)@(` + domain + `)$`)
}()

// oneAddress returns the address in the values of X-MCP-User-Email, in lower
// case as Frappe stores it.
func oneAddress(header []string) (string, bool) {
	if len(header) != 1 {
		return "", false
	}
	address := strings.TrimSpace(header[0])
	if len(address) > maxAddress || !bareAddress.MatchString(address) {
		return "", false
	}
	return ascii.Lower(address), true
}

// User is an enabled user of the site.
type User struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

// isBuiltIn covers Administrator too: whether REST shows that user depends on
// the version and on whose key asks.
func isBuiltIn(name string) bool {
	return strings.EqualFold(name, "Guest") || strings.EqualFold(name, "Administrator")
}

// User returns the enabled user with that name, which is how MCP_FRAPPE_USER is
// checked. The error is an [*Error].
func (s *Site) User(ctx context.Context, name string) (User, error) {
	if name = strings.TrimSpace(name); name == "" {
		return User{}, &Error{Reason: ReasonUserMissing}
	}
	user, no := s.findUser(ctx, "name", ascii.Lower(name))
	if no != nil {
		return User{}, no
	}
	return user, nil
}

type userRow struct {
	User
	Enabled int `json:"enabled"`
}

var userFields = []string{"name", "email", "enabled"}

// findUser returns the only user whose name or email is exactly value.
func (s *Site) findUser(ctx context.Context, field, value string) (User, *Error) {
	rows, err := list[userRow](ctx, s, docUser, userFields, equals(field, value))
	if err == nil && len(rows) == 0 { // A key without its role gets the same answer.
		err = s.checkReadsUsers(ctx)
	}
	if err != nil {
		return User{}, unavailable(err)
	}
	if len(rows) != 1 {
		return User{}, &Error{Reason: ReasonUserNotFound, Got: value}
	}
	row, found := rows[0], rows[0].Name
	if field == "email" {
		found = row.Email
	}
	switch {
	case found != value || row.Name == "" || isBuiltIn(row.Name):
		return User{}, &Error{Reason: ReasonUserNotFound, Got: value}
	case row.Enabled != 1:
		return User{}, &Error{Reason: ReasonUserDisabled, Got: value}
	}
	return row.User, nil
}
