package faults

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/frappetest"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

// mark is in every secret whose text the test can choose.
const mark = "CANARY"

const (
	envToken      = mark + "-token-from-env"
	fileToken     = mark + "-token-from-file"
	clientSecret  = mark + "-client-secret"
	redisPassword = mark + "-redis-password"
	sharedSecret  = mark + "-shared-secret-0123456789-0123456789"
	markedQuery   = "?note=" + mark + "-query"
	markedResult  = `{"jsonrpc":"2.0","id":1,"result":{"isError":%t,"content":[{"type":"text","text":"` + mark + `-result"}]}}`
)

func markedCall(tool string) string {
	return strings.Replace(testbed.ToolCall(tool), "{}", `{"`+mark+`-key":1,"text":"`+mark+`-argument"}`, 1)
}

// canary is a scene with all logs on. It collects what Caddy says in its own name.
type canary struct {
	*scene
	secrets   []string
	said      map[string]string
	redirects string // the address that redirects to HTTPS
}

var exampleLog = regexp.MustCompile(`(?ms)^\tlog default \{.*?^\t\}`)

func exampleFilter(t *testing.T) string {
	t.Helper()
	example, err := os.ReadFile("../../examples/Caddyfile")
	check(t, err)
	filter := exampleLog.Find(example)
	if filter == nil {
		t.Fatal("examples/Caddyfile has no default log")
	}
	return string(filter)
}

func newCanary(t *testing.T) *canary {
	t.Helper()
	c := &canary{scene: newScene(t), said: map[string]string{}, redirects: testbed.Addr(t)}
	c.secrets = []string{mark, frappetest.APISecret, frappetest.VerifierKey, base64.StdEncoding.EncodeToString([]byte("guard:" + clientSecret))}
	c.client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{InsecureSkipVerify: true} // Caddy's local authority
	c.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.routes.HandleFunc("/result", testbed.JSON(200, fmt.Sprintf(markedResult, false)))
	c.routes.HandleFunc("/tool-error", testbed.SSE(fmt.Sprintf(markedResult, true)))
	c.routes.HandleFunc("/rpc-error", testbed.JSON(500, `{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"`+mark+`-error"}}`))
	c.routes.HandleFunc("/bad-list", testbed.JSON(200, `{"jsonrpc":"2.0","id":1,"result":{"tools":`+mark))
	c.routes.HandleFunc("/cut", func(w http.ResponseWriter, _ *http.Request) {
		testbed.WriteEvents(w, `{"method":"notifications/message","params":"`+mark+`-event"}`)
		panic(http.ErrAbortHandler)
	})
	return c
}

// config serves HTTPS, so that Caddy makes its own redirects. Any auto_https line
// keeps the test bed from turning those off.
func (c *canary) config(t *testing.T, filter string, options ...string) string {
	t.Helper()
	_, port, _ := strings.Cut(c.redirects, ":")
	site := c.site(append(options,
		"token env {env.TOKEN}", "token file {file."+testbed.File(t, "token", fileToken+"\n")+"}", "allow_query_token",
		"secret {env.SHARED_SECRET}", "assertion", "max_body 2KiB", block("health", "upstream /no-health"),
		block("tool denied", "deny"), block("tool judged", "when `int(args.text) > 0`"), block("tool scoped", "scopes more"),
		block("tool limited", "rate_limit 1 10h"), "tool *", block("method resources/read tasks/get", "deny"))...)
	site = strings.Replace(site, "{{url}} {", "https://{{addr}} {\nlog", 1)
	return block("", "debug", "metrics", "auto_https ignore_loaded_certs", "http_port "+port, "https_port {{port}}", filter)[1:] + "\n" + site
}

func (c *canary) start(t *testing.T, config, redisAddr string) {
	t.Helper()
	c.Caddy = testbed.Start(t, config, testbed.Env(
		"TOKEN="+envToken, "CLIENT_SECRET="+clientSecret, "SHARED_SECRET="+sharedSecret, "SHORT="+mark,
		"REDIS=redis://:"+redisPassword+"@"+redisAddr, "BAD_URL=redis://:"+mark+"#@ x",
		"API_KEY="+frappetest.VerifierKey, "API_SECRET="+frappetest.APISecret))
	c.URL = "https://" + c.Addr
	testbed.Eventually(t, "a certificate", func() bool { return c.post(t, nil) == 401 })
}

// watch adds each part of a token to the secrets, but a JWT's header, which all share.
func (c *canary) watch(token string) string {
	parts := strings.Split(token, ".")
	c.secrets = append(c.secrets, parts[min(1, len(parts)-1):]...)
	return token
}

// send makes a request that carries marks wherever a client may put something
// private. It keeps the answer unless that is the upstream's, meant for the client.
func (c *canary) send(t *testing.T, target, body string, headers []string, want ...int) {
	t.Helper()
	if !strings.Contains(target, "?") {
		target += markedQuery
	}
	resp, err := c.open(t, "POST", target, strings.NewReader(body),
		append([]string{"Mcp-Param-Text: " + mark + "-header", "Referer: https://a.example/" + markedQuery}, headers...)...)
	check(t, err)
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body) // Some are cut on purpose.
	if !slices.Contains(want, resp.StatusCode) {
		t.Errorf("%s %.80s %q: status %d, want %v", target, body, headers, resp.StatusCode, want)
	}
	if resp.Header.Get("Via") == "" || resp.StatusCode == 502 {
		c.said["answers"] += fmt.Sprintln(resp.Header, string(answer))
	}
}

func bearing(token string, more ...string) []string { return append(more, testbed.Bearer(token)) }

// provoke has a signed-in caller meet every end that a request can come to.
func (c *canary) provoke(t *testing.T, query string, credential ...string) {
	t.Helper()
	call := markedCall("x")
	for _, r := range []struct {
		path, body, header string
		want               int
	}{
		{"/result", call, "", 200},
		{"/tool-error", call, "", 200},
		{"/rpc-error", call, "", 500},
		{"/cut", call, "", 200},
		{"/bad-list", toolsList, "", 502},
		{"/mcp", markedCall("denied"), "", 403},
		{"/mcp", markedCall("judged"), "", 403},
		{"/mcp", markedCall("scoped"), "", 403},
		{"/mcp", markedCall("limited"), "", 200},
		{"/mcp", markedCall("limited"), "", 429},
		{"/mcp", `{"id":1,"method":"resources/read","params":{"uri":"file:///` + mark + `"}}`, "", 403},
		{"/mcp", `{"id":1,"method":"tasks/get","params":{"taskId":"` + mark + `"}}`, "", 403},
		{"/mcp", call[:len(call)-4] + "\x01" + mark, "", 400},
		{"/mcp", `{"id":1,"method":"x","params":{"` + mark + `":1,"` + mark + `":2}}`, "", 400},
		{"/mcp", "[" + call + "]", "", 400},
		{"/mcp", call + strings.Repeat(" ", 2*kib), "", 413},
		{"/mcp", call, "Content-Type: text/plain; a=" + mark, 415},
		{"/mcp", call, "Mcp-Name: " + mark, 400},
		{"/mcp", call, "Mcp-Session-Id: " + mark, 404},
		{"/mcp", call, "Origin: https://other.example", 403},
		{"/mcp", call, testbed.Bearer(mark + "-second"), 401},
	} {
		headers := credential
		if r.header != "" {
			headers = append([]string{r.header}, credential...)
		}
		c.send(t, r.path+query, r.body, headers, r.want)
	}
	for _, name := range []string{"down", "closing", "garbage"} {
		c.upstream.play(t, outages[name])
		c.send(t, "/mcp"+query, call, credential, 502)
	}
	c.upstream.play(t, healthy)
}

// provokeOutages is for a server that is sent our secrets, or a caller's.
func (c *canary) provokeOutages(t *testing.T, server *relay, credential []string) {
	t.Helper()
	quoted := strings.Join(c.secrets, " ")
	quotation, err := json.Marshal(map[string]string{"error": quoted, "error_description": quoted, "exception": quoted, "exc_type": quoted, "message": quoted})
	check(t, err)
	server.each(t, map[string]fault{
		"down": down, "echoing": echoing, "quoting as its status": answering(quoted + "\r\n\r\n"),
		"quoting with 200": answeringHTTP(200, string(quotation)), "quoting with 401": answeringHTTP(401, string(quotation)),
		"quoting with 500": answeringHTTP(500, string(quotation)),
	}, func(string) {
		c.send(t, "/mcp", markedCall("x"), credential, 503)
		c.askAdmin(t)
	})
}

func (c *canary) redirect(t *testing.T) {
	t.Helper()
	testbed.Send(t, testbed.NewRequest(t, "POST", "http://"+c.redirects+"/mcp?token="+envToken, markedCall("x"), "Mcp-Param-Text: "+mark)).Want(t, 308)
	c.Stderr.Wait(t, "http.log.access", `"status":308`)
}

func (c *canary) askAdmin(t *testing.T) {
	t.Helper()
	for _, path := range []string{"/config/", "/metrics", "/mcp-auth/describe", "/reverse_proxy/upstreams", "/debug/vars"} {
		c.said[path] += c.Admin(t, "GET", path, "").Want(t, 200).Body
	}
}

// leaks stops Caddy, and returns the lines in which it gave a secret away.
func (c *canary) leaks(t *testing.T) (found []string) {
	t.Helper()
	c.askAdmin(t)
	c.Stop(t)
	c.said["stdout"], c.said["stderr"], c.said["autosave"] = c.Stdout.String(), c.Stderr.String(), c.ReadFile(t, "config/caddy/autosave.json")
	for _, place := range slices.Sorted(maps.Keys(c.said)) {
		if c.said[place] == "" {
			t.Errorf("nothing to search in %s", place)
		}
		for line := range strings.Lines(c.said[place]) {
			if at := slices.IndexFunc(c.secrets, func(secret string) bool { return strings.Contains(line, secret) }); at >= 0 {
				found = append(found, fmt.Sprintf("%s has %.20s: %.700s", place, c.secrets[at], line))
			}
		}
	}
	return found
}

func (c *canary) wantNoLeak(t *testing.T) {
	t.Helper()
	if leaks := c.leaks(t); leaks != nil {
		t.Errorf("%d leaks:\n%s", len(leaks), strings.Join(leaks[:min(len(leaks), 10)], "\n"))
	}
}

func TestNoSecretLeaksWithAnIssuer(t *testing.T) {
	t.Parallel()
	c := newCanary(t)
	redis := c.startRedis(t, redisPassword)
	config := c.config(t, exampleFilter(t), c.issuerBlock("timeout 1m", c.introspection("{env.CLIENT_SECRET}", "0")), "redis {env.REDIS}")
	c.start(t, config, redis.addr)
	jwt, opaque := c.watch(c.jwt(t, nil)), activePrefix+mark

	c.provoke(t, "", testbed.Bearer(jwt))
	c.provoke(t, "", testbed.Bearer(opaque))
	c.provoke(t, "", testbed.Bearer(fileToken))
	c.provoke(t, "?token="+envToken)
	for _, token := range []string{
		mark, mark + " x", mark + "." + mark + "." + mark, envToken + "x", c.watch(c.forged(t)),
		c.watch(c.jwt(t, testbed.Claims{"exp": 1})), c.watch(c.jwt(t, testbed.Claims{"aud": "other"})), c.watch(c.jwt(t, testbed.Claims{"iss": "other"})),
	} {
		c.send(t, "/mcp", markedCall("x"), bearing(token), 401)
		c.send(t, "/mcp?access_token="+strings.ReplaceAll(token, " ", "+"), markedCall("x"), nil, 401)
		c.send(t, "/mcp", markedCall("x"), []string{"Authorization: Basic " + token}, 401)
	}
	c.send(t, "/mcp?mcp_session="+mark, markedCall("x"), bearing(jwt), 404)
	c.provokeOutages(t, c.issuer, bearing(opaque))
	c.provokeOutages(t, c.issuer, bearing(jwt))

	redis.play(t, answering(strings.Repeat("-ERR unknown command, with args beginning with: '"+redisPassword+"'\r\n", 4)))
	testbed.Eventually(t, "Redis's answer to be logged", func() bool {
		c.send(t, "/mcp", markedCall("limited"), bearing(c.jwt(t, testbed.Claims{"sub": fmt.Sprint(serial.Add(1))})), 200)
		return redis.connections() > 0 && c.Stderr.Lines("Redis fails") != nil
	})
	c.redirect(t)
	for _, mistake := range [][2]string{
		{"{env.TOKEN}", "{env.SHORT}"}, {"{env.SHARED_SECRET}", "{env.SHORT}"}, {"{env.REDIS}", "{env.BAD_URL}"},
		{"allow_query_token", "token twice {env.TOKEN}"}, {"/introspect", "/introspect\x7f"},
	} {
		c.said["failed loads"] += c.Load(t, strings.Replace(config, mistake[0], mistake[1], 1)).Want(t, 400).Body
	}
	c.wantNoLeak(t)
}

func TestNoSecretLeaksWithFrappe(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"oauth", "trusted_header"} {
		t.Run(mode, func(t *testing.T) {
			c, site := newCanary(t), frappetest.New(t, frappetest.Config{}).Bind(t, resource)
			relay := c.relay(t, site.Addr)
			frappe := frappeBlock(relay, "{env.API_SECRET}", "mode "+mode, "client_id "+frappetest.Client, "shared_secret {env.SHARED_SECRET}")
			c.start(t, c.config(t, exampleFilter(t), strings.Replace(frappe, frappetest.VerifierKey, "{env.API_KEY}", 1), "scopes "+frappetest.Scope), "")
			credential := bearing(sharedSecret, "X-MCP-User-Email: "+frappetest.Alice)
			if mode == "oauth" {
				credential = bearing(c.watch(site.Token(resource, nil)))
			}
			c.awaitRecovery(t, caller{name: "alice", headers: credential})
			c.provoke(t, "", credential...)
			for _, token := range []string{mark, c.watch(site.Token(resource, frappetest.Row{"status": "Revoked"})), c.watch(site.Token("https://other.example", nil))} {
				c.send(t, "/mcp", markedCall("x"), bearing(token), 401)
			}
			c.send(t, "/mcp", markedCall("x"), bearing(sharedSecret, "X-MCP-User-Email: "+frappetest.Bob), 401, 403)
			c.provokeOutages(t, relay, credential)
			c.wantNoLeak(t)
		})
	}
}

// Caddy's rewrite runs before mcp_auth, and logs the new URL in a field of its own.
func TestNoQueryTokenLeaksThroughARewrite(t *testing.T) {
	t.Parallel()
	c := newCanary(t)
	c.start(t, strings.Replace(c.config(t, exampleFilter(t)), "mcp_auth {", "uri strip_prefix /notes\nmcp_auth {", 1), "")
	c.send(t, "/notes/mcp?token="+envToken, markedCall("denied"), nil, 403)
	c.wantNoLeak(t)
}

// Without the filter, and with a secret written into the config, the same search finds leaks.
func TestTheSearchFindsLeaks(t *testing.T) {
	t.Parallel()
	c := newCanary(t)
	c.start(t, c.config(t, "", "token literal "+mark+"-in-the-config"), "")
	c.send(t, "/mcp", markedCall("x"), bearing(envToken), 200)
	c.send(t, "/mcp", markedCall(mark+"-as-a-tool"), bearing(envToken), 200)
	c.send(t, "/mcp", `{"id":"`+mark+`-as-an-id"}`, bearing(envToken), 400)
	c.redirect(t)
	leaks := c.leaks(t)
	for _, want := range []string{"stderr.*-query", "stderr.*-header", "stderr.*" + envToken, "stdout.*-as-a-tool", "answers.*-as-an-id", "/config/", "autosave"} {
		if !slices.ContainsFunc(leaks, regexp.MustCompile("^"+want).MatchString) {
			t.Errorf("the search did not find %s", want)
		}
	}
}
