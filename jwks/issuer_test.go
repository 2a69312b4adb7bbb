package jwks

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	issuerURL    = "https://issuer.example/auth"
	metadataPath = "/auth/.well-known/openid-configuration"
	fallbackPath = "/auth/jwks"
	keysPath     = "/keys"
	keysURL      = "https://issuer.example" + keysPath
)

// answer is what a path of the issuer does. The status defaults to 200.
type answer struct {
	status int
	body   string
	delay  time.Duration
}

var (
	down    = answer{status: http.StatusInternalServerError}
	hanging = answer{delay: 24 * time.Hour}
)

func publish(kids ...string) answer {
	keys := make([]string, len(kids))
	for i, kid := range kids {
		keys[i] = edKey(kid, "")
	}
	return answer{body: document(keys...)}
}

func advertise(uri string) answer {
	return answer{body: `{"issuer":"` + issuerURL + `","jwks_uri":"` + uri + `"}`}
}

// issuer is a transport that answers in memory, so tests can use a fake clock.
type issuer struct {
	mu      sync.Mutex
	answers map[string]answer
	hits    map[string]int
}

func newIssuer() *issuer {
	return &issuer{answers: map[string]answer{keysPath: publish("a")}, hits: map[string]int{}}
}

func (i *issuer) serve(path string, a answer) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.answers[path] = a
}

func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	i.mu.Lock()
	a, ok := i.answers[r.URL.Path]
	i.hits[r.URL.Path]++
	i.mu.Unlock()
	select {
	case <-time.After(a.delay):
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	if !ok {
		w.WriteHeader(http.StatusNotFound)
	} else if a.status != 0 {
		w.WriteHeader(a.status)
	}
	_, _ = io.Copy(w, strings.NewReader(a.body))
	return w.Result(), nil
}

// rig is a Client and its issuer, under a fake clock.
type rig struct {
	*issuer
	t      *testing.T
	client *Client
}

// withRig fails if a goroutine is still blocked once fetches have had time to end.
func withRig(t *testing.T, cfg Config, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{issuer: newIssuer(), t: t}
		cfg.Issuer, cfg.Transport = issuerURL, r.issuer
		var err error
		if r.client, err = New(cfg); err != nil {
			t.Fatal(err)
		}
		defer pass(2 * DefaultTimeout)
		defer r.client.Close()
		test(r)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// ask checks the outcome ("found", "unknown" or "outage") and the wait for it.
func (r rig) ask(kid, want string, wait time.Duration) {
	r.t.Helper()
	start := time.Now()
	set, err := r.client.KeySet(r.t.Context(), kid)
	got := "unknown"
	if err != nil {
		got = "outage"
	} else if set.has(kid) {
		got = "found"
	}
	if got != want || time.Since(start) != wait {
		r.t.Errorf("kid %q: %s after %s (%v), want %s after %s", kid, got, time.Since(start), err, want, wait)
	}
}

func (r rig) wantHits(path string, want int) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hits[path] != want {
		r.t.Errorf("%s was asked %d times, want %d", path, r.hits[path], want)
	}
}
