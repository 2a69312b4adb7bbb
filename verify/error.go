package verify

import (
	"slices"
	"strings"
)

// Reason names the rule that a token failed. The set is closed, so a Reason is
// safe in a log, a header or a metric label.
type Reason string

// The reasons, in the order in which [JWT.Verify] checks for them.
const (
	ReasonMalformed Reason = "malformed"
	ReasonAlg       Reason = "alg"
	ReasonCrit      Reason = "crit"
	ReasonJWKS      Reason = "jwks"
	ReasonKID       Reason = "kid"
	ReasonSignature Reason = "signature"
	ReasonIss       Reason = "iss"
	ReasonAud       Reason = "aud"
	ReasonExp       Reason = "exp"
	ReasonNbf       Reason = "nbf"
	ReasonTyp       Reason = "typ"
	ReasonCnf       Reason = "cnf"
	ReasonSub       Reason = "sub"
	ReasonClient    Reason = "client"
)

// The further reasons of an [Introspector].
const (
	ReasonIntrospection Reason = "introspection"
	ReasonInactive      Reason = "inactive"
)

var claimChecks = []Reason{ReasonIss, ReasonAud, ReasonExp, ReasonNbf, ReasonTyp, ReasonCnf, ReasonSub, ReasonClient}

// JWTChecks lists what [JWT.Verify] checks, in order, each by the Reason that its
// failure has. The checks before a refusal's Reason passed, and those after it
// were not made, except that a key which does not fit the algorithm is [ReasonAlg].
func JWTChecks() []Reason {
	return slices.Concat([]Reason{ReasonMalformed, ReasonAlg, ReasonCrit, ReasonJWKS, ReasonKID, ReasonSignature}, claimChecks)
}

var descriptions = map[Reason]string{
	ReasonMalformed: "the token is malformed",
	ReasonAlg:       "the token's signature algorithm is not accepted",
	ReasonCrit:      "the token needs an extension that is not supported",
	ReasonJWKS:      "the issuer's keys could not be fetched",
	ReasonKID:       "the token does not name a known signing key",
	ReasonSignature: "the token's signature is not valid",
	ReasonIss:       "the token is from another issuer",
	ReasonAud:       "the token is not meant for this resource",
	ReasonExp:       "the token has expired or has no expiry",
	ReasonNbf:       "the token is not valid yet",
	ReasonTyp:       "the token is not an access token",
	ReasonCnf:       "the token is bound to its sender and is not a bearer token",
	ReasonSub:       "the token names no usable subject or client",
	ReasonClient:    "the token was issued to a client that is not allowed",

	ReasonIntrospection: "the issuer could not be asked about the token",
	ReasonInactive:      "the token is expired, revoked or unknown to the issuer",
}

// Description is a fixed phrase for the client. It holds only characters that
// RFC 6750 section 3 allows in error_description.
func (r Reason) Description() string {
	if text, ok := descriptions[r]; ok {
		return text
	}
	return "the token is not valid"
}

// Unavailable reports that the token could not be judged, because the issuer
// could not be asked. That calls for status 503: a new token would not help.
func (r Reason) Unavailable() bool { return r == ReasonJWKS || r == ReasonIntrospection }

// Error is a refused token. Clients get Reason alone; the other fields are for
// the operator's log.
type Error struct {
	Reason Reason
	// Got is the token's value and Want the accepted ones, for [ReasonIss],
	// [ReasonAud] and [ReasonClient], each cut to about 512 bytes. For
	// [ReasonExp] and [ReasonNbf] they are its limit, with leeway, and the time.
	Got, Want string
	// Hint names the likely cause or the remedy. It holds nothing from the token.
	Hint string
	// Err is why the issuer could not be asked, when Reason is unavailable.
	Err error
}

// Error returns the reason and its description, and nothing from the token.
func (e *Error) Error() string { return string(e.Reason) + ": " + e.Reason.Description() }

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

func refuse(reason Reason, hint string) *Error { return &Error{Reason: reason, Hint: hint} }

func mismatch(reason Reason, got, want []string, hint string) *Error {
	return &Error{Reason: reason, Got: shown(got), Want: shown(want), Hint: hint}
}

const maxShown = 512

func shown(values []string) string {
	text := strings.Join(values, ", ")
	if len(text) > maxShown {
		return strings.ToValidUTF8(text[:maxShown], "") + "…"
	}
	return text
}
