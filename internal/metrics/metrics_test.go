package metrics

import (
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
)

func TestCallersCannotGrowTheLabels(t *testing.T) {
	s := NewService("notes")
	flood := func(outcome calllog.Outcome) int {
		for i := range 1000 {
			s.Call(&calllog.Record{Tool: string(outcome) + strconv.Itoa(i), Outcome: outcome})
		}
		return testutil.CollectAndCount(s.durations) - 1 // without otherTool
	}
	s.Call(&calllog.Record{Tool: "\x1b[2J", Outcome: calllog.OK})
	for _, outcome := range []calllog.Outcome{calllog.RPCError, calllog.Denied, calllog.Limited, calllog.HTTPError, calllog.Aborted, calllog.Unknown} {
		if tools := flood(outcome); tools != 0 {
			t.Fatalf("%s made %d labels", outcome, tools)
		}
	}
	if tools := flood(calllog.ToolError); tools != maxFailedOnly {
		t.Errorf("tool errors made %d labels", tools)
	}
	if tools := flood(calllog.OK); tools != maxFailedOnly+maxTools {
		t.Errorf("after successes there are %d labels", tools)
	}
	s.Call(&calllog.Record{Tool: "ok7", Outcome: calllog.Denied})
	if known, other := testutil.ToFloat64(s.calls.WithLabelValues("ok7", "denied")), testutil.ToFloat64(s.calls.WithLabelValues(otherTool, "denied")); known != 1 || other != 1000 {
		t.Errorf("denied: %v of a known tool, %v of others", known, other)
	}
}

func BenchmarkCall(b *testing.B) {
	s, record := NewService("notes"), &calllog.Record{Tool: "search_notes", Outcome: calllog.OK, Duration: 12 * time.Millisecond}
	b.ReportAllocs()
	for b.Loop() {
		s.Call(record)
	}
}
