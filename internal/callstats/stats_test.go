package callstats

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
)

var now = time.Date(2027, 3, 20, 12, 0, 0, 0, time.UTC)

// line is what the handler writes for r, with defaults for what r leaves out.
func line(r calllog.Record) string {
	if r.Time.IsZero() {
		r.Time = now
	}
	if r.Service == "" {
		r.Service = "notes"
	}
	if r.Outcome == "" {
		r.Outcome = calllog.OK
	}
	return string(r.AppendJSON(nil)) + "\n"
}

func sum(since time.Time, logs ...string) *Report {
	stats := New(now, since)
	for i, log := range logs {
		stats.Read(fmt.Sprint("file", i), strings.NewReader(log))
	}
	return stats.Report()
}

func wantRows(t *testing.T, table Table, want ...string) {
	t.Helper()
	var got []string
	for _, r := range table.Rows {
		got = append(got, fmt.Sprintf("%s|%s|%s|%d|%d", r.Kind, r.Scope, r.Name, r.Calls, r.Failed))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("rows (-want +got):\n%s", diff)
	}
}

func TestAPersonIsIssuerAndSubjectShownByTheLatestAddress(t *testing.T) {
	r := sum(time.Time{},
		line(calllog.Record{Issuer: "A", Subject: "1", Email: "new@x", Client: "claude"})+
			line(calllog.Record{Issuer: "A", Subject: "1", Email: "old@x", Client: "claude", Time: now.Add(-day), Outcome: calllog.Denied})+
			line(calllog.Record{Issuer: "A", Subject: "1", Client: "claude", Outcome: calllog.Unknown})+
			line(calllog.Record{Issuer: "B", Subject: "1", Email: "new@x", Client: "claude"})+
			line(calllog.Record{Issuer: "A", Client: "1"})+
			line(calllog.Record{Service: "crm", Subject: "1"})+
			line(calllog.Record{Subject: "1"})+
			line(calllog.Record{Static: true, Via: "1", UserAgent: `curl "8"`}))
	wantRows(t, r.People, "person|A|new@x|3|1", "client|A|1|1|0", "person|crm|1|1|0", "token|notes|1|1|0", "person|notes|1|1|0", "person|B|new@x|1|0")
	wantRows(t, r.Clients, "client|A|claude|3|1", "client|crm||1|0", "client|notes||1|0", "client|A|1|1|0", "client|B|claude|1|0", `user_agent||curl "8"|1|0`)
	wantRows(t, r.Outcomes, "||ok|6|0", "||denied|1|1", "||unknown|1|0")
}

func TestKitLinesCountButHaveNoLatency(t *testing.T) {
	kit := `{"ts":"2027-03-19T08:00:00.000Z","service":"notes","event":"tools/call","tool":"%s","via":"oauth","ok":false,"email":"a@x","sub":"1","azp":"c"}` + "\n"
	r := sum(time.Time{}, fmt.Sprintf(kit, "new")+fmt.Sprintf(kit, "old")+line(calllog.Record{Tool: "new", Duration: 40 * time.Millisecond}))
	wantRows(t, r.Tools, "|notes|new|2|1", "|notes|old|1|1")
	if mixed, kitOnly := r.Tools.Rows[0].MS, r.Tools.Rows[1].MS; *mixed != (Latency{40, 40, 40, 40}) || kitOnly != nil {
		t.Errorf("latency %v and %v, want 40 ms and none", mixed, kitOnly)
	}
	if diff := cmp.Diff([]Day{{"2027-03-19", 2, 2}, {"2027-03-20", 1, 0}}, r.Days.Rows); diff != "" {
		t.Error(diff)
	}
}

func TestSinceIncludesItsOwnMoment(t *testing.T) {
	r := sum(now, line(calllog.Record{Tool: "in"})+line(calllog.Record{Tool: "out", Time: now.Add(-time.Millisecond)}))
	wantRows(t, r.Tools, "|notes|in|1|0")
	if r.Earlier != 1 {
		t.Errorf("%d earlier calls, want 1", r.Earlier)
	}
}

func TestPercentilesAreCloseToTheExactOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var h histogram
		exact := make([]float64, 1+random.IntN(500))
		spread := random.Float64() * 18
		for i := range exact {
			exact[i] = math.Floor(math.Exp(random.Float64()*spread)-1) / 10
			h.add(exact[i])
		}
		slices.Sort(exact)
		for _, percent := range []int{50, 95, 99, 100} {
			want := exact[int(math.Ceil(float64(len(exact)*percent)/100))-1]
			if got := h.percentile(int64(percent)); math.Abs(got-want) > want*0.032 {
				t.Fatalf("p%d of %d durations is %v, want %v", percent, len(exact), got, want)
			}
		}
	}
}

func TestTablesFoldAndLoseNoCall(t *testing.T) {
	const n = maxCallers + 500
	var log strings.Builder
	for _, i := range rand.New(rand.NewPCG(3, 4)).Perm(n) {
		name := fmt.Sprint(i)
		log.WriteString(line(calllog.Record{
			Time: now.AddDate(0, 0, -20*i), Service: name, Tool: name, Subject: name, Client: name,
			Outcome: calllog.Outcome(name),
		}))
	}
	r := sum(time.Time{}, log.String())
	for i, table := range []Table{r.Tools, r.People, r.Clients, r.Outcomes} {
		limit := []int{maxTools, maxCallers, maxCallers, maxOutcomes}[i]
		if len(table.Rows) != limit || table.Folded.Calls != int64(n-limit) || table.Folded.Failed != int64(n-limit) {
			t.Errorf("table %d has %d rows and folded %+v", i, len(table.Rows), table.Folded)
		}
	}
	days := r.Days.Rows
	if len(days) != maxDays || r.Days.Folded.Calls != n-maxDays || days[0].Date != now.AddDate(0, 0, -20*(maxDays-1)).Format(time.DateOnly) {
		t.Errorf("%d days from %s, and folded %+v", len(days), days[0].Date, r.Days.Folded)
	}
	if len(r.QueryTokens) != maxServices+1 || !strings.Contains(r.QueryTokens[0].Reason, "told apart") {
		t.Errorf("%d services, the first %+v", len(r.QueryTokens), r.QueryTokens[0])
	}
}

func TestLongNamesAreCutButToldApart(t *testing.T) {
	long := "x" + strings.Repeat("é", 5000)
	r := sum(time.Time{}, line(calllog.Record{Subject: long + "1"})+line(calllog.Record{Subject: long + "2"}))
	row := "person|notes|" + long[:maxText-1] + "…|1|0"
	wantRows(t, r.People, row, row)
}

func BenchmarkRead(b *testing.B) {
	var log []byte
	for i := range 10000 {
		log = append(log, line(calllog.Record{
			Time: now.Add(-time.Duration(i) * time.Minute), Tool: fmt.Sprint("tool", i%20), Via: "oauth", Status: 200,
			Email: fmt.Sprint(i%200, "@example.com"), Subject: fmt.Sprint(i % 200), Client: "claude", Duration: time.Duration(i) * 50_000,
		})...)
	}
	stats := New(now, time.Time{})
	b.SetBytes(int64(len(log)))
	b.ReportAllocs()
	for b.Loop() {
		stats.Read("log", bytes.NewReader(log))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/10000, "ns/line")
}
