package callstats

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	day     = 24 * time.Hour
	maxDays = 3660
)

// Day is the calls of one day in UTC.
type Day struct {
	Date   string `json:"date"`
	Calls  int64  `json:"calls"`
	Failed int64  `json:"failed"`
}

// Days lists the days that had calls, oldest first.
type Days struct {
	Rows []Day `json:"rows"`
	// Folded holds the calls before the newest 3,660 such days.
	Folded *Counts `json:"folded"`
}

type dayCounts struct{ calls, failed int64 }

// calendar counts calls by the Unix time at which their day began.
type calendar struct {
	days   map[int64]dayCounts
	oldest int64 // Days before it are folded.
	folded dayCounts
}

func newCalendar() calendar { return calendar{days: map[int64]dayCounts{}, oldest: math.MinInt64} }

func (d dayCounts) plus(e dayCounts) dayCounts {
	return dayCounts{d.calls + e.calls, d.failed + e.failed}
}

func (cal *calendar) add(c *call) {
	one := dayCounts{calls: 1}
	if c.failed {
		one.failed = 1
	}
	start := c.time.Truncate(day).Unix()
	if start < cal.oldest {
		cal.folded = cal.folded.plus(one)
		return
	}
	if cal.days[start] = cal.days[start].plus(one); len(cal.days) == 2*maxDays {
		cal.fold()
	}
}

// fold keeps the newest days, and returns them in order.
func (cal *calendar) fold() []int64 {
	starts := slices.AppendSeq(make([]int64, 0, len(cal.days)), maps.Keys(cal.days))
	slices.Sort(starts)
	extra := max(len(starts)-maxDays, 0)
	for _, start := range starts[:extra] {
		cal.folded, cal.oldest = cal.folded.plus(cal.days[start]), starts[extra]
		delete(cal.days, start)
	}
	return starts[extra:]
}

func (cal *calendar) report() Days {
	report := Days{Rows: []Day{}}
	for _, start := range cal.fold() {
		d := cal.days[start]
		report.Rows = append(report.Rows, Day{time.Unix(start, 0).UTC().Format(time.DateOnly), d.calls, d.failed})
	}
	if cal.folded.calls > 0 {
		report.Folded = &Counts{Calls: cal.folded.calls, Failed: cal.folded.failed}
	}
	return report
}
