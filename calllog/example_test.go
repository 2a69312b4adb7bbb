package calllog_test

import (
	"net/http"
	"os"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
)

// The answer has status 200, yet the tool failed, and the line says so.
func Example() {
	log := calllog.NewWriter(calllog.WriterConfig{Out: os.Stdout})
	defer log.Close()

	var watcher calllog.Watcher
	watcher.Start([]byte("7"), http.StatusOK, http.Header{"Content-Type": {"text/event-stream"}})
	for _, piece := range []string{
		`data: {"jsonrpc":"2.0","id":7,"result":{"content":[],"isE`,
		`rror":true}}` + "\n\n",
	} {
		if watcher.Scan([]byte(piece)) {
			break // A proxy would log now, and then pass the piece on.
		}
	}

	log.Log(&calllog.Record{
		Time:     time.Date(2027, 1, 2, 8, 0, 0, 0, time.UTC),
		Service:  "notes",
		Tool:     "search",
		Via:      "oauth",
		Subject:  "u1",
		Outcome:  watcher.Outcome(false),
		Status:   http.StatusOK,
		Duration: 12400 * time.Microsecond,
	})
	// Output:
	// {"ts":"2027-01-02T08:00:00.000Z","service":"notes","event":"tools/call","tool":"search","via":"oauth","ok":false,"email":null,"sub":"u1","azp":null,"outcome":"tool_error","status":200,"ms":12.4}
}
