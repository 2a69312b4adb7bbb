package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/callstats"
	"github.com/caddymcpauth/caddy-mcp-auth/internal/inert"
)

const (
	chartDays  = 14
	chartWidth = 40
)

// callsText prints a report for people. Names come last on their lines, so that no script's
// width or direction can move a column.
type callsText struct {
	*bufio.Writer
	top uint
}

func printCalls(out io.Writer, report *callstats.Report, top uint) error {
	w := callsText{bufio.NewWriter(out), top}
	w.summary(report)
	if report.Calls > 0 {
		w.table("tool", report.Tools)
		w.table("person", report.People)
		w.table("client", report.Clients)
		w.chart(report.Days)
	}
	w.queryTokens(report)
	w.skipped(report.Sources)
	return w.Flush()
}

func (w callsText) summary(r *callstats.Report) {
	if r.Calls == 0 {
		fmt.Fprintln(w, "No calls.")
	} else {
		fmt.Fprintf(w, "%s from %s to %s, %s failed (%s)\n", counted(r.Calls, "call"),
			callstats.Stamp(r.First), callstats.Stamp(r.Last), humanize.Comma(r.Failed), failedShare(r.Counts))
		var outcomes []string
		for _, row := range r.Outcomes.Rows {
			outcomes = append(outcomes, humanize.Comma(row.Calls)+" "+inert.Text(cmp.Or(row.Name, "not logged")))
		}
		if r.Outcomes.Folded != nil {
			outcomes = append(outcomes, humanize.Comma(r.Outcomes.Folded.Calls)+" others")
		}
		fmt.Fprintln(w, "Outcomes:", strings.Join(outcomes, ", "))
	}
	if r.Earlier > 0 {
		fmt.Fprintf(w, "Left out: %s before %s\n", counted(r.Earlier, "call"), callstats.Stamp(r.Since))
	}
}

// columns starts a paragraph whose cells end in tabs and are aligned right.
func (w callsText) columns() *tabwriter.Writer {
	fmt.Fprintln(w)
	return tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
}

func (w callsText) table(heading string, table callstats.Table) {
	out := w.columns()
	defer out.Flush()
	line := func(c callstats.Counts, name string) {
		times := "-\t-\t-"
		if c.MS != nil {
			times = milliseconds(c.MS.P50) + "\t" + milliseconds(c.MS.P95) + "\t" + milliseconds(c.MS.P99)
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t  %s\n", humanize.Comma(c.Calls), humanize.Comma(c.Failed), times, name)
	}
	fmt.Fprintf(out, "calls\tfailed\tp50 ms\tp95 ms\tp99 ms\t  %s\n", heading)

	namesakes := map[string]int{}
	for _, row := range table.Rows {
		namesakes[rowName(row)]++
	}
	var rest callstats.Counts
	for i, row := range table.Rows {
		if w.top > 0 && uint(i) >= w.top {
			rest.Calls, rest.Failed = rest.Calls+row.Calls, rest.Failed+row.Failed
			continue
		}
		name := rowName(row)
		if namesakes[name] > 1 && row.Scope+row.Subject != "" {
			name += " (" + strings.TrimPrefix(row.Subject+" at "+cmp.Or(row.Scope, "?"), " at ") + ")"
		}
		line(row.Counts, inert.Text(name))
	}
	if rest.Calls > 0 {
		line(rest, fmt.Sprintf("(%s more; --top 0 shows them)", humanize.Comma(int64(len(table.Rows))-int64(w.top))))
	}
	if table.Folded != nil {
		line(*table.Folded, fmt.Sprintf("(folded: all after the first %s names)", humanize.Comma(int64(len(table.Rows)))))
	}
}

func rowName(row callstats.Row) string {
	name := cmp.Or(row.Name, "(none)")
	if name != strings.TrimSpace(name) {
		name = "“" + name + "”" // Or it would look like another row's.
	}
	switch row.Kind {
	case callstats.Token:
		return "token " + name
	case callstats.UserAgent:
		return "user agent " + name
	default:
		return name
	}
}

func (w callsText) chart(days callstats.Days) {
	out := w.columns()
	defer out.Flush()
	line := func(date string, calls, failed int64, text string) {
		fmt.Fprintf(out, "%s\t%s\t%s\t  %s\n", date, humanize.Comma(calls), humanize.Comma(failed), text)
	}
	fmt.Fprintln(out, "day\tcalls\tfailed\t")

	hidden := 0
	if w.top > 0 {
		hidden = max(len(days.Rows)-chartDays, 0)
	}
	var (
		earlier  callstats.Counts
		busiest  int64
		previous time.Time
	)
	for i, day := range days.Rows {
		if i < hidden {
			earlier.Calls, earlier.Failed = earlier.Calls+day.Calls, earlier.Failed+day.Failed
		} else {
			busiest = max(busiest, day.Calls)
		}
	}
	if days.Folded != nil {
		line("earlier", days.Folded.Calls, days.Folded.Failed, "(folded: all before the newest "+counted(int64(len(days.Rows)), "day")+")")
	}
	if hidden > 0 {
		line("earlier", earlier.Calls, earlier.Failed, "("+counted(int64(hidden), "day")+"; --top 0 shows them)")
	}
	for _, day := range days.Rows[hidden:] {
		date, _ := time.Parse(time.DateOnly, day.Date) // Written in that layout.
		if idle := (date.Unix()-previous.Unix())/(24*60*60) - 1; !previous.IsZero() && idle > 0 {
			line("…", 0, 0, "("+counted(idle, "day")+")")
		}
		previous = date
		// Rounded up, so that one call shows.
		line(day.Date, day.Calls, day.Failed, strings.Repeat("▇", int((day.Calls*chartWidth+busiest-1)/busiest)))
	}
}

var verdictTexts = map[callstats.Verdict]string{
	callstats.InUse:      "Still in use",
	callstats.CannotTell: "Cannot tell whether seven days have passed",
	callstats.Clear:      "Seven days have passed, so allow_query_token can go",
}

func (w callsText) queryTokens(r *callstats.Report) {
	for _, m := range r.QueryTokens {
		fmt.Fprintf(w, "\nQuery tokens at %s", inert.Text(cmp.Or(m.Service, "(none)")))
		if r.Earlier > 0 {
			fmt.Fprint(w, ", in the whole log")
		}
		fmt.Fprintf(w, ": %s\n", counted(m.Calls, "call"))
		if use := m.Last; use != nil {
			fmt.Fprintf(w, "  Last used %s by token %s, user agent %s\n",
				callstats.Stamp(use.Time), inert.Text(use.Token), inert.Text(cmp.Or(use.UserAgent, "(none)")))
		}
		fmt.Fprintf(w, "  %s\n  (%s)\n", verdictTexts[m.Verdict], inert.Text(m.Reason))
	}
}

func (w callsText) skipped(sources []callstats.Source) {
	var (
		notes []string
		other int64
	)
	for _, s := range sources {
		note := func(text string) { notes = append(notes, inert.Text(s.Name+": "+text)) }
		other += s.OtherLines
		if s.Foreign() {
			note("no line is a call.")
		}
		if s.DamagedLines > 0 {
			note(fmt.Sprintf("skipped %s, first at line %d.", counted(s.DamagedLines, "damaged line"), s.FirstDamaged))
		}
		if s.CutShort {
			note("the last line is cut short.")
		}
		if s.Error != "" {
			note("not read to its end: " + s.Error + ".")
		}
	}
	if other > 0 {
		notes = append(notes, "Skipped "+counted(other, "other line")+".")
	}
	if len(notes) > 0 {
		fmt.Fprintf(w, "\n%s\n", strings.Join(notes, "\n"))
	}
}

func counted(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// failedShare never rounds a few failures to none.
func failedShare(c callstats.Counts) string {
	percent := 100 * float64(c.Failed) / float64(c.Calls)
	if c.Failed > 0 && percent < 0.1 {
		return "under 0.1%"
	}
	return fmt.Sprintf("%.1f%%", percent)
}

func milliseconds(ms float64) string {
	switch {
	case ms < 100:
		return fmt.Sprintf("%.1f", ms)
	case ms < 1e9:
		return humanize.Comma(int64(ms + 0.5))
	default:
		return fmt.Sprintf("%.1e", ms)
	}
}
