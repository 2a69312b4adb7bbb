package verify

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"
)

// parsed is a well-formed token of which nothing is trusted yet.
type parsed struct {
	text      string
	header    claims
	alg, kid  string
	method    jwt.SigningMethod // nil for an unknown alg
	claims    claims
	signed    string // the text that the signature covers
	signature []byte
}

// Strict decoding gives each signature one spelling (RFC 4648 section 3.5).
var parser = jwt.NewParser(jwt.WithStrictDecoding())

func checkLength(token string) error {
	if len(token) > MaxTokenBytes {
		return refuse(ReasonMalformed, "the token is longer than 16 KiB; have the issuer put fewer claims in it")
	}
	return nil
}

// parse uses golang-jwt to decode only. Its own checks come in another order,
// overflow on large dates and quote the token in their errors.
func parse(token string) (*parsed, error) {
	if strings.Count(token, ".") == 4 {
		return nil, refuse(ReasonMalformed, "the token has five parts, so it is encrypted or opaque; have the issuer send a signed JWT (at Auth0, turn on the Resource Parameter Compatibility Profile), or add introspection")
	}
	notJWT := func() error {
		return refuse(ReasonMalformed, "the token is not a signed JWT; it may be opaque (which needs introspection), cut short or a mistyped static token")
	}
	// Even strict base64 decoding skips line breaks.
	if strings.Contains(token, "\n") || strings.Contains(token, "\r") {
		return nil, notJWT()
	}
	// A map, unlike a struct, does not take "EXP" for "exp".
	body := jwt.MapClaims{}
	t, parts, err := parser.ParseUnverified(token, body)
	if errors.Is(err, jwt.ErrTokenUnverifiable) {
		// The algorithm is unknown, which is not the first rule.
		t.Signature, err = parser.DecodeSegment(parts[2])
	}
	if err != nil || !isUTF8Object(parts[0]) || !isUTF8Object(parts[1]) {
		return nil, notJWT()
	}
	header := claims(t.Header)
	return &parsed{
		text: token, header: header, alg: header.text("alg"), kid: header.text("kid"), method: t.Method,
		claims: claims(body),
		signed: token[:len(token)-len(parts[2])-1], signature: t.Signature,
	}, nil
}

// isUTF8Object refuses what encoding/json lets through: null, and invalid
// bytes, which it replaces so that two subjects would become one.
func isUTF8Object(segment string) bool {
	raw, err := base64.RawURLEncoding.DecodeString(segment)
	return err == nil && utf8.Valid(raw) && bytes.HasPrefix(bytes.TrimSpace(raw), []byte("{"))
}

// checkBearer refuses tokens that the issuer made for another use.
func checkBearer(c claims, otherType bool) error {
	if otherType {
		return refuse(ReasonTyp, "the client sent an ID, refresh, logout or other token in place of its access token")
	}
	if c["cnf"] != nil || strings.EqualFold(c.text("token_type"), "DPoP") {
		return refuse(ReasonCnf, "turn off DPoP or certificate binding for this client at the issuer") // RFC 9449 section 7.2
	}
	return nil
}

// isOtherType goes by what a token says of itself. "at+jwt" cannot be demanded,
// since most issuers do not send it.
func isOtherType(t *parsed) bool {
	typ := strings.TrimPrefix(strings.ToLower(t.header.text("typ")), "application/")
	if strings.HasSuffix(typ, "+jwt") && typ != "at+jwt" { // RFC 8725 section 3.11
		return true
	}
	// Keycloak says it in the payload's "typ", Cognito in "token_use".
	return namesOtherType(typ) || namesOtherType(t.claims.text("typ")) || namesOtherType(t.claims.text("token_use")) ||
		t.claims.at("events", "http://schemas.openid.net/event/backchannel-logout") != nil
}

func namesOtherType(kind string) bool {
	switch strings.ToLower(kind) {
	case "id", "id_token", "logout", "refresh", "offline":
		return true
	}
	return false
}
