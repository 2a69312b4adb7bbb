package check

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
)

// Nothing is dialled here: permit is the dialer's hook, called by itself.
func TestGuardPermits(t *testing.T) {
	for address, from := range map[string][]zone{
		"203.0.113.7:443":         {public, private, loopback},
		"[2001:db8::1]:443":       {public, private, loopback},
		"10.1.2.3:443":            {private, loopback},
		"192.168.0.1:443":         {private, loopback},
		"100.100.100.200:80":      {private, loopback},
		"[fd00::1]:443":           {private, loopback},
		"[64:ff9b::a00:1]:443":    {private, loopback},
		"[::ffff:172.16.0.1]:443": {private, loopback},
		"127.0.0.1:2019":          {loopback},
		"[::1]:2019":              {loopback},
		"[::ffff:127.0.0.1]:2019": {loopback},
		"0.0.0.0:2019":            {loopback},
		"[::]:2019":               {loopback},
		"169.254.169.254:80":      nil,
		"[fe80::1%eth0]:80":       nil,
		"224.0.0.1:80":            nil,
	} {
		for _, server := range []zone{public, private, loopback} {
			g := &guard{zoneOf: zoneOf}
			g.server.Store(&server)
			if err := g.permit("tcp", address, nil); errors.Is(err, errInward) == slices.Contains(from, server) {
				t.Errorf("a %s server naming %s: error %v", server, address, err)
			}
		}
	}
}

// Both servers are this test's own. The guard is told that the first is public.
func TestPublicServerCannotPointInward(t *testing.T) {
	var reached atomic.Int32
	inner := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer inner.Close()

	for _, way := range []string{"challenge", "redirect", "issuer", "keys"} {
		t.Run(way, func(t *testing.T) {
			outer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				base := func(step string) string {
					if step == way {
						return inner.URL
					}
					return "http://" + r.Host
				}
				switch {
				case strings.Contains(r.URL.Path, "protected-resource") && way == "redirect":
					http.Redirect(w, r, inner.URL, http.StatusFound)
				case strings.Contains(r.URL.Path, "protected-resource"):
					fmt.Fprintf(w, `{"resource":"%s/mcp","authorization_servers":[%q]}`, base(""), base("issuer"))
				case strings.Contains(r.URL.Path, "authorization-server"):
					fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":%q}`, base(""), base("keys"))
				default:
					w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+base("challenge")+`/.well-known/oauth-protected-resource/mcp"`)
					w.WriteHeader(401)
				}
			}))
			defer outer.Close()

			w, err := newWalk(Config{URL: outer.URL + "/mcp", Timeout: time.Minute})
			if err != nil {
				t.Fatal(err)
			}
			w.guard.zoneOf = func(peer netip.AddrPort) zone {
				if int(peer.Port()) == outer.Listener.Addr().(*net.TCPAddr).Port {
					return public
				}
				return zoneOf(peer)
			}
			report, err := w.run(t.Context())
			refused := slices.ContainsFunc(report.Steps, func(s Step) bool {
				return s.Status == Fail && strings.Contains(s.Detail, "a public server may not send the check to a loopback address")
			})
			if err != nil || !refused || reached.Load() != 0 {
				t.Errorf("error %v, %d requests got through, steps %+v", err, reached.Load(), report.Steps)
			}
		})
	}
}

func TestPlainHTTPOffLoopbackIsNeverAsked(t *testing.T) {
	if _, err := newWalk(Config{URL: "http://mcp.example/mcp?token=do-not-show"}); err == nil || strings.Contains(err.Error(), "do-not-show") {
		t.Errorf("the URL to check: error %v", err)
	}

	w, err := newWalk(Config{URL: "https://mcp.example/mcp"})
	if err != nil {
		t.Fatal(err)
	}
	w.transport = &http.Transport{Proxy: func(r *http.Request) (*url.URL, error) {
		if r.URL.Scheme != "https" {
			t.Errorf("asked %s", r.URL)
		}
		return nil, errors.New("this test has no network")
	}}
	w.challenge.params = map[string]string{"resource_metadata": "http://mcp.example/metadata"}
	w.checkMetadata(t.Context())
	w.discover(t.Context(), "http://issuer.example")
	if first, last := w.report.Steps[0], w.report.Steps[len(w.report.Steps)-1]; !strings.Contains(first.Detail, "plain http") || !strings.Contains(last.Detail, "plain http") {
		t.Errorf("steps %+v", w.report.Steps)
	}
}

func TestParseChallenge(t *testing.T) {
	type values = map[string]string
	for header, want := range map[string]challenge{
		``:       {params: values{}},
		`Bearer`: {bearer: true, params: values{}},
		`bearer Scope = "a b",error=invalid_token`:       {bearer: true, params: values{"scope": "a b", "error": "invalid_token"}},
		`Bearer realm="a, scope=\"b\""`:                  {bearer: true, params: values{"realm": `a, scope="b"`}},
		`Basic realm="Bearer x"`:                         {otherScheme: "Basic", params: values{}},
		`DPoP scope="a", Bearer scope="b", Basic a="c"`:  {bearer: true, otherScheme: "DPoP", params: values{"scope": "b"}},
		`Bearer resource_metadata=https://h/m?a=b, x=""`: {bearer: true, params: values{"resource_metadata": "https://h/m?a=b", "x": ""}},
	} {
		got := parseChallenge(http.Header{"Www-Authenticate": {header}})
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(challenge{})); diff != "" {
			t.Errorf("%s:\n%s", header, diff)
		}
	}
}

func TestNoPieceOfASecretIsShown(t *testing.T) {
	const alphabet = `ABCDEFabcdef0123456789+/=."\<&%`
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		secret := make([]byte, piece+random.IntN(60))
		for i := range secret {
			secret[i] = alphabet[random.IntN(len(alphabet))]
		}
		var s secrets
		s.add(string(secret))
		from := random.IntN(len(secret) - piece + 1)
		for _, echo := range []string{string(secret), string(secret[from:]), string(secret[:from+piece]), url.QueryEscape(string(secret))} {
			if got := s.show("token "+echo+" is wrong", maxDetail); got != "token [hidden] is wrong" {
				t.Fatalf("secret %q, echoed as %q, shows as %q", secret, echo, got)
			}
		}
	}
}

func TestProposedLineTakesOnlyPlainWords(t *testing.T) {
	for _, value := range []string{"", "a b", "a\nrespond", "{$SECRET}", `"a`, "`a", "#a", "<<EOF"} {
		if got := (Step{}).line("issuer", value).Caddyfile; got != "issuer <value>" {
			t.Errorf("%q became %q", value, got)
		}
	}
}

func TestReadEventPassesOverOtherEvents(t *testing.T) {
	const stream = ": hello\r\n\r\nid: 1\ndata:\n\ndata: {\"method\":\"notifications/message\"}\n\ndata: {\"id\":1,\r\ndata: \"result\":{}}\r\n\r\n"
	got, err := readEvent(iotest.OneByteReader(strings.NewReader(stream)), aResponse)
	if want := "{\"id\":1,\n\"result\":{}}"; err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if _, err := readEvent(strings.NewReader(stream), theEndpoint); !errors.Is(err, errStreamEnded) {
		t.Errorf("a stream without the event: %v", err)
	}
}
