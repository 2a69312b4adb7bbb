package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// wantReadableFrom applies a browser's rule: exactly one value, which names the page or is *.
func wantReadableFrom(t *testing.T, resp *testbed.Response, origin string) {
	t.Helper()
	got := resp.Header.Values("Access-Control-Allow-Origin")
	if len(got) != 1 || (got[0] != origin && got[0] != "*") {
		t.Errorf("Access-Control-Allow-Origin: %q, want %s once", got, origin)
	}
}

func wantListed(t *testing.T, resp *testbed.Response, header string, names ...string) {
	t.Helper()
	contains(t, header, strings.ToLower(strings.Join(resp.Header.Values(header), ",")), names...)
}

func TestOriginCheck(t *testing.T) {
	t.Parallel()
	const inspector = "http://localhost:6274"
	for option, origins := range map[string]map[string]int{
		"": {
			claude: 200, "own": 200, inspector: 403, "null": 403, "http://claude.ai": 403,
			"https://claude.ai:8443": 403, "https://claude.ai.other.example": 403,
		},
		"allowed_origins " + inspector: {inspector: 200, "own": 200, claude: 403},
		"allowed_origins *":            {inspector: 200, claude: 200},
		"allowed_origins {env.UNSET}":  {claude: 200, inspector: 403},
	} {
		t.Run(option, func(t *testing.T) {
			t.Parallel()
			r := guarded(t, option)
			r.Call(t, r.jwt, "no origin").Want(t, 200)
			for origin, status := range origins {
				if origin == "own" {
					origin = r.URL
				}
				if status == 200 {
					wantReadableFrom(t, r.Call(t, r.jwt, "x", "Origin: "+origin).Want(t, 200), origin)
					continue
				}
				resp := r.refused(t, 403, "GET", "/mcp", "", testbed.Bearer(r.jwt), "Origin: "+origin)
				equal(t, "allowed origin for "+origin, resp.Header.Get("Access-Control-Allow-Origin"), "")
				r.refused(t, 403, "OPTIONS", "/mcp", "", "Origin: "+origin, "Access-Control-Request-Method: POST")
			}
		})
	}
}

func TestPreflightsNeedNoToken(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	asked := []string{
		"authorization", "content-type", "mcp-session-id", "mcp-protocol-version", "mcp-method", "mcp-name",
		"mcp-param-region", "last-event-id", "x-custom",
	}
	resp := r.refused(t, 204, "OPTIONS", "/mcp", "", "Origin: "+claude,
		"Access-Control-Request-Method: DELETE", "Access-Control-Request-Headers: "+strings.Join(asked, ","))
	wantReadableFrom(t, resp, claude)
	wantListed(t, resp, "Access-Control-Allow-Headers", asked...)
	wantListed(t, resp, "Access-Control-Allow-Methods", "delete")

	// SDKs send their revision with the metadata request, so browsers ask first.
	resp = r.refused(t, 204, "OPTIONS", metadataPath+"/mcp", "", "Origin: https://anywhere.example",
		"Access-Control-Request-Method: GET", "Access-Control-Request-Headers: mcp-protocol-version")
	wantReadableFrom(t, resp, "https://anywhere.example")
}

func TestCORSIsOnEveryAnswerOnce(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	r.upstream.On("own cors", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "https://upstream.example")
		testbed.JSON(200, testbed.ToolResult)(w, req)
	})
	r.upstream.On("stream", testbed.SSE(testbed.ToolResult))
	r.upstream.On("hints", earlyHints)
	r.upstream.On("dead", dropConnection)
	for _, tc := range []struct {
		name, token, body string
		status            int
	}{
		{"the upstream has its own", r.jwt, testbed.ToolCall("own cors"), 200},
		{"a stream", r.jwt, testbed.ToolCall("stream"), 200},
		{"after early hints", r.jwt, testbed.ToolCall("hints"), 200},
		{"a bad token", "nonsense", testbed.ToolCall("x"), 401},
		{"a bad body", r.jwt, "{", 400},
		{"a dead upstream", r.jwt, testbed.ToolCall("dead"), 502},
	} {
		t.Run(tc.name, func(t *testing.T) {
			resp := r.Post(t, "/mcp", tc.body, testbed.Bearer(tc.token), "Origin: "+claude).Want(t, tc.status)
			wantReadableFrom(t, resp, claude)
			wantListed(t, resp, "Access-Control-Expose-Headers", "www-authenticate", "mcp-session-id")
			wantListed(t, resp, "Vary", "origin")
		})
	}
}
