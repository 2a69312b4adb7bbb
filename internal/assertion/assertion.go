// Package assertion states a caller's identity in a short-lived JWT, for
// upstreams that would rather check a signature than trust a header.
package assertion

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/keyring"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/striped"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

const (
	// IssuerPath follows the resource's origin in an assertion's iss.
	IssuerPath = "/.well-known/mcp-auth"
	// KeysPath is where the key set is published.
	KeysPath = IssuerPath + "/jwks"

	lifetime = 5 * time.Minute
	// reuse leaves every assertion at least a minute of life when it is sent.
	reuse = lifetime - time.Minute
	// maxBatchBytes bounds the kept assertions: about 40,000 ordinary callers.
	maxBatchBytes = 32 << 20
)

// Key is a public key, as RFC 8037 spells it.
type Key struct {
	Type      string `json:"kty"`
	Curve     string `json:"crv"`
	X         string `json:"x"`
	ID        string `json:"kid"`
	Algorithm string `json:"alg"`
	Use       string `json:"use"`
}

// Signer signs the assertions of one resource. It is safe for concurrent use.
type Signer struct {
	issuer, audience string
	private          ed25519.PrivateKey
	public           []Key
	batch            atomic.Pointer[batch]
}

// batch holds assertions that all have the same lifetime, so that they are
// dropped together and none needs to be tracked.
type batch struct {
	issued  time.Time
	headers striped.Map[string] // by contentKey
	bytes   atomic.Int64
}

// NewSigner returns a Signer that signs with the first secret, and publishes
// the keys of all.
func NewSigner(origin, resource string, secrets []keyring.Secret) *Signer {
	s := &Signer{issuer: origin + IssuerPath, audience: resource}
	for _, secret := range secrets {
		private := ed25519.NewKeyFromSeed(secret.Derive("assertion"))
		if s.private == nil {
			s.private = private
		}
		x := base64.RawURLEncoding.EncodeToString(private.Public().(ed25519.PublicKey))
		thumbprint := sha256.Sum256([]byte(`{"crv":"Ed25519","kty":"OKP","x":"` + x + `"}`)) // RFC 7638
		s.public = append(s.public, Key{"OKP", "Ed25519", x, base64.RawURLEncoding.EncodeToString(thumbprint[:]), "EdDSA", "sig"})
	}
	s.batch.Store(new(batch))
	return s
}

// KeySet returns the JWK Set of the signers, each key once.
func KeySet(signers []*Signer) []byte {
	var set struct {
		Keys []Key `json:"keys"`
	}
	for _, s := range signers {
		for _, key := range s.public {
			if !slices.Contains(set.Keys, key) {
				set.Keys = append(set.Keys, key)
			}
		}
	}
	document, _ := json.Marshal(set)
	return document
}

// Authorization returns "Bearer " and the assertion for who.
func (s *Signer) Authorization(who *verify.Identity, now time.Time) string {
	b := s.batch.Load()
	// Truncate drops the monotonic reading, so this follows the wall clock, as exp does.
	if age := now.Sub(b.issued); age >= reuse || age < -time.Minute || b.bytes.Load() > maxBatchBytes {
		s.batch.CompareAndSwap(b, &batch{issued: now.Truncate(time.Second)})
		b = s.batch.Load()
	}
	key := contentKey(who)
	if header, ok := b.headers.Load(key); ok {
		return header
	}
	both := key + "Bearer " + s.sign(who, b.issued) // One object for the collector.
	header := both[len(key):]
	b.headers.Add(both[:len(key)], header)
	b.bytes.Add(int64(len(both)))
	return header
}

type claims struct {
	jwt.RegisteredClaims
	// Audience is a string, which more verifiers read than an array.
	Audience      string   `json:"aud"`
	Via           string   `json:"via"`
	IDP           string   `json:"idp,omitempty"`
	Email         string   `json:"email,omitempty"`
	EmailVerified *bool    `json:"email_verified,omitempty"`
	Client        string   `json:"azp,omitempty"`
	Scope         string   `json:"scope,omitempty"`
	Groups        []string `json:"groups,omitempty"`
	Instances     []string `json:"instances,omitempty"`
	Write         bool     `json:"write,omitempty"`
}

// contentKey covers everything of who that goes into the claims.
func contentKey(who *verify.Identity) string {
	key := strconv.AppendBool(strconv.AppendBool(make([]byte, 0, 512), who.EmailVerified), who.Write)
	for _, list := range [...][]string{{who.Via, who.Issuer, who.ID, who.Email, who.Client}, who.Scopes, who.Groups, who.Instances} {
		key = binary.AppendUvarint(key, uint64(len(list)))
		for _, item := range list {
			key = append(binary.AppendUvarint(key, uint64(len(item))), item...)
		}
	}
	return string(key)
}

func (s *Signer) sign(who *verify.Identity, issued time.Time) string {
	c := claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer: s.issuer, Subject: who.ID,
			IssuedAt: jwt.NewNumericDate(issued), ExpiresAt: jwt.NewNumericDate(issued.Add(lifetime)),
		},
		Audience: s.audience, Via: who.Via, IDP: who.Issuer, Email: who.Email, Client: who.Client,
		Scope: strings.Join(who.Scopes, " "), Groups: who.Groups, Instances: who.Instances, Write: who.Write,
	}
	if who.Email != "" {
		c.EmailVerified = &who.EmailVerified
	}
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, c)
	token.Header["kid"] = s.public[0].ID
	signed, err := token.SignedString(s.private)
	if err != nil {
		panic(err) // The claims are plain values, and the key fits the method.
	}
	return signed
}
