package verify

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// ClaimPaths says where an issuer puts what an [Identity] needs. Each field is
// one path: a claim's name, then the names that lead into nested objects. Names
// are taken as they are, dots and slashes included. A path replaces the default.
type ClaimPaths struct {
	// Email leads to a string. Default: "email".
	Email []string
	// Groups leads to an array, to one name, or to an object whose keys are the
	// names. Default: "groups".
	Groups []string
	// Scope is read like Groups, and split at spaces. Default: "scope", else "scp".
	Scope []string
	// Client leads to a string. Default: "azp", else "client_id", else "cid".
	Client []string
}

// claims is a decoded JSON object.
type claims map[string]any

// at returns the value at the end of path, or nil.
func (c claims) at(path ...string) any {
	var value any = map[string]any(c)
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value
}

// text returns the string at the end of path, or "".
func (c claims) text(path ...string) string {
	s, _ := c.at(path...).(string)
	return s
}

// find returns the value at path or, without a path, the first of the default
// claims that has one.
func (c claims) find(path []string, defaults ...string) any {
	if len(path) > 0 {
		return c.at(path...)
	}
	for _, name := range defaults {
		if value := c[name]; value != nil && value != "" {
			return value
		}
	}
	return nil
}

// texts returns a string, or the strings in an array, except empty ones.
func texts(value any) []string {
	items, ok := value.([]any)
	if !ok {
		items = []any{value}
	}
	var list []string
	for i, item := range items {
		if s, _ := item.(string); s != "" {
			list = append(slices.Grow(list, len(items)-i), s)
		}
	}
	return list
}

// names is [texts], and also reads an object's keys, as Zitadel's roles need.
func names(value any) []string {
	if object, ok := value.(map[string]any); ok {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(object)), isEmpty)
	}
	return texts(value)
}

func scopes(value any) []string {
	list := names(value)
	if len(list) == 0 {
		return nil
	}
	return slices.DeleteFunc(strings.Split(strings.Join(list, " "), " "), isEmpty)
}

func isEmpty(s string) bool { return s == "" }

// lifetime checks "exp" and "nbf", and returns the first and last instants at
// which the token is good. Without "exp", expires is zero.
func (c claims) lifetime(now time.Time, leeway time.Duration, needExp bool) (notBefore, expires time.Time, err error) {
	if exp, ok := c["exp"].(float64); ok {
		expires = numericDate(exp).Add(leeway)
	} else if needExp {
		return notBefore, expires, refuse(ReasonExp, `the token has no "exp", or it is not a number`)
	}
	nbf, isNumber := c["nbf"].(float64)
	if isNumber {
		notBefore = numericDate(nbf).Add(-leeway)
	}
	err = checkLifetime(now, notBefore, expires)
	if _, present := c["nbf"]; err == nil && present && !isNumber {
		err = refuse(ReasonNbf, `the token's "nbf" is not a number`)
	}
	return notBefore, expires, err
}

func checkLifetime(now, notBefore, expires time.Time) error {
	if now.After(expires) && !expires.IsZero() {
		return untimely(ReasonExp, "until", expires, now)
	}
	if now.Before(notBefore) {
		return untimely(ReasonNbf, "from", notBefore, now)
	}
	return nil
}

func untimely(reason Reason, side string, bound, now time.Time) error {
	return &Error{
		Reason: reason, Got: "good " + side + " " + bound.UTC().Format(time.RFC3339), Want: "good at " + now.UTC().Format(time.RFC3339),
		Hint: "if the token is fresh, compare the clocks of this machine and the issuer",
	}
}

// numericDate converts seconds since 1970 (RFC 7519 section 2). It clamps them
// first, since a huge number would overflow into the past.
func numericDate(seconds float64) time.Time {
	const year9000 = 221845392000
	whole, fraction := math.Modf(max(0, min(seconds, year9000)))
	return time.Unix(int64(whole), int64(fraction*1e6)*1e3) // Microseconds are what is remembered.
}

func (p *policy) identify(c claims) (*Identity, error) {
	paths := &p.cfg.Claims
	subject, isText := c["sub"].(string)
	if !isText && c["sub"] != nil {
		// Falling back to the client would make all of its users one caller.
		return nil, refuse(ReasonSub, `the token's "sub" is not a string`)
	}
	var client string
	if list := texts(c.find(paths.Client, p.preset.clients...)); len(list) == 1 { // Dex's is its "aud".
		client = list[0]
	}
	if subject == "" && client == "" {
		return nil, refuse(ReasonSub, `have the issuer put "sub" in its access tokens`)
	}
	if len(p.cfg.Clients) > 0 && !slices.Contains(p.cfg.Clients, client) {
		return nil, mismatch(ReasonClient, []string{client}, p.cfg.Clients, "add the client to clients if it should have access")
	}
	id := &Identity{
		Via: ViaOAuth, ID: cmp.Or(subject, client), Subject: subject, Issuer: p.cfg.Issuer, Client: client,
		Scopes: scopes(c.find(paths.Scope, "scope", "scp")),
		Groups: names(c.find(paths.Groups, "groups")),
	}
	if len(paths.Groups) <= 1 && id.Groups == nil {
		// OpenID Connect Core section 5.6.2: the claim is elsewhere.
		name := orElse(paths.Groups, []string{"groups"})[0]
		id.GroupsUnknown = c.at("_claim_names", name) != nil || name == "groups" && c["hasgroups"] == true
	}
	id.Email, id.EmailVerified = p.email(c)
	return id, nil
}

func (p *policy) email(c claims) (address string, verified bool) {
	address, _ = c.find(p.cfg.Claims.Email, "email").(string)
	switch flag := c["email_verified"]; {
	case address == "":
		return "", false
	case p.cfg.TrustEmail:
		return address, true
	case p.preset.email == emailUnused:
		return "", false
	case flag == nil:
		return address, false
	case flag == true, flag == "true": // Google sends a string
		// The flag speaks of "email", not of another address in a claim of its own.
		return address, address == c.text("email")
	}
	return "", false
}
