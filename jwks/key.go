package jwks

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"errors"
	"fmt"
	"slices"

	"github.com/MicahParks/jwkset"
)

// RFC 7518 section 3.3 sets the lower bound. The upper one bounds what a
// forged token can cost.
const minRSABits, maxRSABits = 2048, 8192

// Algorithms lists the signature algorithms that a key can be used with.
func Algorithms() []string {
	return append([]string{"EdDSA", "ES256", "ES384", "ES512"}, rsaAlgorithms()...)
}

func rsaAlgorithms() []string {
	return []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
}

// keyEntry is the members of a JWK that decide whether and how it is used.
// Others are not read, so an odd certificate cannot spoil a good key.
type keyEntry struct {
	Type    string   `json:"kty"`
	ID      string   `json:"kid"`
	Alg     string   `json:"alg"`
	Use     string   `json:"use"`
	Ops     []string `json:"key_ops"`
	Curve   string   `json:"crv"`
	X       string   `json:"x"`
	Y       string   `json:"y"`
	N       string   `json:"n"`
	E       string   `json:"e"`
	Private string   `json:"d"`
	Prime   string   `json:"p"`
}

// forms returns the key once for each algorithm that it may be used with.
func (e keyEntry) forms() ([]jwkset.JWK, error) {
	switch {
	case e.Type == "oct":
		return nil, errors.New("it is a shared secret; only public keys are used")
	case e.Private != "" || e.Prime != "":
		return nil, errors.New("it is published with its private part, so anyone could sign with it")
	case e.ID == "":
		return nil, errors.New(`it has no "kid"`)
	case e.Use != "" && e.Use != "sig", e.Ops != nil && !slices.Contains(e.Ops, "verify"):
		return nil, errors.New(`its "use" or "key_ops" is not for checking signatures`)
	}
	key, err := e.parse("")
	if err != nil {
		return nil, err
	}
	algs, err := fittingAlgorithms(key)
	if err != nil {
		return nil, err
	}
	if alg := e.Alg; alg != "" {
		if alg == "Ed25519" { // RFC 9864's name for EdDSA on this curve
			alg = "EdDSA"
		}
		if !slices.Contains(algs, alg) {
			return nil, fmt.Errorf(`its "alg" %.32q is not a signature algorithm for this key`, e.Alg)
		}
		algs = []string{alg}
	}
	forms := make([]jwkset.JWK, len(algs))
	for i, alg := range algs {
		if forms[i], err = e.parse(alg); err != nil {
			return nil, err
		}
	}
	return forms, nil
}

func (e keyEntry) parse(alg string) (jwkset.JWK, error) {
	key, err := jwkset.NewJWKFromMarshal(jwkset.JWKMarshal{
		KTY: jwkset.KTY(e.Type), KID: e.ID, ALG: jwkset.ALG(alg),
		CRV: jwkset.CRV(e.Curve), X: e.X, Y: e.Y, N: e.N, E: e.E,
	}, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{})
	if errors.Is(err, jwkset.ErrUnsupportedKey) {
		return key, fmt.Errorf("its type %.32q or curve %.32q is not supported", e.Type, e.Curve)
	}
	if err != nil {
		return key, errors.New("its key material is incomplete or invalid")
	}
	return key, nil
}

func fittingAlgorithms(jwk jwkset.JWK) ([]string, error) {
	switch key := jwk.Key().(type) {
	case ed25519.PublicKey:
		return []string{"EdDSA"}, nil
	case *ecdsa.PublicKey:
		// ES512 goes with P-521 (RFC 7518 section 3.4).
		return []string{fmt.Sprint("ES", min(key.Params().BitSize, 512))}, nil
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < minRSABits || bits > maxRSABits {
			return nil, fmt.Errorf("it has %d bits; RSA keys need %d to %d", bits, minRSABits, maxRSABits)
		}
		return rsaAlgorithms(), nil
	}
	return nil, errors.New("its curve is not for signatures")
}
