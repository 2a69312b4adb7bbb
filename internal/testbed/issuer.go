package testbed

import (
	"net/http"
	"sync"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
)

// Client is the azp of the tokens from [Issuer.Token].
const Client = "test-client"

// Claims are changes to a token's claims. A nil value removes the claim.
type Claims map[string]any

// Issuer is the demo's issuer, running, with a counter and faults to switch on.
type Issuer struct {
	*demo.Issuer
	URL string

	mu                   sync.Mutex
	fault                http.HandlerFunc
	requests, keyFetches int
}

// NewIssuer starts an issuer.
func NewIssuer(t testing.TB) *Issuer {
	t.Helper()
	i := new(Issuer)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.URL = "http://" + Serve(t, http.HandlerFunc(i.serve))
	var err error
	i.Issuer, err = demo.NewIssuer(i.URL)
	must(t, err)
	return i
}

// Token returns a good token of [demo.Subject] for resource, with changes applied.
func (i *Issuer) Token(t testing.TB, resource string, changes Claims) string {
	t.Helper()
	claims := i.Claims(resource, Client, "")
	for name, value := range changes {
		claims[name] = value
		if value == nil {
			delete(claims, name)
		}
	}
	token, err := i.Sign(claims)
	must(t, err)
	return token
}

// Requests returns how many requests have come, failed ones included.
func (i *Issuer) Requests() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.requests
}

// KeyFetches returns how many of the requests were for the key set.
func (i *Issuer) KeyFetches() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.keyFetches
}

// Fail gives every request from now on that answer.
func (i *Issuer) Fail(answer http.HandlerFunc) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.fault = answer
}

// Down drops every request from now on.
func (i *Issuer) Down() {
	i.Fail(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
}

// Hang leaves every request from now on waiting until its sender gives up.
func (i *Issuer) Hang() {
	i.Fail(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
}

// Up ends the fault.
func (i *Issuer) Up() { i.Fail(nil) }

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	i.requests++
	if r.URL.Path == "/jwks" {
		i.keyFetches++
	}
	answer := i.fault
	if answer == nil {
		answer = i.ServeHTTP
	}
	i.mu.Unlock()
	answer(w, r)
}
