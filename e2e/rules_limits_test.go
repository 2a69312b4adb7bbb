package e2e

import (
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// limitPasses returns how many of n calls pass. The others must be limited.
func limitPasses(t *testing.T, caddy *testbed.Caddy, token, tool string, n int) (passed int) {
	t.Helper()
	for range n {
		if resp := caddy.Call(t, token, tool); resp.Status == 200 {
			passed++
		} else {
			resp.Want(t, 429)
		}
	}
	return passed
}

func TestRateLimitsCountPerCallerAndSurviveAReload(t *testing.T) {
	t.Parallel()
	options := []string{ruleBlock("tool export", "rate_limit 2 10h"), "tool read", ruleBlock("method resources/list", "rate_limit 1 10h"), "rate_limit 5 10h"}
	r := guarded(t, options...)
	for range 6 {
		r.Call(t, r.jwt, "denied").Want(t, 403)
		r.Post(t, "/mcp", ruleRequest("ping"), testbed.Bearer(r.jwt)).Want(t, 200)
	}
	equal(t, "exports", limitPasses(t, r.Caddy, r.jwt, "export", 6), 2)
	r.Stderr.Wait(t, `"reason":"rate_limit"`, "tool export: rate_limit 2 10h")
	r.Reload(t, r.site(append([]string{"tool new"}, options...)...))
	equal(t, "exports after a reload", limitPasses(t, r.Caddy, r.jwt, "export", 1), 0)
	equal(t, "reads with a new token", limitPasses(t, r.Caddy, r.token(t, nil), "read", 6), 3)
	equal(t, "another person's reads", limitPasses(t, r.Caddy, r.token(t, testbed.Claims{"sub": "ci"}), "read", 6), 5)
	equal(t, "a static token's reads", limitPasses(t, r.Caddy, staticToken, "read", 6), 5)
	r.Post(t, "/mcp", ruleRequest("resources/list"), testbed.Bearer(r.jwt)).Want(t, 200)
	r.refused(t, 429, "POST", "/mcp", ruleRequest("resources/list"), testbed.Bearer(r.jwt))

	resp := r.refused(t, 429, "POST", "/mcp", ruleCall("new", "{}"), testbed.Bearer(r.jwt)).Want(t, 429, `"id":"c7"`, "-32011")
	if wait, _ := strconv.Atoi(resp.Header.Get("Retry-After")); wait < 3600 || wait > 7200 {
		t.Errorf("Retry-After: %d, want almost two hours", wait)
	}
	line := r.CallTo(t, "new")
	equal(t, "call line", fmt.Sprint(line.Outcome, " ", line.Status), "limited 429")
}

const redisPassword = "redis-password-0123"

// startRedis runs a Redis that keeps nothing on disk, until stop or the test's end.
func startRedis(t *testing.T, addr string) (client *redis.Client, stop func()) {
	t.Helper()
	host, port, _ := net.SplitHostPort(addr)
	cmd := exec.Command(testbed.Need(t, "redis-server", "apt-get install redis-server"),
		"--bind", host, "--port", port, "--save", "", "--dir", t.TempDir(), "--requirepass", redisPassword)
	var output testbed.Output
	cmd.Stdout = &output
	check(t, cmd.Start())
	client = redis.NewClient(&redis.Options{Addr: addr, Password: redisPassword})
	stop = func() {
		_, _, _ = client.Close(), cmd.Process.Kill(), cmd.Wait() // A second call finds nothing to end.
	}
	t.Cleanup(stop)
	output.Wait(t, "Ready to accept connections")
	return client, stop
}

// redisPair is two instances that serve one resource.
type redisPair struct {
	*rig
	other   *testbed.Caddy
	callers int
}

func (p *redisPair) newCaller(t *testing.T) string {
	t.Helper()
	p.callers++
	return p.issuer.Token(t, "https://h/mcp", testbed.Claims{"sub": fmt.Sprint("caller-", p.callers)})
}

// shares waits for a caller to get one budget from both instances, and returns that caller's
// token. On a busy machine an instance may take Redis for down, and count alone for a moment.
func (p *redisPair) shares(t *testing.T) (token string) {
	t.Helper()
	testbed.Eventually(t, "both instances share one budget", func() bool {
		token = p.newCaller(t)
		return limitPasses(t, p.Caddy, token, "export", 3) == 1 && limitPasses(t, p.other, token, "export", 3) == 0 &&
			limitPasses(t, p.Caddy, token, "read", 2) == 2 && limitPasses(t, p.other, token, "read", 4) == 1 &&
			limitPasses(t, p.other, token, "search", 2) == 0
	})
	return token
}

func TestInstancesShareLimitsThroughRedisAndOutliveIt(t *testing.T) {
	t.Parallel()
	addr := testbed.Addr(t)
	client, stop := startRedis(t, addr)
	p := &redisPair{rig: newRig(t)}
	site := strings.Replace(p.site(ruleBlock("tool export", "rate_limit 1 10h"), ruleBlock("tool search", "rate_limit 1 10h"), "tool read",
		"rate_limit 4 10h", "redis redis://:"+redisPassword+"@"+addr), "resource {{url}}/mcp", "resource https://h/mcp", 1)
	p.Caddy, p.other = testbed.Start(t, site), testbed.Start(t, site)

	spent := p.shares(t)
	keys, err := client.Keys(t.Context(), "*").Result()
	check(t, err)
	for _, key := range keys {
		if !strings.HasPrefix(key, "rate:mcp-auth:") || strings.Contains(key, "caller") || client.TTL(t.Context(), key).Val() == -1 {
			t.Errorf("the key %q names a caller, lacks the prefix or never expires", key)
		}
	}

	stop()
	equal(t, "exports of a caller who had spent them here", limitPasses(t, p.Caddy, spent, "export", 2), 0)
	equal(t, "searches, which Redis had refused", limitPasses(t, p.other, spent, "search", 2), 1)
	alone := p.newCaller(t)
	equal(t, "reads without Redis", limitPasses(t, p.Caddy, alone, "read", 6)+limitPasses(t, p.other, alone, "read", 6), 8)
	p.Stderr.Wait(t, "Redis fails", addr)

	client, _ = startRedis(t, addr)
	p.shares(t)
	p.Stderr.Wait(t, "Redis is back")

	check(t, client.Do(t.Context(), "CLIENT", "PAUSE", 600_000, "ALL").Err())
	equal(t, "reads while Redis hangs", limitPasses(t, p.Caddy, p.newCaller(t), "read", 6), 4)
	p.wantNotLogged(t, redisPassword, "redis: ")
}

func TestRedisIsNotAskedAtLoadAndItsRefusalIsReported(t *testing.T) {
	t.Parallel()
	addr := testbed.Addr(t)
	client, _ := startRedis(t, addr)
	r := guarded(t, "rate_limit 2 10h", "redis redis://:wrong-password@"+addr+"?min_idle_conns=2")
	contains(t, "Redis's statistics", client.Info(t.Context(), "stats").Val(), "total_connections_received:1\r")
	equal(t, "calls", limitPasses(t, r.Caddy, r.jwt, "read", 4), 2)
	r.Stderr.Wait(t, "Redis fails")
	r.wantNotLogged(t, "wrong-password")
}
