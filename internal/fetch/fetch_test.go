package fetch

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func TestCheckURL(t *testing.T) {
	const always, withAllowHTTP, never = 0, 1, 2
	for raw, want := range map[string]int{
		"https://a.example/x?y": always, "HTTPS://a.example": always,
		"http://localhost:1/x": always, "http://127.0.0.2": always, "http://[::1]:1": always,
		"http://a.example": withAllowHTTP, "http://localhost.a.example": withAllowHTTP,
		"http://127.0.0.1.a.example": withAllowHTTP, "http://a.localhost": withAllowHTTP,
		"": never, "a.example": never, "https://": never, "https://:1": never, "ftp://localhost": never,
		"https://u:hunter2@a.example": never, "https://u:hunter2@a b": never,
	} {
		strict, lax := CheckURL(raw, false), CheckURL(raw, true)
		if (strict == nil) != (want == always) || (lax == nil) != (want != never) || errors.Is(strict, ErrPlainHTTP) != (want == withAllowHTTP) {
			t.Errorf("%q: got %v, and with allowHTTP %v", raw, strict, lax)
		}
		if strings.Contains(fmt.Sprint(strict, lax), "hunter2") {
			t.Errorf("%q: the error shows the password", raw)
		}
	}
}

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"LocalHost": true, "localhost:80": true, "::1": true, "[::1]": true, "[::1]:80": true, "127.0.0.1:80": true,
		"": false, "0.0.0.0": false, "192.0.2.1": false, "notlocalhost": false,
	} {
		if IsLoopback(host) != want {
			t.Errorf("IsLoopback(%q) = %t", host, !want)
		}
	}
}

func TestSizeCapCountsInflatedBytes(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = z.Write(make([]byte, 1000))
		_ = z.Close()
	})
	if body, err := (Client{MaxBytes: 1000}).Get(t.Context(), server.URL); err != nil || len(body) != 1000 {
		t.Errorf("at the cap: %d bytes, %v", len(body), err)
	}
	if _, err := (Client{MaxBytes: 999}).Get(t.Context(), server.URL); !errors.Is(err, ErrTooLarge) {
		t.Errorf("over the cap: %v", err)
	}
}

func TestTimeoutCoversTheBody(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	if _, err := (Client{Timeout: 50 * time.Millisecond}).Get(t.Context(), server.URL); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestClientsShareConnections(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RemoteAddr) })
	peers := map[string]bool{}
	for i := range 10 {
		peer, err := Client{MaxBytes: int64(100 + i)}.Get(t.Context(), server.URL)
		if err != nil {
			t.Fatal(err)
		}
		peers[string(peer)] = true
	}
	if len(peers) > 5 {
		t.Errorf("ten requests used %d connections", len(peers))
	}
}

func TestRedirects(t *testing.T) {
	var reached atomic.Int32
	target := serve(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	redirect := http.RedirectHandler(target.URL, http.StatusTemporaryRedirect)
	plain, secure := serve(t, redirect.ServeHTTP), httptest.NewTLSServer(redirect)
	defer secure.Close()

	if _, err := (Client{AllowHTTP: true, Transport: secure.Client().Transport}).Get(t.Context(), secure.URL); !errors.Is(err, ErrRedirect) {
		t.Errorf("from https to http: %v", err)
	}
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, plain.URL, strings.NewReader("token=x"))
	if resp, err := (Client{}).Do(req); err != nil || resp.Status != http.StatusTemporaryRedirect {
		t.Errorf("with credentials: %v, %v", resp, err)
	}
	if reached.Load() != 0 {
		t.Error("a refused redirect was followed")
	}
	if _, err := (Client{}).Get(t.Context(), plain.URL); err != nil || reached.Load() != 1 {
		t.Errorf("a public document: %v", err)
	}
	loop := serve(t, http.RedirectHandler("/", http.StatusFound).ServeHTTP)
	if _, err := (Client{}).Get(t.Context(), loop.URL); !errors.Is(err, ErrRedirect) {
		t.Errorf("a loop: %v", err)
	}
}

// redirector answers in memory, sending every request to a plain http host.
type redirector struct{ hosts []string }

func (r *redirector) RoundTrip(req *http.Request) (*http.Response, error) {
	r.hosts = append(r.hosts, req.URL.Host)
	return &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {"http://a.example"}}, Body: http.NoBody}, nil
}

func TestPlainHTTPOffLoopbackIsNeverAsked(t *testing.T) {
	transport := &redirector{}
	for _, start := range []string{"http://a.example", "http://localhost"} {
		if _, err := (Client{Transport: transport}).Get(t.Context(), start); !errors.Is(err, ErrPlainHTTP) {
			t.Errorf("%s: %v", start, err)
		}
	}
	if fmt.Sprint(transport.hosts) != "[localhost]" {
		t.Errorf("asked %v", transport.hosts)
	}
}

func TestErrorsHoldNoBodyOrCredential(t *testing.T) {
	for answer, want := range map[string]string{
		"HTTP/1.1 500 hunter2\r\nContent-Length: 7\r\n\r\nhunter2": "status 500",
		"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhunter2":     "closed before",
		"HTTP/1.1 302 Found\r\nLocation: ://hunter2\r\n\r\n":       "not valid HTTP",
		"hunter2\r\n\r\n": "not valid HTTP",
	} {
		server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, answer)
				_ = conn.Close()
			}
		})
		_, err := Client{}.Get(t.Context(), server.URL+"/doc?key=hunter2")
		if text := fmt.Sprint(err); strings.Contains(text, "hunter2") || !strings.Contains(text, want) || !strings.Contains(text, "/doc") {
			t.Errorf("%q: %v", answer, err)
		}
	}
}

func TestUntrustedCertificateIsNamed(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	if _, err := (Client{}).Get(t.Context(), server.URL); !strings.Contains(fmt.Sprint(err), "certificate") {
		t.Errorf("got %v", err)
	}
}
