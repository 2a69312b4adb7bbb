package e2e

import (
	"encoding/hex"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/testbed"
)

func TestDescribeShowsTheRunningConfigAndItsKeys(t *testing.T) {
	t.Parallel()
	r := guarded(t, "service notes", "secret "+oldSecret, "health {\nversion 1.1.0\n}")
	describe := func() object {
		answer := r.Admin(t, "GET", "/mcp-auth/describe", "").Want(t, 200)
		if strings.Contains(answer.Body, staticToken) || strings.Contains(answer.Body, oldSecret) {
			t.Errorf("a secret is in %s", answer.Body)
		}
		var all []object
		answer.Decode(t, &all)
		equal(t, "handlers", len(all), 1)
		return all[0]
	}
	keys := func() object { return describe()["issuers"].([]any)[0].(object)["keys"].(object) }
	equal(t, "description", describe(), object{
		"service": "notes", "version": "1.1.0", "protocol": nil, "resource": r.Resource, "issuer": r.issuer.URL,
		"metadataUrl": r.URL + metadataPath + "/mcp",
		"issuers":     []any{object{"issuer": r.issuer.URL, "keys": object{"state": "not_fetched", "ids": []any{}, "fetches": 0.0, "failures": 0.0}}},
	})

	r.issuer.Down()
	r.Call(t, r.jwt, "x").Want(t, 503)
	equal(t, "state in an outage", keys()["state"], "unavailable")
	r.issuer.Up()
	testbed.Eventually(t, "the keys", func() bool { return r.Call(t, r.jwt, "x").Status == 200 })
	equal(t, "state after it", keys()["state"], "fresh")
	equal(t, "keys", len(keys()["ids"].([]any)), 1)

	r.Load(t, r.site("service broken")+r.site("max_body 0")).Want(t, 400)
	equal(t, "service after a failed load", describe()["service"], "notes")
	r.Admin(t, "POST", "/mcp-auth/describe", "").Want(t, 405)
	r.Reload(t, "{{url}} {\nrespond ok\n}")
	r.Admin(t, "GET", "/mcp-auth/describe", "").Want(t, 200, "[]")
}

// metric returns the value of the one series that has all of parts, or -1.
func (r *rig) metric(t *testing.T, parts ...string) float64 {
	t.Helper()
	var page testbed.Output
	_, _ = io.WriteString(&page, r.Admin(t, "GET", "/metrics", "").Want(t, 200).Body)
	for _, line := range page.Lines(parts...) {
		if !strings.HasPrefix(line, "#") {
			value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			check(t, err)
			return value
		}
	}
	return -1
}

func TestDescribeListsASiteWithTwoPortsOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t, strings.Replace(r.site(), "{{url}} {", "{{url}}, http://"+testbed.Addr(t)+" {", 1))
	var all []object
	r.Admin(t, "GET", "/mcp-auth/describe", "").Want(t, 200).Decode(t, &all)
	equal(t, "handlers", len(all), 1)
}

func TestMetricsCountAcrossHandlersAndReloads(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	one := r.site("service notes", "allow_query_token")
	config := one + strings.Replace(one, "{{url}} {", "http://localhost:{{port}} {", 1)
	r.start(t, config)
	r.upstream.On("made-up", testbed.JSON(200, `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"unknown tool"}}`))
	r.upstream.On("/stream", steps(nil))

	equal(t, "query token uses before the first", r.metric(t, "caddy_mcp_query_token_requests_total", `token="ci"`), 0)
	r.Call(t, r.jwt, "search").Want(t, 200)
	r.Reload(t, config)
	r.Post(t, "/mcp?token="+staticToken, testbed.ToolCall("search")).Want(t, 200)
	r.Call(t, r.jwt, "made-up").Want(t, 200)
	r.Call(t, r.token(t, testbed.Claims{"aud": "elsewhere"}), "x").Want(t, 401)
	stream := r.Open(t, "GET", "/stream", "", testbed.Bearer(r.jwt))

	for series, want := range map[string]float64{
		`caddy_mcp_calls_total outcome="ok" tool="search"`:         2,
		`caddy_mcp_calls_total outcome="rpc_error" tool="(other)"`: 1,
		`caddy_mcp_call_duration_seconds_count tool="search"`:      2,
		`caddy_mcp_refusals_total reason="aud"`:                    1,
		`caddy_mcp_query_token_requests_total token="ci"`:          1,
		`caddy_mcp_key_fetches_total result="ok"`:                  1,
		`caddy_mcp_key_fetches_total result="error"`:               0,
		`caddy_mcp_log_write_failures_total`:                       0,
		`caddy_mcp_open_streams`:                                   1,
		`made-up`:                                                  -1,
	} {
		equal(t, series, r.metric(t, append(strings.Fields(series), `service="notes"`)...), want)
	}
	if age := r.metric(t, "caddy_mcp_key_age_seconds", r.issuer.URL); age <= 0 {
		t.Errorf("key age: %v", age)
	}
	stream.Close()
	testbed.Eventually(t, "the stream to be counted out", func() bool { return r.metric(t, "caddy_mcp_open_streams") == 0 })

	alerts, err := os.ReadFile("../examples/alerts.yml")
	check(t, err)
	for _, name := range regexp.MustCompile(`caddy_mcp_\w+`).FindAllString(string(alerts), -1) {
		if r.metric(t, name+"{") < 0 {
			t.Errorf("examples/alerts.yml uses %s, which does not exist", name)
		}
	}
}

func TestPromtoolAcceptsTheAlertsAndTheMetrics(t *testing.T) {
	t.Parallel()
	promtool := testbed.Need(t, "promtool", "install Prometheus")
	r := guarded(t)
	r.Call(t, r.jwt, "search").Want(t, 200)
	var page testbed.Output
	_, _ = io.WriteString(&page, r.Admin(t, "GET", "/metrics", "").Want(t, 200).Body)
	for _, args := range [][]string{{"check", "rules", "../examples/alerts.yml"}, {"check", "metrics"}} {
		cmd := exec.CommandContext(t.Context(), promtool, args...)
		cmd.Stdin = strings.NewReader(strings.Join(page.Lines("caddy_mcp_"), "\n") + "\n")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
}

func TestTheSpanAndTheCallLineDescribeOneCall(t *testing.T) {
	t.Parallel()
	var spans sync.Map // by trace id
	otlp := testbed.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		var export collector.ExportTraceServiceRequest
		content, _ := io.ReadAll(req.Body)
		if err := proto.Unmarshal(content, &export); err != nil {
			t.Error(err)
		}
		for _, resource := range export.GetResourceSpans() {
			for _, span := range resource.GetScopeSpans()[0].GetSpans() {
				attributes := map[string]string{}
				for _, a := range span.GetAttributes() {
					attributes[a.GetKey()] = a.GetValue().GetStringValue()
				}
				spans.Store(hex.EncodeToString(span.GetTraceId()), attributes)
			}
		}
	}))
	r := newRig(t)
	r.upstream.On("divide", testbed.SSE(`{"jsonrpc":"2.0","id":1,"result":{"isError":true}}`))
	r.start(t, withDirectives(r.site(), "tracing"),
		testbed.Env("OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+otlp, "OTEL_BSP_SCHEDULE_DELAY=50"))
	r.Call(t, r.jwt, "divide").Want(t, 200)

	trace := r.CallTo(t, "divide").TraceID
	var span any
	testbed.Eventually(t, "the span of the logged trace", func() (found bool) {
		span, found = spans.Load(trace)
		return found
	})
	for name, want := range map[string]string{
		"mcp.method.name": "tools/call", "gen_ai.tool.name": "divide", "gen_ai.operation.name": "execute_tool",
		"caddy.mcp.outcome": "tool_error", "error.type": "tool_error",
	} {
		equal(t, name, span.(map[string]string)[name], want)
	}
}
