package interop

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// seen is what testdata/page.html could read of one answer.
type seen struct {
	Status                   int
	Challenge, Body, Blocked string
}

// A page is testdata/page.html on an origin of its own.
type page struct {
	origin string
	mux    *http.ServeMux
}

func newPage(t *testing.T) page {
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("testdata")))
	return page{"http://" + testbed.Serve(t, mux), mux}
}

// visit opens the page in Chromium and returns its report.
func (p page) visit(t *testing.T, resource, token string) map[string]seen {
	t.Helper()
	chromium := testbed.Need(t, "chromium", howToInstall)
	reports := make(chan []byte, 1)
	p.mux.Handle("/config", testbed.JSON(200, toJSON(t, map[string]string{"resource": resource, "token": token})))
	p.mux.HandleFunc("/report", func(_ http.ResponseWriter, r *http.Request) {
		report, _ := io.ReadAll(r.Body) // a cut report fails to decode
		reports <- report
	})

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
		"--disable-background-networking", "--disable-component-update",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	exited := background(t, command(t.Context(), t, chromium, append(args, p.origin+"/page.html")...))

	var report map[string]seen
	select {
	case text := <-reports:
		must(t, json.Unmarshal(text, &report))
	case <-exited:
		t.Fatal("Chromium has exited")
	case <-patient(t).Done():
		t.Fatal("the page sent no report")
	}
	return report
}

// server-everything sends CORS headers of its own, and a browser refuses an answer that has them twice.
func TestPageOnAnotherOrigin(t *testing.T) {
	t.Parallel()
	upstream, _ := everythingServer(t, false)
	issuer, allowed, stranger := testbed.NewIssuer(t), newPage(t), newPage(t)
	caddy := testbed.Start(t, testbed.Site(upstream, "issuer "+issuer.URL, "allowed_origins "+allowed.origin))
	token := issuer.Token(t, caddy.Resource, nil)

	t.Run("not allowed", func(t *testing.T) {
		report := stranger.visit(t, caddy.Resource, token)
		wantText(t, report["metadata"].Body, issuer.URL)
		for _, name := range []string{"anonymous", "initialize", "initialized", "call", "delete"} {
			if report[name].Blocked == "" {
				t.Errorf("%s: the page read %+v", name, report[name])
			}
		}
	})
	t.Run("allowed", func(t *testing.T) {
		report := allowed.visit(t, caddy.Resource, token)
		for name, status := range map[string]int{
			"anonymous": 401, "metadata": 200, "initialize": 200, "initialized": 202, "call": 200, "delete": 200,
		} {
			if report[name].Status != status {
				t.Errorf("%s: got %+v, want status %d", name, report[name], status)
			}
		}
		wantText(t, report["anonymous"].Challenge, `resource_metadata="`+caddy.URL+`/.well-known/oauth-protected-resource/mcp"`)
		wantText(t, report["metadata"].Body, issuer.URL)
		wantText(t, report["call"].Body, "Echo: from a page")
	})
}
