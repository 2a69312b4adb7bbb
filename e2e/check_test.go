package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const checkSecret = "Zq8/vN3+kT6xW1bYc5Hs9LmD2fRj7PgA"

// checkOutput is what `caddy mcp-auth check` printed.
type checkOutput struct {
	testbed.Result
	// steps has one entry per step, with its fix, and single spaces between the words.
	steps []string
}

// checkRun runs the command. Whatever the case, the token and escapes must not show.
func checkRun(t *testing.T, url, token string, flags ...string) checkOutput {
	t.Helper()
	args := append([]string{"mcp-auth", "check", url, "--timeout=30s"}, flags...)
	out := checkOutput{Result: testbed.Run(t, args, testbed.Env("MCP_TOKEN="+token))}
	t.Logf("\n%s%s", out.Stdout, out.Stderr)
	if all := out.Stdout + out.Stderr; token != "" && strings.Contains(all, token[:16]) || strings.ContainsAny(all, "\x1b\r\a\u009b\u202e") {
		t.Error("the output has the token or a control character")
	}
	for step := range strings.SplitSeq(strings.ReplaceAll(out.Stdout, "\n ", " "), "\n") {
		out.steps = append(out.steps, strings.Join(strings.Fields(step), " "))
	}
	return out
}

// has demands a step that starts with the first part and contains the others.
func (o checkOutput) has(t *testing.T, start string, parts ...string) checkOutput {
	t.Helper()
	if !slices.ContainsFunc(o.steps, func(step string) bool {
		return strings.HasPrefix(step, start) && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(step, part) })
	}) {
		t.Errorf("no step %q with %q", start, parts)
	}
	return o
}

// ends demands these totals, and the exit status that goes with them.
func (o checkOutput) ends(t *testing.T, failures, warnings int) checkOutput {
	t.Helper()
	if want := min(failures, 1); o.Code != want {
		t.Errorf("exit status %d, want %d", o.Code, want)
	}
	return o.has(t, "", fmt.Sprintf(": %d failure", failures), fmt.Sprintf(", %d warning", warnings))
}

func checkStreamable(server *mcp.Server) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

func checkSSE() http.Handler {
	return mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return demo.Tools() }, nil)
}

func TestCheckHealthy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		server   demo.ServerConfig
		protocol string
	}{
		"stateful":       {demo.ServerConfig{}, "2025-11-25"},
		"stateful JSON":  {demo.ServerConfig{JSON: true}, "2025-11-25"},
		"stateless":      {demo.ServerConfig{Stateless: true}, "2026-07-28"},
		"stateless JSON": {demo.ServerConfig{Stateless: true, JSON: true}, "2026-07-28"},
	} {
		t.Run(name, func(t *testing.T) {
			issuer := testbed.NewIssuer(t)
			caddy := testbed.Start(t, testbed.Site(testbed.Serve(t, demo.NewServer(c.server)), "issuer "+issuer.URL))
			checkRun(t, caddy.Resource, issuer.Token(t, caddy.Resource, nil)).ends(t, 0, 0).
				has(t, "ok metadata", "/oauth-protected-resource/mcp").has(t, "ok issuer", issuer.URL).has(t, "ok pkce").
				has(t, "ok registration").has(t, "ok keys 1 signing key").has(t, "ok cors").has(t, "ok guard").
				has(t, "ok handshake calculator 1.0.0", c.protocol).has(t, "ok tools 3 tools: add, divide, whoami").has(t, "ok stream")
			checkRun(t, caddy.Resource, "").ends(t, 0, 0).has(t, "skip token", "MCP_TOKEN")
		})
	}
}

func TestCheckPartOfASite(t *testing.T) {
	t.Parallel()
	issuer := testbed.NewIssuer(t)
	caddy := testbed.Start(t, fmt.Sprintf(`{{url}} {
		mcp_discovery
		handle /a/* {
			mcp_auth {
				resource {{url}}/a/mcp
				issuer %[1]s
			}
			reverse_proxy %[2]s
		}
		handle /b/* {
			mcp_auth {
				resource {{url}}/b/mcp
				issuer %[1]s
			}
			reverse_proxy %[2]s
		}
	}`, issuer.URL, testbed.Serve(t, demo.NewServer(demo.ServerConfig{}))))
	checkRun(t, caddy.URL+"/b/mcp", issuer.Token(t, caddy.URL+"/b/mcp", nil)).ends(t, 0, 0).has(t, "note metadata none at")
	checkRun(t, caddy.URL+"/b/mcp", issuer.Token(t, caddy.URL+"/a/mcp", nil)).ends(t, 1, 0).has(t, "FAIL token", "its aud is "+caddy.URL+"/a/mcp")
}

func TestCheckAgainstTheSDKsOwnMiddleware(t *testing.T) {
	t.Parallel()
	issuer, mux := testbed.NewIssuer(t), http.NewServeMux()
	base := "http://" + testbed.Serve(t, mux)
	const metadata = "/.well-known/oauth-protected-resource/mcp"
	verifier := func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		if token != checkSecret {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{Expiration: time.Now().Add(time.Hour)}, nil
	}
	mux.Handle("/mcp", auth.RequireBearerToken(verifier, &auth.RequireBearerTokenOptions{ResourceMetadataURL: base + metadata})(demo.NewServer(demo.ServerConfig{})))
	mux.Handle(metadata, auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{Resource: base + "/mcp", AuthorizationServers: []string{issuer.URL}}))

	// The middleware asks a preflight for a token, which only browsers mind.
	checkRun(t, base+"/mcp", checkSecret).ends(t, 0, 1).has(t, "WARN cors the preflight gets 401").has(t, "ok tools").has(t, "ok session")
}

func TestCheckWithoutOAuth(t *testing.T) {
	t.Parallel()
	caddy := testbed.Start(t, testbed.Site(testbed.Serve(t, demo.NewServer(demo.ServerConfig{})), "token ci "+checkSecret))
	checkRun(t, caddy.Resource, "").ends(t, 0, 0).has(t, "ok challenge", "plain Bearer").has(t, "note metadata none")
	checkRun(t, caddy.Resource, checkSecret).ends(t, 0, 0).has(t, "ok tools")
	checkRun(t, caddy.Resource, checkSecret+"x").ends(t, 1, 0).has(t, "FAIL token", "static tokens", "not a JWT")

	t.Run("token from a file or stdin", func(t *testing.T) {
		saved := "\uFEFFBearer " + checkSecret + " \r\n\r\n"
		checkRun(t, caddy.Resource, "the-file-wins-over-this", "--token-file", testbed.File(t, "token", saved)).ends(t, 0, 0).has(t, "ok tools")
		if got := testbed.Run(t, []string{"mcp-auth", "check", caddy.Resource, "--token-file=-"}, testbed.Stdin(saved)); got.Code != 0 || !strings.Contains(got.Stdout, "3 tools") {
			t.Errorf("%+v", got)
		}
	})
	t.Run("token in an argument", func(t *testing.T) {
		inURL := checkRun(t, caddy.Resource+"?token="+checkSecret, "").ends(t, 0, 1).has(t, "WARN url").has(t, "ok challenge").has(t, "skip token")
		asPath := checkRun(t, caddy.Resource, "", "--token-file", checkSecret)
		asPassword := checkRun(t, "http://u:"+checkSecret[:3]+checkSecret[4:]+"@"+caddy.Addr, "")
		for _, out := range []checkOutput{inURL, asPath, asPassword} {
			if strings.Contains(out.Stdout+out.Stderr, checkSecret[16:]) {
				t.Error("the token is shown")
			}
		}
		if asPath.Code != 1 || asPassword.Code != 1 {
			t.Errorf("exit statuses %d and %d", asPath.Code, asPassword.Code)
		}
	})
	t.Run("json", func(t *testing.T) {
		type step struct{ Step, Status, Detail, Fix, Caddyfile string }
		var report struct {
			URL      string
			OK       bool
			Failures int
			Steps    []step
		}
		out := checkRun(t, caddy.Resource, checkSecret+"x", "--json")
		if err := json.Unmarshal([]byte(out.Stdout), &report); err != nil {
			t.Fatal(err)
		}
		last := report.Steps[len(report.Steps)-1]
		if out.Code != 1 || report.OK || report.Failures != 1 || report.URL != caddy.Resource || last.Step != "token" || last.Status != "fail" || last.Fix == "" || last.Caddyfile == "" {
			t.Errorf("status %d, report %+v", out.Code, report)
		}
	})
}

func TestCheckChangesNothing(t *testing.T) {
	t.Parallel()
	server, upstream, issuer := demo.Tools(), testbed.NewUpstream(t), testbed.NewIssuer(t)
	upstream.Otherwise(checkStreamable(server))
	issuer.Fail(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != "GET" || r.Header.Get("Authorization") != "" {
			t.Errorf("the issuer got %s %s, with %q", r.Method, r.URL, r.Header.Get("Authorization"))
		}
		issuer.ServeHTTP(w, r)
	})
	caddy := testbed.Start(t, testbed.Site(upstream.Addr, "issuer "+issuer.URL))

	checkRun(t, caddy.Resource, issuer.Token(t, caddy.Resource, nil)).ends(t, 0, 0).has(t, "ok session ended")
	checkRun(t, "http://"+upstream.Addr+"/mcp", "").has(t, "FAIL challenge", "without any token")
	testbed.Eventually(t, "the sessions to end", func() bool { return len(slices.Collect(server.Sessions())) == 0 })
	for _, r := range upstream.Requests() {
		if strings.Contains(r.Body, "tools/call") {
			t.Errorf("a tool was called: %s", r.Body)
		}
	}
}

func TestCheckHTTPSSE(t *testing.T) {
	t.Parallel()
	upstream := testbed.Serve(t, checkSSE())
	caddy := testbed.Start(t, testbed.Site(upstream, "token ci "+checkSecret))
	checkRun(t, caddy.Resource, checkSecret).ends(t, 0, 1).has(t, "ok token").has(t, "WARN handshake", "HTTP+SSE").has(t, "skip tools")
	checkRun(t, "http://"+upstream+"/sse", "").ends(t, 1, 0).has(t, "FAIL challenge", "without any token")
}

func TestCheckPrivateAuthority(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.WriteHeader(401)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := testbed.File(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))

	checkRun(t, server.URL+"/mcp", "").ends(t, 1, 0).has(t, "FAIL connect", "unknown authority", "--ca")
	checkRun(t, server.URL+"/mcp", "", "--ca", ca).has(t, "ok connect").has(t, "Passed")
	checkRun(t, "https://"+testbed.NewUpstream(t).Addr, "").ends(t, 1, 0).has(t, "FAIL connect", "does not speak TLS")
	checkRun(t, "http://"+testbed.Addr(t), "").ends(t, 1, 0).has(t, "FAIL connect", "refused", "listens")
}

func TestCheckWhereTheMetadataIs(t *testing.T) {
	t.Parallel()
	issuer := testbed.NewIssuer(t)
	const root = "/.well-known/oauth-protected-resource"
	for name, c := range map[string]struct {
		named     string
		resources map[string]string // by the path of their metadata
		want      []string
	}{
		"at the root, unnamed":       {"", map[string]string{root: "/mcp"}, []string{"ok resource"}},
		"only where the 401 says":    {"/meta", map[string]string{"/meta": "/mcp"}, []string{"WARN metadata", root + "/mcp answers 404"}},
		"another server at the root": {root + "/mcp", map[string]string{root + "/mcp": "/mcp", root: "/other"}, []string{"WARN metadata", "describes", "/other"}},
		"the origin as the resource": {root, map[string]string{root: ""}, []string{"WARN resource", "a parent"}},
	} {
		t.Run(name, func(t *testing.T) {
			mux := http.NewServeMux()
			base := "http://" + testbed.Serve(t, mux)
			options := &auth.RequireBearerTokenOptions{}
			if c.named != "" {
				options.ResourceMetadataURL = base + c.named
			}
			nobody := func(context.Context, string, *http.Request) (*auth.TokenInfo, error) {
				return nil, auth.ErrInvalidToken
			}
			mux.Handle("/mcp", auth.RequireBearerToken(nobody, options)(http.NotFoundHandler()))
			for path, resource := range c.resources {
				mux.Handle(path, auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{Resource: base + resource, AuthorizationServers: []string{issuer.URL}}))
			}
			checkRun(t, base+"/mcp", "").has(t, c.want[0], c.want[1:]...).has(t, "ok issuer").has(t, "Passed")
		})
	}
}

// Each server here asks for a token properly, and misbehaves once it has the right one.
func TestCheckWithAMisbehavingServer(t *testing.T) {
	t.Parallel()
	elsewhere := testbed.NewUpstream(t)
	echo := "bad \x1b[2J\u009b\u202e\r\nok  forged " + checkSecret + " and " + checkSecret[:20] + "..."
	echoJSON, _ := json.Marshal(echo)
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		want   []string
	}{
		"echoes the token in an error": {testbed.JSON(500, echo), []string{"FAIL handshake", "forged [hidden] and [hidden]..."}},
		"echoes the token as its name": {
			testbed.JSON(200, fmt.Sprintf(`{"result":{"protocolVersion":%[1]s,"serverInfo":{"name":%[1]s}}}`, echoJSON)),
			[]string{"FAIL handshake"},
		},
		"echoes the token in a tool": {
			testbed.JSON(200, fmt.Sprintf(`{"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"tools":[{"name":%s}]}}`, echoJSON)),
			[]string{"ok tools", "forged [hidden]"},
		},
		"redirects": {
			http.RedirectHandler("http://"+elsewhere.Addr+"/mcp?state=1", http.StatusTemporaryRedirect).ServeHTTP,
			[]string{"FAIL handshake", "307 redirect to http://" + elsewhere.Addr + "/mcp →"},
		},
		"never stops": {
			func(w http.ResponseWriter, _ *http.Request) {
				for range 64 {
					_, _ = w.Write(make([]byte, 1<<20))
				}
			},
			[]string{"FAIL handshake", "over 16 MiB"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			addr := testbed.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") == "Bearer "+checkSecret {
					c.answer(w, r)
					return
				}
				w.Header().Set("WWW-Authenticate", "Bearer")
				w.WriteHeader(401)
			}))
			checkRun(t, "http://"+addr+"/mcp", checkSecret).has(t, c.want[0], c.want[1:]...)
			checkRun(t, "http://"+addr+"/mcp", checkSecret, "--json").has(t, "{")
		})
	}
	if n := len(elsewhere.Requests()); n != 0 {
		t.Errorf("%d requests followed the redirect", n)
	}
}
