package check

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

// claims is what a JWT says of itself. Nothing is verified: it only serves to
// explain the server's verdict.
type claims struct {
	issuer, client, keyID, algorithm string
	use                              string // Cognito's token_use, or Keycloak's typ
	audience                         []string
	expires, notBefore               *jwt.NumericDate
}

func readClaims(token string) (claims, bool) {
	body := jwt.MapClaims{}
	parsed, _, err := jwt.NewParser().ParseUnverified(token, body)
	if err != nil && !errors.Is(err, jwt.ErrTokenUnverifiable) {
		return claims{}, false
	}
	text := func(object map[string]any, name string) string {
		value, _ := object[name].(string)
		return value
	}
	c := claims{
		issuer: text(body, "iss"), client: cmp.Or(text(body, "azp"), text(body, "client_id"), text(body, "cid")),
		keyID: text(parsed.Header, "kid"), algorithm: text(parsed.Header, "alg"),
		use: strings.ToLower(cmp.Or(text(body, "token_use"), text(body, "typ"))),
	}
	// A claim of the wrong type counts as absent.
	c.audience, _ = body.GetAudience()
	c.expires, _ = body.GetExpirationTime()
	c.notBefore, _ = body.GetNotBefore()
	return c, true
}

func (c claims) isFor(resource string) bool {
	return slices.ContainsFunc(c.audience, func(aud string) bool { return sameResource(aud, resource) })
}

// sharedClient reports a client metadata document's URL, which is the same id at every server.
func (c claims) sharedClient() bool { return strings.HasPrefix(c.client, "https://") }

const addAudience = "Have the issuer put the resource's URL in aud (resource indicators, or an audience mapper)."

func (w *walk) acceptedToken() Step {
	c, isJWT := readClaims(w.cfg.Token)
	if isJWT && w.metadata != nil && len(c.audience) == 0 && c.sharedClient() {
		return warn("token", "accepted without an aud, from the client %s", c.client).
			fix("That client has the same id at every server, so its tokens for other servers pass here too. " + addAudience)
	}
	return pass("token", "accepted")
}

// refusedToken returns a step for each way in which the token differs from what the server publishes.
func (w *walk) refusedToken(a *answer) []Step {
	refused := fail("token", "refused with %s", w.said(a))
	c, isJWT := readClaims(w.cfg.Token)
	switch {
	case strings.Count(w.cfg.Token, ".") == 4:
		return []Step{fail("token", "refused; it has five parts, so it is encrypted or opaque").
			fix("At Auth0, create an API whose identifier is the resource, and turn on the tenant's Resource Parameter Compatibility Profile. At Zitadel, choose JWT access tokens or set up introspection.")}
	case !isJWT:
		return []Step{refused.fix("It is not a JWT. A static token must match a token line of mcp_auth. An issuer's opaque token needs, in that issuer's block:").line("introspection { … }")}
	case w.challenge.params["resource_metadata"] == "" && w.metadata == nil:
		return []Step{refused.fix("It is a JWT, and the server names no issuer. Add to mcp_auth:").line("issuer", c.issuer)}
	}

	steps := c.faults(time.Now())
	if w.metadata != nil {
		steps = append(w.mismatches(c), steps...)
	}
	if len(steps) > 0 {
		return steps
	}
	description := parseChallenge(a.header).params["error_description"]
	if slices.ContainsFunc(verify.JWTChecks(), func(r verify.Reason) bool { return r.Description() == description }) {
		return []Step{refused.fix(`Caddy's "request refused" log entry names the remedy, and so does caddy mcp-auth verify.`)}
	}
	return []Step{refused.fix(`Its iss, aud and exp give no reason. Caddy's "request refused" log entry has it. If there is no such entry, the 401 is the MCP server's own: turn its sign-in off, or send it a credential from reverse_proxy:`).
		line(`header_up Authorization "Bearer {env.UPSTREAM_TOKEN}"`)}
}

// mismatches compares the token with the server's metadata and the issuer's keys.
func (w *walk) mismatches(c claims) (steps []Step) {
	if issuers := w.metadata.AuthorizationServers; !slices.Contains(issuers, c.issuer) {
		var subtle string
		for _, issuer := range issuers {
			subtle = cmp.Or(subtle, difference(issuer, c.issuer))
		}
		steps = append(steps, fail("token", "refused; its iss is %s, but the server names %s%s", cmp.Or(c.issuer, "missing"), strings.Join(issuers, ", "), subtle).
			fix("Get a token from the server's issuer or, if you trust this one, spell it as the token does:").line("issuer", c.issuer))
	} else if set := w.keys[c.issuer]; set != nil {
		if _, err := set.Lookup(c.keyID, c.algorithm); err != nil {
			steps = append(steps, fail("token", "refused; the issuer publishes no %s key with its kid (%s)", c.algorithm, cmp.Or(c.keyID, "missing")).
				fix("Get a new token, in case the key was retired. The issuer must sign with a key that it publishes, not with a shared secret."))
		}
	}
	if resource := w.metadata.Resource; !c.isFor(resource) {
		steps = append(steps, c.wrongAudience(resource))
	}
	return steps
}

func (c claims) wrongAudience(resource string) Step {
	if len(c.audience) > 0 {
		aud := c.audience[0]
		step := fail("token", "refused; its aud is %s, but the resource is %s%s", strings.Join(c.audience, ", "), resource, difference(aud, resource))
		// Accepting another server's URL, or Keycloak's default, would let other servers' tokens in.
		if aud == "account" || strings.HasPrefix(aud, "http") {
			return step.fix("Get a token for this resource. " + addAudience)
		}
		return step.fix(addAudience+" If the present value stands for this server alone, add to the issuer's block:").line("audience", aud)
	}
	step := fail("token", "refused; it has no aud, and the resource is %s", resource)
	switch {
	case c.sharedClient():
		return step.fix(addAudience + " Listing its client under clients is no substitute: that id is the same at every server.")
	case c.use == "access":
		return step.fix("Cognito's access tokens have none. In the issuer's block, set preset cognito and name the app client:").line("clients", c.client)
	}
	return step.fix(addAudience)
}

// faults are the reasons for which any server would refuse the token.
func (c claims) faults(now time.Time) (steps []Step) {
	const clocks = " If the token is fresh, compare the clocks of the issuer and the server."
	at := func(date *jwt.NumericDate) string { return date.UTC().Format(time.RFC3339) }
	switch {
	case c.expires == nil:
		steps = append(steps, fail("token", "refused; it has no exp").fix("Have the issuer give its tokens an expiry."))
	case c.expires.Before(now):
		steps = append(steps, fail("token", "refused; its exp was %s, and it is now %s", at(c.expires), at(jwt.NewNumericDate(now))).fix("Get a new token."+clocks))
	}
	if c.notBefore != nil && c.notBefore.After(now) {
		steps = append(steps, fail("token", "refused; its nbf is %s, which is still to come", at(c.notBefore)).fix("Wait until then."+clocks))
	}
	if c.use == "id" {
		steps = append(steps, fail("token", "refused; it is an ID token").fix("Send the access_token of the issuer's answer."))
	}
	return steps
}
