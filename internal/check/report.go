package check

import (
	"fmt"
	"strings"
)

// Status is how a step went.
type Status string

// The statuses. Only Fail makes the check fail.
const (
	OK   Status = "ok"
	Note Status = "note" // worth knowing, and nothing is wrong
	Skip Status = "skip" // not tried
	Warn Status = "warn" // some clients or some set-ups will fail
	Fail Status = "fail"
)

// Step is one finding. Its text holds no token and no control character.
type Step struct {
	Name   string `json:"step"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
	// Caddyfile is the line that Fix speaks of.
	Caddyfile string `json:"caddyfile,omitempty"`
}

// Report is the outcome of a check.
type Report struct {
	URL      string `json:"url"`
	OK       bool   `json:"ok"`
	Failures int    `json:"failures"`
	Warnings int    `json:"warnings"`
	Steps    []Step `json:"steps"`
}

// Bytes of a step's text, and of a server's own words within it.
const (
	maxDetail = 600
	maxQuote  = 160
)

func stepOf(status Status) func(name, format string, args ...any) Step {
	return func(name, format string, args ...any) Step {
		return Step{Name: name, Status: status, Detail: fmt.Sprintf(format, args...)}
	}
}

var pass, note, skip, warn, fail = stepOf(OK), stepOf(Note), stepOf(Skip), stepOf(Warn), stepOf(Fail)

func (s Step) fix(advice string) Step {
	s.Fix = advice
	return s
}

// line proposes a Caddyfile line. People paste it, so a value from a server
// must be one plain word: no placeholder, block, quote or comment.
func (s Step) line(option string, values ...string) Step {
	s.Caddyfile = option
	for _, value := range values {
		if value == "" || strings.ContainsFunc(value, func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune("{}\"`\\#<", c) }) {
			value = "<value>"
		}
		s.Caddyfile += " " + value
	}
	return s
}

func (s Step) as(status Status) Step {
	s.Status = status
	return s
}

// add is the only way into the report, so no text gets there unscrubbed.
func (w *walk) add(s Step) {
	for _, text := range []*string{&s.Detail, &s.Fix, &s.Caddyfile} {
		*text = w.secrets.show(*text, maxDetail)
	}
	switch s.Status {
	case Fail:
		w.report.Failures++
	case Warn:
		w.report.Warnings++
	}
	w.report.Steps = append(w.report.Steps, s)
	if w.cfg.OnStep != nil {
		w.cfg.OnStep(s)
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Summary is the report's last line.
func (r Report) Summary() string {
	verdict := "Passed"
	if !r.OK {
		verdict = "Failed"
	}
	return fmt.Sprintf("%s: %s, %s.", verdict, count(r.Failures, "failure"), count(r.Warnings, "warning"))
}
