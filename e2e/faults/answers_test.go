package faults

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestAnEndlessEvent(t *testing.T) {
	t.Parallel()
	const (
		streams = 6
		enough  = 48 * mib
	)
	for name, c := range map[string]struct {
		options      []string
		method, body string
		passes       bool
		limit        int
	}{
		"a result":                     {nil, "POST", testbed.ToolCall("x"), true, 16 * mib},
		"a result with rules":          {listRules, "POST", testbed.ToolCall("x"), true, 16 * mib},
		"a listening stream":           {nil, "GET", "", true, 16 * mib},
		"a listening stream and rules": {listRules, "GET", "", false, 512 * mib},
		"a list":                       {listRules, "POST", toolsList, false, 512 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, c.options...)
			s.routes.HandleFunc("/endless", func(w http.ResponseWriter, _ *http.Request) {
				testbed.WriteEvents(w)
				_, _ = io.Copy(w, io.MultiReader(strings.NewReader(`data: {"jsonrpc":"2.0","id":1,"result":{"tools":"`), repeating('x')))
			})
			s.Call(t, staticToken, "first").Want(t, 200)
			returned, stayedBelow := s.atRest(t), s.capped(t, c.limit)
			n := streams
			if c.passes {
				n = 1
			}
			together(n, func(int) {
				resp, err := s.open(t, c.method, "/endless", strings.NewReader(c.body), asStatic)
				if err != nil {
					t.Error(err)
					return
				}
				defer resp.Body.Close()
				if got, _ := io.CopyN(io.Discard, resp.Body, enough); c.passes && got < enough || !c.passes && got > kib {
					t.Errorf("%d bytes came through", got)
				}
			})
			stayedBelow()
			returned()
		})
	}
}

// The clients ask and do not read, so Caddy cannot let go of what it holds for them.
func TestManyHugeListsAtOnce(t *testing.T) {
	t.Parallel()
	const lists = 32
	list := listOf(16 * mib)
	for name, answer := range map[string]http.HandlerFunc{"JSON": testbed.JSON(200, list), "SSE": testbed.SSE(list)} {
		t.Run(name, func(t *testing.T) {
			s := start(t, listRules...)
			s.routes.HandleFunc("/list", answer)
			s.Call(t, staticToken, "first").Want(t, 200)
			returned, stayedBelow := s.atRest(t), s.capped(t, 384*mib)

			answers := make([]io.Closer, lists)
			var served atomic.Int32
			together(lists, func(i int) {
				resp, err := s.open(t, "POST", "/list", strings.NewReader(toolsList), asStatic) //nolint:bodyclose // below
				if answers[i] = io.NopCloser(nil); err != nil {
					return
				}
				answers[i] = resp.Body
				start, _ := io.ReadAll(io.LimitReader(resp.Body, 16*kib))
				if strings.Contains(string(start), "hidden") {
					t.Error("a list was not filtered")
				} else if strings.Contains(string(start), "shown") {
					served.Add(1)
				}
			})
			if t.Logf("%d of %d lists were served", served.Load(), lists); served.Load() == 0 {
				t.Error("no list was served")
			}
			stayedBelow()
			for _, answer := range answers {
				answer.Close()
			}
			returned()
		})
	}
}
