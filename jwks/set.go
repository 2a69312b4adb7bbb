// Package jwks reads, fetches and caches an issuer's signing keys (RFC 7517).
//
// [Parse] turns a document into an immutable [Set]. A [Client] keeps an
// issuer's current Set. Either can be the key source of package verify.
//
// Usable keys have a "kid" and are Ed25519, ECDSA (P-256, P-384, P-521) or RSA
// (2048 to 8192 bits). Certificates in "x5c" and "x5u" are ignored.
package jwks

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
)

// Limits on a key set document.
const (
	MaxBytes = 1 << 20
	MaxKeys  = 1000
)

// Errors of [Set.Lookup].
var (
	ErrUnknownKey = errors.New("the key set has no key with this kid")
	ErrAlgorithm  = errors.New("the key with this kid is not for this algorithm")
)

// Set is an immutable set of public signing keys.
type Set struct {
	// byID has a storage for each kid, because keyfunc tries only the first of
	// several keys that share one.
	byID    map[string]keyfunc.Keyfunc
	count   int
	skipped []Skipped
}

// Skipped is an entry of a key set that cannot check signatures.
type Skipped struct {
	// Index is the entry's position in "keys", from 0.
	Index int
	// ID is the entry's "kid", if it has one, cut to 128 characters.
	ID string
	// Reason says what is wrong with it.
	Reason string
}

func (s Skipped) String() string {
	return fmt.Sprintf("key %d (kid %q): %s", s.Index, s.ID, s.Reason)
}

// Parse reads a JWK Set. Entries that cannot be used are left out and listed
// by [Set.Skipped], so the Set may be empty: that is how an issuer revokes
// every key. A document that is not a key set at all is an error.
func Parse(doc []byte) (*Set, error) {
	if len(doc) > MaxBytes {
		return nil, fmt.Errorf("the key set is larger than %d bytes", MaxBytes)
	}
	var top struct {
		Keys []json.RawMessage `json:"keys"`
	}
	err := json.Unmarshal(doc, &top)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("not a key set: invalid JSON at byte %d (it must be UTF-8 without a byte order mark)", syntax.Offset)
	}
	if err != nil || top.Keys == nil {
		return nil, errors.New(`not a key set: it must be a JSON object with a "keys" array`)
	}
	if len(top.Keys) > MaxKeys {
		return nil, fmt.Errorf("the key set has more than %d keys", MaxKeys)
	}

	set := &Set{byID: map[string]keyfunc.Keyfunc{}}
	nonsense := len(top.Keys) > 0
	for i, raw := range top.Keys {
		var entry keyEntry
		err := json.Unmarshal(raw, &entry)
		nonsense = nonsense && entry.Type == ""
		if err != nil {
			err = errors.New("it is not an object, or a member has the wrong type")
		} else {
			err = set.add(entry)
		}
		if err != nil {
			set.skipped = append(set.skipped, Skipped{Index: i, ID: fmt.Sprintf("%.128s", entry.ID), Reason: err.Error()})
		}
	}
	if nonsense {
		return nil, errors.New(`not a key set: no entry of "keys" has a "kty"`)
	}
	return set, nil
}

func (s *Set) add(entry keyEntry) error {
	forms, err := entry.forms()
	if err != nil {
		return err
	}
	keys, ok := s.byID[entry.ID]
	if !ok {
		if keys, err = keyfunc.New(keyfunc.Options{Storage: jwkset.NewMemoryStorage()}); err != nil {
			return err
		}
		s.byID[entry.ID] = keys
	}
	for _, form := range forms {
		if err := keys.Storage().KeyWrite(context.Background(), form); err != nil {
			return err
		}
	}
	s.count++
	return nil
}

// Lookup returns the keys with this kid that fit the algorithm; as a rule there
// is one. The error is [ErrUnknownKey] or [ErrAlgorithm].
func (s *Set) Lookup(kid, alg string) ([]crypto.PublicKey, error) {
	keys, ok := s.byID[kid]
	if !ok {
		return nil, ErrUnknownKey
	}
	// Given no kid, keyfunc returns every key of the storage that fits alg.
	found, err := keys.Keyfunc(&jwt.Token{Header: map[string]any{"alg": alg}})
	fitting, _ := found.(jwt.VerificationKeySet)
	if err != nil || alg == "" || len(fitting.Keys) == 0 {
		return nil, ErrAlgorithm
	}
	public := make([]crypto.PublicKey, len(fitting.Keys))
	for i, key := range fitting.Keys {
		public[i] = key
	}
	return public, nil
}

// KeySet returns s, which makes a fixed Set a key source like [Client].
func (s *Set) KeySet(context.Context, string) (*Set, error) { return s, nil }

// Len returns the number of usable keys.
func (s *Set) Len() int { return s.count }

// IDs returns the kids of the usable keys, sorted.
func (s *Set) IDs() []string { return slices.Sorted(maps.Keys(s.byID)) }

// Skipped returns the entries that were left out.
func (s *Set) Skipped() []Skipped { return slices.Clone(s.skipped) }

func (s *Set) has(kid string) bool { return s != nil && s.byID[kid] != nil }
