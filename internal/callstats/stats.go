// Package callstats sums up call logs, ours and the Mosaic kit's, in memory that has a bound
// whatever they hold. Texts in a report are as they were logged, and not yet safe for a terminal.
package callstats

import (
	"bufio"
	"time"
)

// The most rows of each table.
const (
	maxTools    = 2000
	maxCallers  = 10000 // Of people, and of clients: dynamic registration gives each person their own.
	maxOutcomes = 32
)

// Report is what the logs say.
type Report struct {
	// Since narrows everything but QueryTokens and Sources.
	Since time.Time `json:"since,omitzero"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	Counts
	// Earlier counts the calls before Since.
	Earlier int64 `json:"earlier_calls"`

	Outcomes    Table       `json:"outcomes"`
	Tools       Table       `json:"tools"`
	People      Table       `json:"people"`
	Clients     Table       `json:"clients"`
	Days        Days        `json:"days"`
	QueryTokens []Migration `json:"query_tokens"`
	Sources     []Source    `json:"files"`
}

// Stats collects a [Report].
type Stats struct {
	now, since time.Time
	raw, lines *bufio.Reader
	parser     parser

	sources                          []Source
	lastDamaged                      time.Time
	earlier                          int64
	span                             span
	total                            tally
	outcomes, tools, people, clients table
	calendar                         calendar
	services                         services
}

// New returns Stats of the calls from since on, or of all if it is zero.
func New(now, since time.Time) *Stats {
	return &Stats{
		now: now, since: since,
		raw: bufio.NewReaderSize(nil, 128<<10), lines: bufio.NewReaderSize(nil, maxLine),
		outcomes: newTable(maxOutcomes), tools: newTable(maxTools),
		people: newTable(maxCallers), clients: newTable(maxCallers),
		calendar: newCalendar(), services: services{now: now, byName: map[uint64]*service{}},
	}
}

func (s *Stats) add(c *call) {
	s.services.add(c)
	if !s.since.IsZero() && c.time.Before(s.since) {
		s.earlier++
		return
	}
	s.span.add(c.time)
	s.total.add(c)
	s.calendar.add(c)
	s.outcomes.add(c, "", nil, c.outcome)
	s.tools.add(c, "", c.service, c.tool)
	if c.static {
		s.people.add(c, Token, c.service, c.via)
		s.clients.add(c, UserAgent, nil, c.userAgent)
		return
	}
	// A service with one issuer does not log it, and another service's may be a different one.
	issuer := c.iss
	if len(issuer) == 0 {
		issuer = c.service
	}
	s.clients.add(c, Client, issuer, c.azp)
	if len(c.sub) == 0 && len(c.azp) > 0 {
		s.people.add(c, Client, issuer, c.azp)
		return
	}
	id := c.sub
	if len(id) == 0 {
		id = c.email
	}
	if r := s.people.add(c, Person, issuer, id); r != nil && len(c.email) > 0 && !c.time.Before(r.addressAt) {
		keep(&r.address, c.email)
		r.addressAt = c.time
	}
}

// damaged notes a line that may have been a query token's. One without a time may be of today.
func (s *Stats) damaged(at time.Time) {
	if at.IsZero() {
		at = s.now
	}
	if at.After(s.lastDamaged) {
		s.lastDamaged = at
	}
}

// doubt says why a recent use of a query token may have been missed.
func (s *Stats) doubt() string {
	for _, source := range s.sources {
		switch {
		case source.Error != "":
			return source.Name + " was not read to its end"
		case source.Foreign():
			return source.Name + " has no call that could be read; leave it out if it is not a call log"
		}
	}
	if s.now.Sub(s.lastDamaged) < quietTime+maxPause {
		return "a damaged line may hide a use"
	}
	return ""
}

// Report sums up what has been read.
func (s *Stats) Report() *Report {
	return &Report{
		Since: s.since.UTC(), First: s.span.first.UTC(), Last: s.span.last.UTC(),
		Counts: s.total.counts(), Earlier: s.earlier,
		Outcomes: s.outcomes.report(), Tools: s.tools.report(), People: s.people.report(), Clients: s.clients.report(),
		Days: s.calendar.report(), QueryTokens: s.services.report(s.doubt()), Sources: s.sources,
	}
}
