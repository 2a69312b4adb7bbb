package fetch

import (
	"net"
	"net/http"
	"strings"
	"testing"
)

// A URL that passes is judged by the host that net/http would dial.
func FuzzCheckURL(f *testing.F) {
	for _, raw := range []string{
		"https://a.example/jwks?key=1", "http://127.0.0.1:80/", "http://[::1%25lo]/", "HTTP://LOCALHOST:1",
		"http://localhost.a.example", "http://localhost:1@a.example", "http://[::ffff:127.0.0.1]", "http://[localhost:1]:2",
	} {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if CheckURL(raw, false) != nil {
			return
		}
		req, err := http.NewRequest("GET", raw, nil)
		if err != nil {
			t.Fatalf("%q passes, but: %v", raw, err)
		}
		host := req.URL.Hostname()
		address, _, _ := strings.Cut(host, "%")
		local := strings.EqualFold(host, "localhost") || net.ParseIP(address).IsLoopback()
		if req.URL.User != nil || host == "" || req.URL.Scheme != "https" && (req.URL.Scheme != "http" || !local) {
			t.Fatalf("%q passes, with the host %q", raw, host)
		}
		if shown := display(req.URL); strings.ContainsAny(shown, "?#") {
			t.Fatalf("%q is shown as %q", raw, shown)
		}
	})
}
