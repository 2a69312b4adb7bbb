//go:build linux

package main

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	resource    = "https://mcp.example.com/mcp"
	staticToken = "bench-static-token-0123456789"
	people      = 10_000
)

// issuer publishes an Ed25519 and an RSA key, and signs tokens with them.
type issuer struct {
	server *httptest.Server
	keys   map[string]crypto.Signer
	rsaPEM []byte
	signed map[string][]string // by algorithm, kept between workloads
}

func newIssuer() (*issuer, error) {
	edPublic, edKey, _ := ed25519.GenerateKey(nil)
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKIXPublicKey(rsaKey.Public())
	if err != nil {
		return nil, err
	}
	i := &issuer{
		keys:   map[string]crypto.Signer{"EdDSA": edKey, "RS256": rsaKey},
		rsaPEM: pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}),
		signed: map[string][]string{},
	}
	encode := base64.RawURLEncoding.EncodeToString
	i.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/jwks" {
			_, _ = fmt.Fprintf(w, `{"keys":[{"kid":"EdDSA","alg":"EdDSA","kty":"OKP","crv":"Ed25519","x":%q},
				{"kid":"RS256","alg":"RS256","kty":"RSA","e":"AQAB","n":%q}]}`, encode(edPublic), encode(rsaKey.N.Bytes()))
			return
		}
		_, _ = fmt.Fprintf(w, `{"issuer":"%[1]s","jwks_uri":"%[1]s/jwks","authorization_endpoint":"%[1]s/authorize",
			"token_endpoint":"%[1]s/token","id_token_signing_alg_values_supported":["RS256","EdDSA"]}`, i.server.URL)
	}))
	return i, nil
}

// tokens returns n tokens, each of another person.
func (i *issuer) tokens(alg string, n int) []string {
	for person := len(i.signed[alg]); person < n; person++ {
		token := jwt.NewWithClaims(jwt.GetSigningMethod(alg), jwt.MapClaims{
			"iss": i.server.URL, "aud": resource, "iat": time.Now().Unix(), "exp": time.Now().Add(6 * time.Hour).Unix(),
			"sub": rand.Text(), "email": fmt.Sprintf("person%d@example.com", person), "email_verified": true,
			"azp": "https://claude.ai/oauth/mcp-oauth-client-metadata", "scope": "openid email notes:read", "jti": rand.Text(),
		})
		token.Header["kid"] = alg
		signed, err := token.SignedString(i.keys[alg])
		if err != nil {
			panic(err) // The keys are our own.
		}
		i.signed[alg] = append(i.signed[alg], signed)
	}
	return i.signed[alg][:n]
}
