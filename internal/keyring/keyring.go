// Package keyring provides the master secret that session ids and assertions
// depend on, and derives a separate key for each purpose from it.
package keyring

import (
	"context"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
)

const (
	// StorageKey names the stored secret, and its lock.
	StorageKey = "mcp_auth/key.json"
	// MinLength is the least number of characters in a configured secret.
	MinLength = 32

	formatVersion = 1
	keySize       = 32
)

// Secret is a master secret.
type Secret []byte

// String keeps the secret out of messages.
func (Secret) String() string { return "REDACTED" }

// Derive returns the 32-byte key for one purpose (RFC 5869).
func (s Secret) Derive(purpose string) []byte {
	key, err := hkdf.Key(sha256.New, []byte(s), nil, "caddy-mcp-auth v1 "+purpose, keySize)
	if err != nil {
		panic(err) // Only for a size that SHA-256 cannot give.
	}
	return key
}

// Storage is the part of Caddy's storage that is needed here.
type Storage interface {
	Load(ctx context.Context, key string) ([]byte, error)
	Store(ctx context.Context, key string, value []byte) error
	Lock(ctx context.Context, name string) error
	Unlock(ctx context.Context, name string) error
}

type stored struct {
	Version int    `json:"version"`
	Key     []byte `json:"key"`
}

// FromStorage returns the stored secret. If there is none it makes one under
// the storage's lock, so that all instances end up with the same. A secret that
// cannot be read is never replaced.
func FromStorage(ctx context.Context, storage Storage) (secret Secret, created bool, err error) {
	if secret, err = load(ctx, storage); !errors.Is(err, fs.ErrNotExist) {
		return secret, false, err
	}
	if err := storage.Lock(ctx, StorageKey); err != nil {
		return nil, false, fmt.Errorf("locking %s: %w", StorageKey, err)
	}
	defer storage.Unlock(context.WithoutCancel(ctx), StorageKey) //nolint:errcheck // A lock that stays goes stale.
	if secret, err = load(ctx, storage); !errors.Is(err, fs.ErrNotExist) {
		return secret, false, err
	}

	fresh := stored{Version: formatVersion, Key: make([]byte, keySize)}
	_, _ = rand.Read(fresh.Key) // It never fails.
	content, _ := json.Marshal(fresh)
	if err := storage.Store(ctx, StorageKey, content); err != nil {
		return nil, false, fmt.Errorf("writing %s: %w", StorageKey, err)
	}
	// What counts is what the next instance will read.
	secret, err = load(ctx, storage)
	return secret, err == nil, err
}

func load(ctx context.Context, storage Storage) (Secret, error) {
	content, err := storage.Load(ctx, StorageKey)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", StorageKey, err)
	}
	var s stored
	// The decoder's error could quote the key.
	switch undecodable := json.Unmarshal(content, &s) != nil; {
	case s.Version > formatVersion:
		return nil, fmt.Errorf("%s has format version %d, from a newer release; upgrade", StorageKey, s.Version)
	case undecodable || s.Version != formatVersion || len(s.Key) != keySize:
		return nil, fmt.Errorf("%s is damaged; restore it, or delete it to end all sessions", StorageKey)
	}
	return s.Key, nil
}
