package policy

import (
	"slices"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/ascii"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// Conditions hold when each one that is set does.
type Conditions struct {
	// The caller has all of Scopes, and any of each other list.
	Scopes, Groups, Subjects, Clients, Issuers, Via []string
	Emails                                          Emails
	When                                            *Expression
}

// Emails are patterns for a verified address.
type Emails []glob

// NewEmails compiles patterns, in which a star matches any text.
func NewEmails(patterns []string) (emails Emails) {
	for _, pattern := range patterns {
		emails = append(emails, newGlob(ascii.Lower(pattern)))
	}
	return emails
}

func (e Emails) match(address string) bool {
	address = ascii.Lower(address)
	return address != "" && slices.ContainsFunc(e, func(g glob) bool { return g.matches(address) })
}

func verifiedEmail(who *verify.Identity) string {
	if !who.EmailVerified {
		return ""
	}
	return who.Email
}

// unmet says which condition fails in a way that signing in again cannot cure, or "".
func (c *Conditions) unmet(q question) string {
	who := q.who
	switch {
	case excludes(c.Via, who.Via):
		return "via does not list the way this caller signed in"
	case excludes(c.Issuers, who.Issuer):
		return "issuers does not list the caller's issuer"
	case excludes(c.Subjects, who.Subject):
		return "subjects does not list the caller"
	case excludes(c.Clients, who.Client):
		return "clients does not list the caller's client"
	case c.Groups != nil && !slices.ContainsFunc(c.Groups, func(g string) bool { return slices.Contains(who.Groups, g) }):
		if who.GroupsUnknown {
			return "groups cannot be checked, since the issuer left the caller's groups out of the token"
		}
		return "groups lists none of the caller's groups"
	case c.Emails != nil && !c.Emails.match(verifiedEmail(who)):
		if verifiedEmail(who) == "" {
			return "emails needs a verified address, and the caller has none (see trust_email)"
		}
		return "emails does not match the caller's address"
	case who.Via != verify.ViaOAuth && c.lacksScope(who):
		return "scopes lists one that the caller lacks and cannot ask for"
	case c.When != nil:
		return c.When.unmet(q)
	}
	return ""
}

func (c *Conditions) lacksScope(who *verify.Identity) bool {
	return who.MissingScopes(c.Scopes) != nil
}

func excludes(list []string, value string) bool { return list != nil && !slices.Contains(list, value) }
