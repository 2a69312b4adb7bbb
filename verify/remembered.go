package verify

import (
	"cmp"
	"crypto"
	"encoding/binary"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
)

// remembered is what it takes to accept a token again without its signature.
//
// It keeps no [Identity], but the text to make one from, in one block with the
// token. The collector follows every pointer of every entry in each cycle, which
// for 10,000 identities cost more than making one for each request.
type remembered struct {
	signer *signer
	// texts is the subject, client and address, then the scopes and groups, each
	// after its length in two bytes. None can be longer than a token.
	texts                        string
	notBefore, expires           int64 // in Unix microseconds
	scopes, groups               uint16
	emailVerified, groupsUnknown bool
}

// remember returns the entry for a token, and the copy of the token to store it under.
func remember(token string, id *Identity, notBefore time.Time, s *signer) (string, remembered) {
	block := append(make([]byte, 0, 2*len(token)), token...)
	for _, list := range [...][]string{{id.Subject, id.Client, id.Email}, id.Scopes, id.Groups} {
		for _, text := range list {
			block = append(binary.BigEndian.AppendUint16(block, uint16(len(text))), text...)
		}
	}
	packed := string(block)
	return packed[:len(token)], remembered{
		signer: s, texts: packed[len(token):], notBefore: notBefore.UnixMicro(), expires: id.Expires.UnixMicro(),
		scopes: uint16(len(id.Scopes)), groups: uint16(len(id.Groups)), emailVerified: id.EmailVerified, groupsUnknown: id.GroupsUnknown,
	}
}

func (r remembered) identity(token string) *Identity {
	next := func() (text string) {
		end := 2 + int(r.texts[0])<<8 + int(r.texts[1])
		text, r.texts = r.texts[2:end], r.texts[end:]
		return text
	}
	list := func(n uint16) []string {
		if n == 0 {
			return nil
		}
		items := make([]string, n)
		for i := range items {
			items[i] = next()
		}
		return items
	}
	by := r.signer.by
	id := &Identity{
		Via: ViaOAuth, Issuer: by.cfg.Issuer, EmailVerified: r.emailVerified, GroupsUnknown: r.groupsUnknown,
		Expires: time.UnixMicro(r.expires), Leeway: by.leeway,
		payload: token[strings.IndexByte(token, '.')+1 : strings.LastIndexByte(token, '.')],
	}
	id.Subject, id.Client, id.Email = next(), next(), next()
	id.ID, id.Scopes, id.Groups = cmp.Or(id.Subject, id.Client), list(r.scopes), list(r.groups)
	return id
}

// signer is a key that has signed tokens, and the verifier that found it good.
type signer struct {
	by       *JWT // several may share a memory
	kid, alg string
	key      crypto.PublicKey
	set      atomic.Pointer[jwks.Set] // the latest set known to hold key
}

// signerOf lets consecutive tokens of one key share their signer.
func (v *JWT) signerOf(t *parsed, key crypto.PublicKey, set *jwks.Set) *signer {
	s := v.lastSigner.Load()
	if s == nil || s.kid != t.kid || s.alg != t.alg || !s.is(key) {
		s = &signer{by: v, kid: t.kid, alg: t.alg, key: key}
		s.set.Store(set)
		v.lastSigner.Store(s)
	}
	return s
}

// is compares the key itself, since an issuer may reuse a kid.
func (s *signer) is(other crypto.PublicKey) bool {
	key, ok := s.key.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(other)
}

func (s *signer) isIn(set *jwks.Set) bool {
	if s.set.Load() == set {
		return true
	}
	keys, err := set.Lookup(s.kid, s.alg)
	if err != nil || !slices.ContainsFunc(keys, s.is) {
		return false
	}
	s.set.Store(set)
	return true
}
