package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

const (
	upstreamSession = "upstream-session-1"
	oldSecret       = "old-secret-0123456789abcdef-0123456789"
	newSecret       = "new-secret-0123456789abcdef-0123456789"
	storedKey       = "data/caddy/mcp_auth/key.json"
)

// withSessions makes the upstream name its session in every answer, as the SDKs do.
func (r *rig) withSessions() *rig {
	r.upstream.Otherwise(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Mcp-Session-Id", upstreamSession)
		testbed.JSON(http.StatusOK, testbed.ToolResult)(w, req)
	}))
	return r
}

// openSession returns the header line of a new session.
func (r *rig) openSession(t *testing.T, token string) string {
	t.Helper()
	return "Mcp-Session-Id: " + r.Call(t, token, "open").Want(t, 200).Header.Get("Mcp-Session-Id")
}

func TestASessionWorksForItsOwnerAlone(t *testing.T) {
	t.Parallel()
	r := guarded(t).withSessions()
	session := r.openSession(t, r.jwt)
	subject := r.upstream.Last(t).Header.Get("X-MCP-User-Id")

	for name, token := range map[string]string{
		"another person":                    r.token(t, testbed.Claims{"sub": "someone-else"}),
		"a client spelled like the subject": r.token(t, testbed.Claims{"sub": nil, "azp": subject}),
		"a static token":                    staticToken,
	} {
		t.Run(name, func(t *testing.T) {
			for method, body := range map[string]string{"POST": testbed.ToolCall("steal"), "GET": "", "DELETE": ""} {
				r.refused(t, 404, method, "/mcp", body, testbed.Bearer(token), session)
			}
		})
	}
	r.refused(t, 404, "DELETE", "/mcp", "", testbed.Bearer(r.jwt), "Mcp-Session-Id: "+upstreamSession)
	r.refused(t, 404, "DELETE", "/mcp", "", testbed.Bearer(r.jwt), session, "Mcp-Session-Id: "+upstreamSession)
	wantOutcome(t, r.CallTo(t, "steal"), "denied")

	refreshed := r.token(t, testbed.Claims{"jti": "2", "azp": "another-client", "email": "renamed@example.com"})
	answer := r.Call(t, refreshed, "again", session).Want(t, 200)
	equal(t, "the upstream's id", r.upstream.Last(t).Header.Values("Mcp-Session-Id"), []string{upstreamSession})
	equal(t, "the client's id", "Mcp-Session-Id: "+answer.Header.Get("Mcp-Session-Id"), session)
}

func TestTheStoredKeyIsMadeAtFirstUseAndOutlivesARestart(t *testing.T) {
	t.Parallel()
	r, dir, addr := newRig(t), testbed.Dir(t.TempDir()), testbed.At(testbed.Addr(t))
	r.start(t, r.site(), dir, addr).Call(t, r.jwt, "stateless").Want(t, 200)
	equal(t, "the key before any session", r.ReadFile(t, storedKey), "")
	session := r.withSessions().openSession(t, r.jwt)
	contains(t, "the key", r.ReadFile(t, storedKey), `"version":1`)

	r.Reload(t, r.site("service renamed"))
	r.Call(t, r.jwt, "reloaded", session).Want(t, 200)
	r.Kill(t)
	r.start(t, r.site(), dir, addr).Call(t, r.jwt, "restarted", session).Want(t, 200)
}

func TestTheSecretRotatesWithoutEndingSessions(t *testing.T) {
	t.Parallel()
	r := guarded(t, "secret "+oldSecret).withSessions()
	old := r.openSession(t, r.jwt)

	r.Reload(t, r.site("secret "+newSecret+" "+oldSecret))
	answer := r.Call(t, r.jwt, "during", old).Want(t, 200)
	equal(t, "the id of a running session", "Mcp-Session-Id: "+answer.Header.Get("Mcp-Session-Id"), old)
	fresh := r.openSession(t, r.jwt)

	r.Reload(t, r.site("secret "+newSecret))
	r.Call(t, r.jwt, "after", fresh).Want(t, 200)
	r.Call(t, r.jwt, "after", old).Want(t, 404)
	r.Stderr.Wait(t, `"reason":"session_key"`, "made under another key", "same secret")
	equal(t, "a stored key beside a secret", r.ReadFile(t, storedKey), "")
}

func TestUnusableStorageGivesNoSession(t *testing.T) {
	t.Parallel()
	r := guarded(t).withSessions()
	obstacle := filepath.Dir(filepath.Join(r.Dir, storedKey))
	check(t, os.MkdirAll(filepath.Dir(obstacle), 0o700))
	check(t, os.WriteFile(obstacle, nil, 0o600))

	answer := r.Call(t, r.jwt, "open", "Origin: "+claude).Want(t, 503, "session key")
	equal(t, "session ids", answer.Header.Values("Mcp-Session-Id"), nil)
	wantReadableFrom(t, answer, claude)
	wantOutcome(t, r.CallTo(t, "open"), "http_error")
	r.Stderr.Wait(t, `"reason":"storage"`, "set the secret option", "key.json")

	check(t, os.Remove(obstacle))
	testbed.Eventually(t, "a session", func() bool { return r.Call(t, r.jwt, "retry").Status == 200 })
}

// messageURL opens an HTTP+SSE stream whose upstream names that endpoint.
func (r *rig) messageURL(t *testing.T, path, token, endpoint string, events <-chan string) (*testbed.Stream, string) {
	t.Helper()
	for _, at := range []string{"/sse", "/api/sse"} {
		r.upstream.On(at, func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "event: endpoint\r\ndata: "+endpoint+"\r\n\r\n")
			steps(events)(w, req)
		})
	}
	stream := r.Open(t, "GET", path, "", testbed.Bearer(token))
	_, url, _ := strings.Cut(stream.Event(t), "data: ")
	if url = strings.TrimSpace(url); strings.HasPrefix(url, "?") {
		url = path + url
	}
	return stream, url
}

func TestAMessageURLWorksForItsOwnerAlone(t *testing.T) {
	t.Parallel()
	r := guarded(t)
	other := testbed.Bearer(r.token(t, testbed.Claims{"sub": "someone-else"}))
	for _, endpoint := range []string{"/messages?sessionId=4711-abc", "/messages/?channel=4711-abc&x=%2F", "/sessions/4711-abc/messages"} {
		_, url := r.messageURL(t, "/sse", r.jwt, endpoint, nil)
		if strings.Contains(url, "4711-abc") {
			t.Errorf("the client learns the upstream's session: %s", url)
		}
		r.refused(t, 404, "POST", url, testbed.ToolCall("steal"), other)
		r.Post(t, url, testbed.ToolCall("own"), testbed.Bearer(r.jwt)).Want(t, 200)
		equal(t, "the upstream's URL", r.upstream.Last(t).URI, endpoint)
	}
	r.refused(t, 404, "POST", "/messages?sessionId=4711-abc", testbed.ToolCall("steal"), other)
}

func TestAMessageURLSurvivesARewrite(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, withDirectives(r.site(), "rewrite /mcp /sse"))
	_, url := r.messageURL(t, "/mcp", r.jwt, "/mcp/message/1?v=2", nil)
	r.Post(t, url, testbed.ToolCall("own"), testbed.Bearer(r.jwt)).Want(t, 200)
	equal(t, "the upstream's URL", r.upstream.Last(t).URI, "/mcp/message/1?v=2")
}

func TestAMessageURLSurvivesHandlePath(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, strings.TrimSpace(withDirectives(r.site(), "handle_path /notes/* {"))+"\n}")
	for endpoint, want := range map[string]string{"/notes/m?sessionId=1": "/m?sessionId=1", "/notes/m/1": "/m/1"} {
		_, url := r.messageURL(t, "/notes/sse", r.jwt, endpoint, nil)
		r.Post(t, url, testbed.ToolCall("own"), testbed.Bearer(r.jwt)).Want(t, 200)
		equal(t, "the upstream's URL", r.upstream.Last(t).URI, want)
	}
}

func TestAMessageURLSurvivesAnAddedPrefix(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, withDirectives(r.site(), "rewrite * /api{uri}"))
	for _, endpoint := range []string{"m/1", "/m/1", "/api/m/1"} {
		_, url := r.messageURL(t, "/sse", r.jwt, endpoint, nil)
		r.Post(t, url, testbed.ToolCall("own"), testbed.Bearer(r.jwt)).Want(t, 200)
		equal(t, "the upstream's URL for "+endpoint, r.upstream.Last(t).URI, "/api/m/1")
	}
}
