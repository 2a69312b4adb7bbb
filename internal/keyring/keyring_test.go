package keyring

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/caddyserver/certmagic"
	"golang.org/x/sync/errgroup"
)

// Keys that releases have stored must open, and derive the same, for ever.
func TestFormatVersion1(t *testing.T) {
	storage := &certmagic.FileStorage{Path: t.TempDir()}
	const stored = `{"version":1,"key":"AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="}`
	if err := storage.Store(t.Context(), "mcp_auth/key.json", []byte(stored+"\r\n")); err != nil {
		t.Fatal(err)
	}
	secret, created, err := FromStorage(t.Context(), storage)
	if err != nil || created {
		t.Fatalf("created %t, %v", created, err)
	}
	// From: openssl kdf -keylen 32 -kdfopt digest:SHA256 -kdfopt hexkey:0001…1f -kdfopt 'info:caddy-mcp-auth v1 session id' HKDF
	if got := hex.EncodeToString(secret.Derive("session id")); got != "ec1ce017ba6b61e6663c4ff1a9374e06339abc3efb4e247d0abb8988e1f8fb27" {
		t.Errorf("derived %s", got)
	}
}

func TestInstancesThatStartTogetherMakeOneKey(t *testing.T) {
	dir := t.TempDir()
	var secrets [3]Secret
	var group errgroup.Group
	for i := range secrets {
		group.Go(func() (err error) {
			secrets[i], _, err = FromStorage(t.Context(), &certmagic.FileStorage{Path: dir})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	if len(secrets[0]) != keySize || !bytes.Equal(secrets[0], secrets[1]) || !bytes.Equal(secrets[0], secrets[2]) {
		t.Error("the instances have different keys")
	}
}

func TestAnUnreadableKeyIsNeverReplaced(t *testing.T) {
	for content, want := range map[string]string{
		"": "damaged", `{"version":1,"key":"c2hvcnQ="}`: "damaged", `{"version":1,"key":"c2hvcnQ`: "damaged", `{"version":2,"key":{}}`: "newer release",
	} {
		storage := &certmagic.FileStorage{Path: t.TempDir()}
		if err := storage.Store(t.Context(), StorageKey, []byte(content)); err != nil {
			t.Fatal(err)
		}
		_, _, err := FromStorage(t.Context(), storage)
		after, _ := storage.Load(t.Context(), StorageKey)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "c2hv") || string(after) != content {
			t.Errorf("%s: %v, and the storage has %s", content, err, after)
		}
	}
}

type readOnly struct{ Storage }

func (readOnly) Store(context.Context, string, []byte) error { return errors.ErrUnsupported }

func TestAKeyThatCannotBeStoredIsNotUsed(t *testing.T) {
	secret, _, err := FromStorage(t.Context(), readOnly{&certmagic.FileStorage{Path: t.TempDir()}})
	if secret != nil || !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got a key of %d bytes, and %v", len(secret), err)
	}
}
