package verify_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

func ExampleIntrospector() {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"active":%t,"aud":"https://mcp.example.com/mcp","sub":"ann"}`, r.PostFormValue("token") == "issued-token")
	}))
	introspector, err := verify.NewIntrospector(
		verify.JWTConfig{Issuer: issuer.URL, Resource: "https://mcp.example.com/mcp"},
		verify.IntrospectionConfig{URL: issuer.URL + "/introspect", ClientID: "notes", ClientSecret: "its-secret"},
	)
	if err != nil {
		log.Fatal(err)
	}
	defer issuer.Close()

	for _, token := range []string{"issued-token", "guessed-token"} {
		if who, err := introspector.Verify(context.Background(), token); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(who.Subject)
		}
	}
	// Output:
	// ann
	// inactive: the token is expired, revoked or unknown to the issuer
}
