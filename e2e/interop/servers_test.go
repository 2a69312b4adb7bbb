package interop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/demo"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// conformanceServer starts the Go SDK's conformance server and returns its address.
func conformanceServer(t *testing.T, stateless bool) string {
	t.Helper()
	program, addr := filepath.Join(t.TempDir(), "server"), testbed.Addr(t)
	output(t, exec.Command("go", "build", "-o", program, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server"))
	serve(t, addr, command(t.Context(), t, program, "-http", addr, "-stateless="+toJSON(t, stateless)))
	return addr
}

// everythingServer starts server-everything and returns its address and the path of its endpoint.
func everythingServer(t *testing.T, sse bool) (addr, path string) {
	t.Helper()
	addr, path = testbed.Addr(t), "/mcp"
	transport := "streamableHttp"
	if sse {
		transport, path = "sse", "/sse"
	}
	cmd := node(t.Context(), t, "--import", "./node/loopback.js", "node_modules/.bin/mcp-server-everything", transport)
	cmd.Env = append(cmd.Env, "PORT="+portOf(t, addr))
	serve(t, addr, cmd)
	return addr, path
}

// siteAt is [testbed.Site] with the resource at another path.
func siteAt(path, upstream string, options ...string) string {
	return strings.Replace(testbed.Site(upstream, options...), "{{url}}/mcp", "{{url}}"+path, 1)
}

// A step is a tool call in which the server talks to the client before it answers.
type step struct {
	tool, args, want string
	progress         int
}

var (
	statefulSteps = []step{
		{"test_tool_with_progress", `{}`, "", 3},
		{"test_sampling", `{"prompt":"Hello"}`, sampled, 0},
		{"test_elicitation", `{"message":"Who?"}`, elicited, 0},
	}
	statelessSteps = []step{
		{"test_tool_with_progress", `{}`, "", 3},
		{"test_input_required_result_sampling", `{}`, sampled, 0},
		{"test_input_required_result_elicitation", `{}`, elicited, 0},
	}
	everythingSteps = []step{
		{"trigger-long-running-operation", `{"duration":0.1,"steps":4}`, "completed", 4},
		{"trigger-sampling-request", `{"prompt":"Hello"}`, sampled, 0},
		{"trigger-elicitation-request", `{}`, elicited, 0},
	}
)

// walk takes the steps, and checks that the call log has exactly these outcomes for them.
func walk(t *testing.T, c client, caddy *testbed.Caddy, steps []step, outcomes ...string) {
	t.Helper()
	for _, s := range steps {
		wantText(t, mustCall(t, c, s.tool, s.args), s.want)
		testbed.Eventually(t, "the progress of "+s.tool, func() bool { return c.progress() == s.progress })
	}
	var got []string
	for _, line := range caddy.Calls(t, len(outcomes)) {
		got = append(got, line.Outcome)
		if line.Sub != demo.Subject {
			t.Errorf("want a call by %s, got %s", demo.Subject, line.Raw)
		}
	}
	if !slices.Equal(got, outcomes) {
		t.Errorf("the outcomes are %q, want %q", got, outcomes)
	}
}

func TestGoConformanceServer(t *testing.T) {
	t.Parallel()
	stateful, stateless := conformanceServer(t, false), conformanceServer(t, true)
	for name, tt := range map[string]struct {
		connect  connector
		protocol string
	}{
		"stateful/Go":            {goSDK{}.connect, statefulProtocol},
		"stateful/TypeScript 2":  {tsSDK{Major: 2}.connect, statefulProtocol},
		"stateless/Go":           {goSDK{stateless: true}.connect, statelessProtocol},
		"stateless/TypeScript 2": {tsSDK{Major: 2, Stateless: true}.connect, statelessProtocol},
	} {
		t.Run(name, func(t *testing.T) {
			upstream, steps, outcomes := stateful, statefulSteps, []string{"ok", "ok", "ok"}
			if tt.protocol == statelessProtocol {
				upstream, steps, outcomes = stateless, statelessSteps, []string{"ok", "input_required", "ok", "input_required", "ok"}
			}
			caddy := testbed.Start(t, testbed.Site(upstream, "issuer "+testbed.NewIssuer(t).URL))
			c := tt.connect(t, caddy.Resource)
			wantText(t, c.protocol(), tt.protocol)
			walk(t, c, caddy, steps, outcomes...)
		})
	}
}

// eachTransport runs a test for both TypeScript clients, over Streamable HTTP
// and HTTP+SSE, with server-everything behind a site with these options.
func eachTransport(t *testing.T, options string, test func(*testing.T, tsSDK, *tsClient, *testbed.Caddy)) {
	for name, sse := range map[string]bool{"Streamable HTTP": false, "HTTP+SSE": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upstream, path := everythingServer(t, sse)
			for name, major := range map[string]int{"TypeScript 1": 1, "TypeScript 2": 2} {
				t.Run(name, func(t *testing.T) {
					caddy := testbed.Start(t, siteAt(path, upstream, "issuer "+testbed.NewIssuer(t).URL, options))
					sdk := tsSDK{Major: major, SSE: sse}
					test(t, sdk, sdk.start(t, caddy.URL+path), caddy)
				})
			}
		})
	}
}

func TestServerEverything(t *testing.T) {
	t.Parallel()
	eachTransport(t, "", func(t *testing.T, sdk tsSDK, c *tsClient, caddy *testbed.Caddy) {
		// The server adds these tools once it has heard what the client can do.
		testbed.Eventually(t, "the sampling tool", func() bool { return slices.Contains(c.tools(t), "trigger-sampling-request") })
		outcome := "ok"
		if sdk.SSE {
			outcome = "unknown"
		}
		walk(t, c, caddy, everythingSteps, outcome, outcome, outcome)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func overHTTP2(t *testing.T, config *tls.Config) http.RoundTripper {
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// overHTTP3 brings its own socket, since quic-go's would be open on every interface.
func overHTTP3(t *testing.T, config *tls.Config) http.RoundTripper {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	dialer := &quic.Transport{Conn: socket}
	transport := &http3.Transport{
		TLSClientConfig: config,
		QUICConfig:      &quic.Config{HandshakeIdleTimeout: testbed.Patience},
		Dial: func(ctx context.Context, addr string, tlsConfig *tls.Config, quicConfig *quic.Config) (*quic.Conn, error) {
			return dialer.Dial(ctx, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(addr)), tlsConfig, quicConfig)
		},
	}
	t.Cleanup(func() { must(t, errors.Join(transport.Close(), dialer.Close(), socket.Close())) })
	return transport
}

func TestTLS(t *testing.T) {
	t.Parallel()
	upstream := conformanceServer(t, false)
	for name, tt := range map[string]struct {
		major int
		dial  func(*testing.T, *tls.Config) http.RoundTripper
	}{
		"h2": {2, overHTTP2},
		"h3": {3, overHTTP3},
	} {
		t.Run(name, func(t *testing.T) {
			site := testbed.Site(upstream, "issuer "+testbed.NewIssuer(t).URL)
			site = strings.Replace(site, "mcp_auth {", "tls internal\n\tencode gzip\n\tmcp_auth {", 1)
			caddy := testbed.Start(t, strings.ReplaceAll(site, "{{url}}", "https://{{addr}}"))
			config := &tls.Config{RootCAs: x509.NewCertPool()}
			testbed.Eventually(t, "a certificate", func() bool {
				config.RootCAs.AppendCertsFromPEM([]byte(caddy.ReadFile(t, "data/caddy/pki/authorities/local/root.crt")))
				conn, err := tls.Dial("tcp", caddy.Addr, config)
				return err == nil && conn.Close() == nil
			})

			secure := tt.dial(t, config)
			sdk := goSDK{transport: roundTripper(func(r *http.Request) (*http.Response, error) {
				if r.URL.Host != caddy.Addr {
					return http.DefaultTransport.RoundTrip(r)
				}
				resp, err := secure.RoundTrip(r)
				if err == nil && resp.ProtoMajor != tt.major {
					t.Errorf("%s came over %s", r.URL, resp.Proto)
				}
				return resp, err
			})}
			walk(t, sdk.connect(t, "https://"+caddy.Addr+"/mcp"), caddy, statefulSteps, "ok", "ok", "ok")
		})
	}
}
