package verify

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

// MinStaticLength is the least number of characters in a static token.
const MinStaticLength = 16

const makeOne = "make one with `openssl rand -hex 32`"

// StaticToken is a long-lived token for an automation or for emergencies.
type StaticToken struct {
	// Name becomes the identity's Via and ID.
	Name string
	// Secret is the token, or "sha256:" and its digest in hexadecimal. A token
	// under [MinStaticLength] never matches, even if given by its digest.
	Secret string
	// Scopes, Groups, Instances and Write are copied to the identity.
	Scopes, Groups, Instances []string
	Write                     bool
}

// String returns the name alone, which keeps the secret out of messages.
func (t StaticToken) String() string { return t.Name }

// swapped reports a secret in the place of the name, which errors and logs show.
func (t StaticToken) swapped() bool {
	const madeLength = 32 // Tokens that a program made are at least this long.
	name, secret := len(t.Name), len(t.Secret)
	return secret < MinStaticLength && name >= MinStaticLength || secret < name && name >= madeLength
}

// Static matches tokens against a fixed list, of which it keeps only digests.
// It is safe for concurrent use. A nil Static matches nothing.
type Static struct {
	digests    [][sha256.Size]byte
	identities []*Identity
}

// NewStatic checks tokens and returns their matcher. An error names the token
// and the remedy, never the secret.
func NewStatic(tokens []StaticToken) (*Static, error) {
	s := &Static{}
	for i, t := range tokens {
		if t.swapped() {
			return nil, fmt.Errorf("token number %d: its name looks more like a secret than its value does; "+
				"put the name first, and give it a value of %d characters or more that is longer than the name", i+1, MinStaticLength)
		}
		if err := s.add(t); err != nil {
			return nil, fmt.Errorf("token %q: %w", t.Name, err)
		}
	}
	return s, nil
}

func (s *Static) add(t StaticToken) error {
	switch {
	case t.Name == "":
		return errors.New("it needs a name")
	case strings.EqualFold(t.Name, ViaOAuth), strings.EqualFold(t.Name, ViaTrustedHeader):
		return errors.New("the name is reserved for another way to sign in; choose another")
	case slices.ContainsFunc(s.identities, func(id *Identity) bool { return id.Via == t.Name }):
		return errors.New("the name is used twice; give each token its own")
	case slices.Contains(slices.Concat(t.Scopes, t.Groups, t.Instances), ""):
		return errors.New("scopes, groups or instances has an empty value; remove it")
	case slices.ContainsFunc(t.Scopes, hasSpace):
		return errors.New("a scope holds white space; list the scopes one by one")
	}
	digest, err := secretDigest(t.Secret)
	if err != nil {
		return err
	}
	if i := slices.Index(s.digests, digest); i >= 0 {
		return fmt.Errorf("it has the same value as token %q; give each token its own", s.identities[i].Via)
	}
	s.digests = append(s.digests, digest)
	s.identities = append(s.identities, &Identity{
		Via: t.Name, ID: t.Name, Static: true, Write: t.Write,
		Scopes: slices.Clone(t.Scopes), Groups: slices.Clone(t.Groups), Instances: slices.Clone(t.Instances),
	})
	return nil
}

func secretDigest(secret string) (digest [sha256.Size]byte, err error) {
	const prefix = "sha256:"
	switch {
	case hasSpace(secret):
		return digest, errors.New("the value holds a space, a line break or an invisible character, which a Bearer header cannot carry; remove it")
	case len(secret) >= len(prefix) && strings.EqualFold(secret[:len(prefix)], prefix):
		raw, err := hex.DecodeString(secret[len(prefix):])
		if err != nil || len(raw) != sha256.Size {
			return digest, errors.New("sha256: must be followed by 64 hexadecimal digits; get them with `printf %s \"$TOKEN\" | sha256sum`")
		}
		if digest = [sha256.Size]byte(raw); digest == digestOf("") || digest == digestOf("\n") {
			return digest, errors.New("the digest is that of an empty value; " + makeOne)
		}
		return digest, nil
	case utf8.RuneCountInString(secret) < MinStaticLength:
		return digest, fmt.Errorf("the value is shorter than %d characters; %s", MinStaticLength, makeOne)
	case len(secret) > MaxTokenBytes:
		return digest, errors.New("the value is longer than 16 KiB; " + makeOne)
	}
	return digestOf(secret), nil
}

// hasSpace also finds control characters and a byte order mark.
func hasSpace(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
}

// Names returns the tokens' names, in the order in which they were given.
func (s *Static) Names() (names []string) {
	if s == nil {
		return nil
	}
	for _, id := range s.identities {
		names = append(names, id.Via)
	}
	return names
}

// Match returns the identity of the static token that equals token. It compares
// digests with every entry, so its time says nothing of any secret.
func (s *Static) Match(token string) (*Identity, bool) {
	if s == nil || len(s.digests) == 0 || len(token) < MinStaticLength || len(token) > MaxTokenBytes {
		return nil, false
	}
	digest := digestOf(token)
	found := -1
	for i := range s.digests {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], s.digests[i][:]), i, found)
	}
	if found < 0 {
		return nil, false
	}
	return s.identities[found], true
}

// digestOf hashes s in place; a conversion would copy every request's token to the heap.
func digestOf(s string) [sha256.Size]byte {
	return sha256.Sum256(unsafe.Slice(unsafe.StringData(s), len(s))) //nolint:gosec // Sum256 only reads
}
