package session

import (
	"net/url"
	"slices"
	"strings"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/credential"
)

// In HTTP+SSE the session is the message URL, and only the upstream knows which
// part of it. So that part is encrypted: with a signature, whoever saw the URL
// could cut the signature off and pass for a request without a session.
const sealedParameter = "mcp_session"

// sessionParameters are how the official SDKs name a session in a query.
var sessionParameters = []string{"sessionId", "session_id"}

// Seal returns the message URL that the caller gets for the upstream's. Where
// the session is known to be in the query, the path stays visible, so that
// routes can match it. Otherwise all is sealed, relative to the stream's own URL.
func (b *Binder) Seal(caller, endpoint string) string {
	visible, hidden := "", endpoint
	path, query, _ := strings.Cut(endpoint, "?")
	if _, named := credential.TakeParameters(query, sessionParameters...); named != nil {
		visible, hidden = path, "?"+query
	}
	k := b.keys[0]
	sealed := k.cipher.Seal(slices.Clone(k.name[:]), nil, []byte(hidden), b.owner(nil, caller))
	return visible + "?" + sealedParameter + "=" + encoding.EncodeToString(sealed)
}

// TakeSealed separates the sealed part of a message URL from the rest of a
// query. It fails where the query names an upstream's session in the clear.
func TakeSealed(query string) (rest, sealed string, err error) {
	rest, values := credential.TakeParameters(query, sealedParameter)
	if _, bare := credential.TakeParameters(rest, sessionParameters...); bare != nil || len(values) > 1 {
		return "", "", ErrUnbound
	}
	if values == nil {
		return query, "", nil
	}
	return rest, values[0], nil
}

// Unseal returns the hidden part of a message URL, if it is the caller's: a
// query, or a reference to resolve against the stream's URL.
func (b *Binder) Unseal(caller, sealed string) (*url.URL, error) {
	if len(sealed) > MaxLength {
		return nil, ErrUnbound
	}
	raw, err := encoding.DecodeString(sealed)
	if err != nil || len(raw) < nameSize {
		return nil, ErrUnbound
	}
	k := b.keyNamed(raw)
	if k == nil {
		return nil, ErrOtherKey
	}
	hidden, err := k.cipher.Open(nil, nil, raw[nameSize:], b.owner(nil, caller))
	if err != nil {
		return nil, ErrOtherCaller
	}
	u, err := url.Parse(string(hidden))
	if err != nil {
		return nil, ErrUnbound
	}
	return u, nil
}
