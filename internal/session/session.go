// Package session binds an upstream's sessions to the caller that opened them,
// with no table: what the client holds carries the proof.
package session

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash"
	"sync"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/keyring"
)

// Header carries the session id of Streamable HTTP.
const Header = "Mcp-Session-Id"

// MaxLength is the length of the longest session id or message URL that a
// client may present.
const MaxLength = 16 << 10

// Why a session is not the caller's.
var (
	ErrUnbound     = errors.New("the session id was not issued through mcp_auth")
	ErrOtherKey    = errors.New("the session id was made under another key")
	ErrOtherCaller = errors.New("the session id belongs to another caller or resource, or was altered")
)

// A bound id is the upstream's id, a dot, and in base64url the key's name and a
// truncated HMAC. 21 bytes leave no spare bits, so each has one spelling.
const (
	nameSize  = 5
	macSize   = 16
	tagLength = (nameSize + macSize) / 3 * 4
)

var encoding = base64.RawURLEncoding.Strict()

// Binder binds the sessions of one resource. It is safe for concurrent use.
type Binder struct {
	resource string
	keys     []*key // The first one binds.
}

type key struct {
	name   [nameSize]byte
	macs   sync.Pool // of *macState
	cipher cipher.AEAD
}

type macState struct {
	hash   hash.Hash
	buffer []byte
}

// NewBinder returns a Binder that binds with the first secret, and accepts
// sessions bound with any of them.
func NewBinder(resource string, secrets []keyring.Secret) *Binder {
	b := &Binder{resource: resource}
	for _, secret := range secrets {
		macKey := secret.Derive("session id")
		k := &key{name: [nameSize]byte(secret.Derive("session key name"))}
		k.macs.New = func() any { return &macState{hash: hmac.New(sha256.New, macKey)} }
		// Neither fails for a key of 32 bytes.
		block, _ := aes.NewCipher(secret.Derive("message url"))
		k.cipher, _ = cipher.NewGCMWithRandomNonce(block)
		b.keys = append(b.keys, k)
	}
	return b
}

// owner appends whom a session belongs to, such that no two owners read alike.
func (b *Binder) owner(dst []byte, caller string) []byte {
	dst = append(binary.AppendUvarint(dst, uint64(len(b.resource))), b.resource...)
	return append(binary.AppendUvarint(dst, uint64(len(caller))), caller...)
}

func (b *Binder) tag(k *key, caller, id string) (tag [nameSize + macSize]byte) {
	state := k.macs.Get().(*macState)
	defer k.macs.Put(state)
	state.buffer = append(b.owner(state.buffer[:0], caller), id...)
	state.hash.Reset()
	state.hash.Write(state.buffer)
	copy(tag[copy(tag[:], k.name[:]):], state.hash.Sum(state.buffer[:0]))
	return tag
}

func (b *Binder) keyNamed(name []byte) *key {
	for _, k := range b.keys {
		if k.name == [nameSize]byte(name) {
			return k
		}
	}
	return nil
}

// Bind returns the session id that the caller gets for the upstream's.
func (b *Binder) Bind(caller, id string) string {
	tag := b.tag(b.keys[0], caller, id)
	return id + "." + encoding.EncodeToString(tag[:])
}

// Open returns the upstream's id, if the session is the caller's.
func (b *Binder) Open(caller, bound string) (string, error) {
	dot := len(bound) - tagLength - 1
	if dot < 1 || bound[dot] != '.' || len(bound) > MaxLength {
		return "", ErrUnbound
	}
	var given [nameSize + macSize]byte
	if n, err := encoding.Decode(given[:], []byte(bound[dot+1:])); err != nil || n != len(given) {
		return "", ErrUnbound
	}
	k := b.keyNamed(given[:])
	if k == nil {
		return "", ErrOtherKey
	}
	if want := b.tag(k, caller, bound[:dot]); !hmac.Equal(given[:], want[:]) {
		return "", ErrOtherCaller
	}
	return bound[:dot], nil
}
