package verify_test

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

func ExampleJWT() {
	// This key stands in for an issuer. For a real one, use jwks.New.
	public, private, _ := ed25519.GenerateKey(nil)
	keys, err := jwks.Parse(fmt.Appendf(nil, `{"keys":[{"kid":"1","kty":"OKP","crv":"Ed25519","x":%q}]}`,
		base64.RawURLEncoding.EncodeToString(public)))
	if err != nil {
		panic(err)
	}
	verifier, err := verify.NewJWT(verify.JWTConfig{
		Issuer:   "https://auth.example.com",
		Resource: "https://mcp.example.com/mcp",
		Keys:     keys,
	})
	if err != nil {
		panic(err)
	}

	for _, audience := range []string{"https://mcp.example.com/mcp", "https://other.example.com"} {
		token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
			"iss": "https://auth.example.com", "aud": audience, "exp": time.Now().Add(time.Hour).Unix(),
			"sub": "u1", "scope": "notes:read",
		})
		token.Header["kid"] = "1"
		signed, _ := token.SignedString(private)

		caller, err := verifier.Verify(context.Background(), signed)
		if refusal, ok := errors.AsType[*verify.Error](err); ok {
			fmt.Printf("%v (got %s)\n", refusal, refusal.Got)
			continue
		}
		fmt.Println(caller.ID, "lacks", caller.MissingScopes([]string{"notes:read", "notes:write"}))
	}
	// Output:
	// u1 lacks [notes:write]
	// aud: the token is not meant for this resource (got https://other.example.com)
}

func ExampleStatic() {
	tokens, err := verify.NewStatic([]verify.StaticToken{
		{Name: "backup", Secret: "an-example-not-a-secret", Instances: []string{"eu"}},
	})
	if err != nil {
		panic(err)
	}
	if caller, ok := tokens.Match("an-example-not-a-secret"); ok {
		fmt.Println(caller.Via, caller.Instances, caller.Write)
	}
	// Output: backup [eu] false
}
