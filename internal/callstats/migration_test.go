package callstats

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddymcpauth/caddy-mcp-auth/calllog"
)

// traffic is a call every six hours, from that many days ago until that many.
func traffic(from, to float64) string {
	var log strings.Builder
	for ago := from; ago >= to; ago -= 0.25 {
		log.WriteString(line(calllog.Record{Time: daysAgo(ago), Subject: "1"}))
	}
	return log.String()
}

func daysAgo(days float64) time.Time { return now.Add(-time.Duration(days * float64(day))) }

func queryUse(ago float64, token string) string {
	return line(calllog.Record{Time: daysAgo(ago), Static: true, Query: true, Via: token, UserAgent: token + "/1"})
}

func TestVerdict(t *testing.T) {
	month := traffic(30, 0)
	for name, c := range map[string]struct {
		logs    []string
		verdict Verdict
		reason  string
	}{
		"never used":                  {[]string{month}, Clear, "no pause over 6h"},
		"used seven days ago":         {[]string{month, queryUse(7, "a")}, Clear, "runs to 2027-03-20 12:00"},
		"files in any order":          {[]string{traffic(3, 0), traffic(9, 3)}, Clear, ""},
		"an old gap":                  {[]string{traffic(30, 20), traffic(7, 0)}, Clear, ""},
		"an old damaged line":         {[]string{month, line(calllog.Record{}) + queryUse(20, "a")[:90]}, Clear, ""},
		"a static token by header":    {[]string{month, line(calllog.Record{Static: true})}, Clear, ""},
		"used not quite seven ago":    {[]string{month, queryUse(6.999, "a")}, InUse, "2027-03-20 12:01"},
		"used in a short log":         {[]string{queryUse(1, "a")}, InUse, ""},
		"used in the future":          {[]string{month, queryUse(-400, "a")}, InUse, ""},
		"a short log":                 {[]string{traffic(6.75, 0)}, CannotTell, "covers only 6d 18h"},
		"short, and ends early":       {[]string{traffic(7.25, 0.5)}, CannotTell, "covers only 6d 18h"},
		"ends soon after the use":     {[]string{traffic(30, 0.75), queryUse(7.5, "a")}, CannotTell, "6d 18h after that use"},
		"ends long ago":               {[]string{traffic(60, 20)}, CannotTell, "ends at 2027-02-28"},
		"ends long ago, or in 2028":   {[]string{traffic(60, 20), traffic(-400, -400)}, CannotTell, "ends at 2027-02-28"},
		"all in the future":           {[]string{traffic(-1, -20)}, CannotTell, "future"},
		"a missing file":              {[]string{traffic(30, 5), traffic(3, 0)}, CannotTell, "no call from 2027-03-15 12:00 UTC to 2027-03-17"},
		"one old line, then today":    {[]string{traffic(100, 100), traffic(0.5, 0)}, CannotTell, "no call from"},
		"a damaged line":              {[]string{month + queryUse(2, "a")[:90]}, CannotTell, "damaged"},
		"a damaged line with no time": {[]string{month + `{"ts":"20`}, CannotTell, "damaged"},
		"a use glued to an old line":  {[]string{month + strings.TrimSpace(traffic(30, 30)) + queryUse(1, "a")}, CannotTell, "damaged"},
		"a cut archive":               {[]string{month, gzipped(month)[:12]}, CannotTell, "file1 was not read"},
		"an unknown format":           {[]string{month, "BZh91AY"}, CannotTell, "file1 has no call"},
	} {
		for _, since := range []time.Time{{}, daysAgo(0.1)} {
			if got := sum(since, c.logs...).QueryTokens[0]; got.Verdict != c.verdict || !strings.Contains(got.Reason, c.reason) {
				t.Errorf("%s, since %v: %s (%s), want %s (%s)", name, since, got.Verdict, got.Reason, c.verdict, c.reason)
			}
		}
	}
}

func TestTheLastUseIsTheLatestNotTheLastRead(t *testing.T) {
	got := sum(now, queryUse(3, "old")+queryUse(1, "new")+queryUse(2, "old")).QueryTokens[0]
	if want := (QueryUse{daysAgo(1), "new", "new/1"}); got.Calls != 3 || *got.Last != want {
		t.Errorf("%d calls, the last %+v; want 3, %+v", got.Calls, got.Last, want)
	}
}

func TestOneServiceDoesNotVouchForAnother(t *testing.T) {
	got := sum(time.Time{}, traffic(30, 0), line(calllog.Record{Service: "crm"})).QueryTokens
	if got[0].Service != "crm" || got[0].Verdict != CannotTell || got[1].Verdict != Clear {
		t.Errorf("%+v", got)
	}
}

func TestClearAgreesWithLookingAtEveryLine(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	cleared := 0
	for range 200 {
		var (
			times []time.Time
			lines []string
			used  time.Time
		)
		for ago := 6 + 5*random.Float64(); ago > 0; ago -= 1.08 * random.Float64() {
			r := calllog.Record{Time: daysAgo(ago).Truncate(time.Second), Static: true, Query: random.IntN(40) == 0}
			if times, lines = append(times, r.Time), append(lines, line(r)); r.Query {
				used = r.Time
			}
		}
		last := times[len(times)-1]
		from := last.Add(-7 * day)
		want := now.Sub(last) <= day && !times[0].After(from) && !used.After(from)
		for i, at := range times[1:] {
			want = want && (!at.After(from) || at.Sub(times[i]) <= day)
		}
		slices.Reverse(lines)
		got := sum(time.Time{}, strings.Join(lines, "")).QueryTokens[0]
		if (got.Verdict == Clear) != want {
			t.Fatalf("%+v for calls at %v", got, times)
		}
		if want {
			cleared++
		}
	}
	if cleared < 20 || cleared > 180 {
		t.Errorf("%d of 200 logs were clear, which tests too little", cleared)
	}
}
