package jwks_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/caddymcpauth/caddy-mcp-auth/jwks"
)

const published = `{"keys": [
	{"kid": "2027-01", "kty": "OKP", "crv": "Ed25519", "x": "EQJzT9F9zBMswMy4EPoPbCgXonQs3gwfNo2V4Q1jUmk"},
	{"kid": "legacy", "kty": "oct", "k": "c2VjcmV0"}
]}`

func ExampleParse() {
	set, err := jwks.Parse([]byte(published))
	if err != nil {
		panic(err)
	}
	fmt.Println(set.IDs())
	fmt.Println(set.Skipped()[0])
	// Output:
	// [2027-01]
	// key 1 (kid "legacy"): it is a shared secret; only public keys are used
}

func ExampleClient() {
	// This issuer has no metadata, so its keys are looked for at /jwks.
	mux := http.NewServeMux()
	mux.HandleFunc("GET /jwks", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, published) })
	issuer := httptest.NewServer(mux)
	defer issuer.Close()

	client, err := jwks.New(jwks.Config{Issuer: issuer.URL})
	if err != nil {
		panic(err)
	}
	defer client.Close()

	for range 3 {
		set, err := client.KeySet(context.Background(), "2027-01")
		if err != nil {
			panic(err)
		}
		fmt.Println(set.IDs(), "after", client.State().Fetches, "fetch")
	}
	// Output:
	// [2027-01] after 1 fetch
	// [2027-01] after 1 fetch
	// [2027-01] after 1 fetch
}
