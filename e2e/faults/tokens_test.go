package faults

import (
	"encoding/base64"
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

var floodSize = flag.Int("tokens", 1500, "how many distinct tokens each flood sends")

// startFlooded runs Caddy with all that keeps state per token or per caller.
// Its upstream and its log remember nothing, and there is no relay to slow them.
func startFlooded(t *testing.T, introspects bool) *scene {
	t.Helper()
	s := newScene(t)
	issuer := s.issuerBlock("timeout 1m")
	if introspects {
		issuer = s.issuerBlock("timeout 1m", s.introspection("client-secret", "10m"))
	}
	upstream := testbed.Serve(t, testbed.JSON(200, testbed.ToolResult))
	s.Caddy = testbed.Start(t, strings.Replace(s.site(issuer, "call_log discard", "rate_limit 100000000 1h"), s.upstream.addr, upstream, 1))
	s.Call(t, s.jwt(t, nil), "first").Want(t, 200)
	return s
}

// flood sends distinct tokens, to distinct tools, and returns how much heap they leave behind.
func (s *scene) flood(t *testing.T, token func(n int) string, may func(status int) bool) (kept int) {
	t.Helper()
	before := s.liveHeap(t)
	var sent, wrong atomic.Int64
	together(16, func(int) {
		for n := int(sent.Add(1)); n <= *floodSize; n = int(sent.Add(1)) {
			status := s.post(t, strings.NewReader(testbed.ToolCall(fmt.Sprint("tool-", n))), testbed.Bearer(token(n)))
			if !may(status) && wrong.Add(1) < 5 {
				t.Errorf("token %d got %d", n, status)
			}
		}
	})
	s.client.CloseIdleConnections()
	kept = s.liveHeap(t) - before
	t.Logf("%d tokens left %d KiB of heap and %d KiB of log", *floodSize, kept/kib, len(s.Stderr.String())/kib)
	return kept
}

func TestManyValidTokens(t *testing.T) {
	t.Parallel()
	for _, kind := range []struct {
		name       string
		opaque     bool
		heap, peak int
	}{
		// The heap holds one cache and the rate limit's counters; the collector doubles that.
		{"signed", false, 96 * mib, 256 * mib},
		{"opaque", true, 48 * mib, 128 * mib},
	} {
		t.Run(kind.name, func(t *testing.T) {
			s := startFlooded(t, kind.opaque)
			stayedBelow := s.capped(t, kind.peak)
			kept := s.flood(t, func(n int) string {
				if kind.opaque {
					return fmt.Sprint(activePrefix, n)
				}
				return s.jwt(t, testbed.Claims{"sub": fmt.Sprint("user-", n)})
			}, func(status int) bool { return status == 200 })
			if limit := min(kind.heap, heapSlack+*floodSize*2*kib); kept > limit {
				t.Errorf("%d bytes stay, want at most %d", kept, limit)
			}
			stayedBelow()
		})
	}
}

func TestManyJunkTokens(t *testing.T) {
	t.Parallel()
	s := startFlooded(t, true)
	known := activePrefix + "known"
	s.Call(t, known, "x").Want(t, 200)
	good := strings.Split(s.jwt(t, nil), ".")
	encode := func(format string, n int) string {
		return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, format, n))
	}
	// At this size, even the short flood would show if junk were kept.
	padding := strings.Repeat("A", 4*kib)

	stayedBelow := s.capped(t, 64*mib)
	kept := s.flood(t, func(n int) string {
		return [...]string{
			fmt.Sprint("opaque-", n, padding),
			fmt.Sprint(n, ".", padding, ".", n),
			encode(`{"alg":"EdDSA","kid":"%d`+padding+`"}`, n) + "." + good[1] + "." + good[2],
			good[0] + "." + encode(`{"iss":"`+s.issuer.url()+`","n":"%d`+padding+`"}`, n) + "." + good[2],
		}[n%4]
	}, func(status int) bool { return status == 401 || status == 503 })
	if kept > heapSlack {
		t.Errorf("%d bytes stay, want at most %d", kept, heapSlack)
	}
	stayedBelow()
	s.Call(t, known, "x").Want(t, 200)
}
