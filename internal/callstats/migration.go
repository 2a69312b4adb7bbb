package callstats

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// quietTime without a query token is what the move away from them waits for.
	quietTime = 7 * day
	// maxPause is the longest time without a line that still counts as watched. A log cannot
	// tell an idle server from a missing file.
	maxPause = day
	// maxSkew is how far a server's clock may be ahead of ours.
	maxSkew     = 5 * time.Minute
	maxServices = 200
)

// Verdict says whether a service's allow_query_token can go.
type Verdict string

// The verdicts.
const (
	InUse      Verdict = "in_use"
	CannotTell Verdict = "cannot_tell"
	Clear      Verdict = "clear" // The log shows the last seven days, and no query token in them.
)

// QueryUse is a call that had its token in the URL.
type QueryUse struct {
	Time      time.Time `json:"ts"`
	Token     string    `json:"token"`
	UserAgent string    `json:"ua"`
}

// Migration is one service's use of query tokens, over the whole log.
type Migration struct {
	Service string    `json:"service"`
	Verdict Verdict   `json:"verdict"`
	Reason  string    `json:"reason"`
	Calls   int64     `json:"calls"`
	Last    *QueryUse `json:"last"`
}

type span struct{ first, last time.Time }

func (s *span) add(t time.Time) {
	if s.first.IsZero() || t.Before(s.first) {
		s.first = t
	}
	if s.last.IsZero() || t.After(s.last) {
		s.last = t
	}
}

type service struct {
	name     string
	folded   bool
	queries  int64
	lastUse  QueryUse
	lifetime span
	// hours holds the lines by their age in hours. Its last entry takes all older ones.
	hours [(quietTime+maxPause)/time.Hour + 1]span
}

type services struct {
	now    time.Time
	byName map[uint64]*service
	others *service
}

func (ss *services) add(c *call) {
	k := key("", nil, c.service)
	s := ss.byName[k]
	switch {
	case s != nil:
	case len(ss.byName) < maxServices:
		s = &service{name: clip(c.service)}
		ss.byName[k] = s
	case ss.others == nil:
		ss.others = &service{name: "(other services)", folded: true}
		fallthrough
	default:
		s = ss.others
	}
	if c.query {
		if s.queries++; s.queries == 1 || c.time.After(s.lastUse.Time) {
			s.lastUse.Time = c.time.UTC()
			keep(&s.lastUse.Token, c.via)
			keep(&s.lastUse.UserAgent, c.userAgent)
		}
	}
	// A line from the future is no evidence that time has passed.
	if age := ss.now.Sub(c.time); age >= -maxSkew {
		s.lifetime.add(c.time)
		s.hours[min(int(max(age, 0)/time.Hour), len(s.hours)-1)].add(c.time)
	}
}

// report takes doubt, the reason why lines of any service may be missing.
func (ss *services) report(doubt string) []Migration {
	report := []Migration{}
	add := func(s *service) {
		m := Migration{Service: s.name, Calls: s.queries}
		if s.queries > 0 {
			m.Last = new(s.lastUse)
		}
		m.Verdict, m.Reason = s.judge(ss.now, doubt)
		report = append(report, m)
	}
	for _, s := range ss.byName {
		add(s)
	}
	if ss.others != nil {
		add(ss.others)
	}
	order := []Verdict{InUse, CannotTell, Clear}
	slices.SortFunc(report, func(a, b Migration) int {
		return cmp.Or(slices.Index(order, a.Verdict)-slices.Index(order, b.Verdict), cmp.Compare(a.Service, b.Service))
	})
	return report
}

func (s *service) judge(now time.Time, doubt string) (Verdict, string) {
	first, last := s.lifetime.first, s.lifetime.last
	switch {
	case s.queries > 0 && now.Sub(s.lastUse.Time) < quietTime:
		return InUse, "without another use, seven days will have passed at " + Stamp(s.lastUse.Time.Add(quietTime))
	case s.folded:
		return CannotTell, fmt.Sprintf("only the first %d services are told apart", maxServices)
	case doubt != "":
		return CannotTell, doubt
	case last.IsZero():
		return CannotTell, "every line is dated in the future"
	case now.Sub(last) > maxPause:
		return CannotTell, "the log ends at " + Stamp(last) + ", over a day ago"
	case last.Sub(first) < quietTime:
		return CannotTell, "the log covers only " + spell(last.Sub(first)) + "; add older files"
	case s.queries > 0 && last.Sub(s.lastUse.Time) < quietTime:
		return CannotTell, "the log covers only " + spell(last.Sub(s.lastUse.Time)) + " after that use"
	}
	pause := s.longestPause(last.Add(-quietTime))
	if pause.last.Sub(pause.first) > maxPause {
		return CannotTell, fmt.Sprintf("no call from %s to %s; if the server was idle and no file is missing, seven days have passed",
			Stamp(pause.first), Stamp(pause.last))
	}
	return Clear, fmt.Sprintf("the log runs to %s, with no pause over %dh in those days",
		Stamp(last), (max(pause.last.Sub(pause.first), time.Hour)+time.Hour-1)/time.Hour)
}

// longestPause finds the longest time without a line that ends after from. It sees no pause
// within one hour's lines.
func (s *service) longestPause(from time.Time) (longest span) {
	var previous time.Time
	for _, hour := range slices.Backward(s.hours[:]) {
		if hour.first.IsZero() {
			continue
		}
		if !previous.IsZero() && hour.first.After(from) && hour.first.Sub(previous) > longest.last.Sub(longest.first) {
			longest = span{previous, hour.first}
		}
		previous = hour.last
	}
	return longest
}

// Stamp formats a time for a report.
func Stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// spell rounds down, so that less than seven days never reads as seven.
func spell(d time.Duration) string {
	if d >= day {
		return fmt.Sprintf("%dd %dh", d/day, d%day/time.Hour)
	}
	return fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute)
}
