package faults

import (
	"context"
	"maps"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// outages are the ways in which a server gives no usable answer, over any protocol.
var outages = map[string]fault{
	"down":    down,
	"closing": answering(""),
	"hanging": hanging,
	"garbage": answering("\x00\xff\x16nonsense\r\n\r\n"),
	"echoing": echoing,
}

// httpOutages are those of a server that should answer with JSON.
var httpOutages = with(outages, map[string]fault{
	"status 500":     answeringHTTP(500, `{"active":true,"keys":[]}`),
	"a sign-in page": answeringHTTP(200, "<html>Sign in</html>"),
	"null":           answeringHTTP(200, "null"),
	"wrong types":    answeringHTTP(200, `{"active":"true","keys":{},"data":7,"message":7}`),
	"nesting":        answeringHTTP(200, strings.Repeat("[", 100*kib)),
	"cut short":      answering("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + `{"active":true,"keys":[]}`),
	"endless header": endless("HTTP/1.1 200 OK\r\nX: "),
	"endless body":   endless("HTTP/1.1 200 OK\r\n\r\n" + `{"active":true,"x":"`),
})

func with(faults, more map[string]fault) map[string]fault {
	all := maps.Clone(faults)
	maps.Copy(all, more)
	return all
}

// each plays the faults in turn.
func (r *relay) each(t *testing.T, faults map[string]fault, during func(name string)) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		r.play(t, faults[name])
		during(name)
	}
	r.play(t, healthy)
}

// under names a caller after a fault, for the message of a failure.
func (c caller) under(fault string) caller {
	c.name += ", " + fault
	return c
}

func TestKeySetFaults(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Caddy = testbed.Start(t, s.site(s.issuerBlock("jwks_uri "+s.issuer.url()+"/jwks", "jwks_ttl 50ms", "jwks_min_refresh 20ms", "timeout 1s")))
	person, forger := holder("person", s.jwt(t, nil), 200), holder("forger", s.forged(t), 401)
	stranger := holder("stranger", testbed.NewIssuer(t).Token(t, resource, testbed.Claims{"iss": s.issuer.url()}), 401)

	// Without keys there is no verdict.
	s.issuer.each(t, httpOutages, func(name string) {
		testbed.Eventually(t, "a fetch", func() bool {
			s.burst(t, 1, person.getting(503).under(name), forger.getting(503).under(name))
			return name == "down" || s.issuer.connections() > 0
		})
	})
	s.awaitRecovery(t, person)
	returned := s.atRest(t)

	// With keys, nothing changes for anyone.
	s.issuer.each(t, with(httpOutages, map[string]fault{"slow": slow}), func(name string) {
		testbed.Eventually(t, "a fetch", func() bool {
			s.burst(t, 1, holder("newcomer", s.jwt(t, nil), 200).under(name), person.under(name), forger.under(name), stranger.under(name))
			return name == "down" || s.issuer.connections() > 0
		})
	})
	s.signer.Rotate()
	rotated := holder("rotated", s.jwt(t, nil), 200, 401)
	testbed.Eventually(t, "a new key to be fetched", func() bool { return s.call(t, rotated) == 200 })
	returned()
	s.finish(t)
}

// askedEveryTime plays the faults of a server that is asked about every request.
// Without its answer nobody gets in but the static token, and nobody is told
// that their token is bad.
func (s *scene) askedEveryTime(t *testing.T, server *relay, good, bad caller) {
	t.Helper()
	static := holder("static", staticToken, 200)
	s.awaitRecovery(t, good)
	returned := s.atRest(t)
	server.each(t, httpOutages, func(name string) {
		s.burst(t, 1, good.getting(503).under(name), bad.getting(503).under(name), static.under(name))
	})
	server.play(t, slow)
	s.burst(t, 2, good.getting(200, 503), bad.getting(401, 403, 503), static)
	s.awaitRecovery(t, good)
	returned()
	s.finish(t)
}

func TestIntrospectionFaults(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Caddy = testbed.Start(t, s.site(s.issuerBlock("timeout 1s", s.introspection("client-secret", "0"))))
	s.askedEveryTime(t, s.issuer, holder("active", activePrefix+"1"), holder("revoked", "revoked-1"))
}

// startRedis returns a relay to a new Redis.
func (s *scene) startRedis(t *testing.T, password string) *relay {
	t.Helper()
	addr := testbed.Addr(t)
	host, port, err := net.SplitHostPort(addr)
	check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	redis := exec.CommandContext(ctx, testbed.Need(t, "redis-server", "apt-get install redis-server"),
		"--bind", host, "--port", port, "--requirepass", password, "--save", "", "--dir", t.TempDir())
	log := new(testbed.Output)
	redis.Stdout = log
	check(t, redis.Start())
	t.Cleanup(func() {
		stop()
		_ = redis.Wait() // It was killed.
	})
	log.Wait(t, "Ready to accept connections")
	return s.relay(t, addr)
}

func TestRedisFaults(t *testing.T) {
	t.Parallel()
	const limit = 5
	s := newScene(t)
	redis := s.startRedis(t, "redis-password")
	s.Caddy = testbed.Start(t, s.site(s.issuerBlock("timeout 1m"), "rate_limit 5 10h", "redis redis://:redis-password@"+redis.addr))
	s.call(t, holder("first", s.jwt(t, nil), 200))
	returned := s.atRest(t)

	inUse := func() bool { return len(s.Stderr.Lines("Redis is back")) == len(s.Stderr.Lines("Redis fails")) }
	redis.each(t, with(outages, map[string]fault{
		"slow":        slow,
		"wrong types": answering("-ERR unknown command\r\n+OK\r\n" + strings.Repeat("*1\r\n+OK\r\n", 9)),
	}), func(name string) {
		before := s.count(200)
		s.burst(t, 3, holder(name, s.jwt(t, testbed.Claims{"sub": name}), 200, 429))
		if passed := s.count(200) - before; passed != limit {
			t.Errorf("%s: %d calls passed, want %d", name, passed, limit)
		}
		redis.play(t, healthy)
		testbed.Eventually(t, "Redis to be used again", inUse)
	})
	// The client finds out that a connection has ended when it next takes it.
	s.Reload(t, s.site(s.issuerBlock("timeout 1m")))
	returned()
	s.finish(t)
}

func TestAnEndlessAnswerFromRedis(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	redis := s.relay(t, "")
	redis.play(t, endless("+"))
	s.Caddy = testbed.Start(t, s.site("rate_limit 1000 1m", "redis redis://"+redis.addr))
	stayedBelow := s.capped(t, 16*mib)
	s.burst(t, 1, holder("static", staticToken, 200))
	// Caddy asks again by itself, and waits longer for that answer.
	asked := redis.connections()
	testbed.Eventually(t, "two more connections", func() bool { return redis.connections() >= asked+2 })
	stayedBelow()
	s.finish(t)
}

func TestUpstreamFaults(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Caddy = testbed.Start(t, strings.Replace(s.site(s.issuerBlock("timeout 1m")), "header_up", "transport http {\nresponse_header_timeout 1s\n}\nheader_up", 1))
	person, forger := holder("person", s.jwt(t, nil), 502, 504), holder("forger", s.forged(t), 401)
	s.awaitRecovery(t, person)
	returned := s.atRest(t)

	s.upstream.each(t, outages, func(name string) { s.burst(t, 1, person.under(name), forger.under(name)) })
	// Nonsense over good HTTP is the client's to judge.
	s.upstream.each(t, map[string]fault{
		"a page":     answeringHTTP(200, "<html>"),
		"nesting":    answeringHTTP(200, `{"id":1,"result":`+strings.Repeat("[", mib)),
		"another id": answeringHTTP(200, `{"jsonrpc":"2.0","id":2,"result":{}}`),
		"cut short":  answering("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + `{"id":1,"result":{`),
		"cut event":  answering("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + `data: {"id":1,"result":{`),
		"an upgrade": answering("HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"),
	}, func(name string) {
		s.burst(t, 1, person.getting(200, 502, 504, noAnswer).under(name), forger.under(name))
	})
	s.upstream.play(t, slow)
	s.burst(t, 2, person.getting(200, 504), forger)
	s.awaitRecovery(t, person)
	returned()
	s.finish(t)
	for _, line := range s.Calls(t, 0) {
		if faulty := strings.Contains(line.Tool, ", "); faulty && (line.OK == nil || *line.OK) {
			t.Errorf("not logged as a failure: %s", line.Raw)
		}
	}
}
