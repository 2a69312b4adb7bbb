package metrics

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Issuer is what is known of one issuer, or Frappe site, at a scrape.
type Issuer struct {
	Service, URL string
	// Fetches and Lookups are nil for an issuer that is never asked that.
	Fetches, Lookups *Attempts
	// KeysFetchedAt is zero before the first good fetch.
	KeysFetchedAt time.Time
}

// Attempts counts requests to an issuer.
type Attempts struct {
	All, Failed uint64
}

// State is what is kept elsewhere and only read at a scrape.
type State struct {
	Issuers []Issuer
	// LostLines counts, by service, the lines that its call log's writer did not take.
	LostLines map[string]uint64
}

// Add lists an issuer. Handlers of one service may both have it, with one cache
// or each with its own, so the higher counts and the older keys stand for both.
func (s *State) Add(i Issuer) {
	at := slices.IndexFunc(s.Issuers, func(other Issuer) bool { return other.Service == i.Service && other.URL == i.URL })
	if at < 0 {
		s.Issuers = append(s.Issuers, i)
		return
	}
	known := &s.Issuers[at]
	known.Fetches, known.Lookups = higher(known.Fetches, i.Fetches), higher(known.Lookups, i.Lookups)
	if known.KeysFetchedAt.IsZero() || (!i.KeysFetchedAt.IsZero() && i.KeysFetchedAt.Before(known.KeysFetchedAt)) {
		known.KeysFetchedAt = i.KeysFetchedAt
	}
}

func higher(a, b *Attempts) *Attempts {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	failed := max(a.Failed, b.Failed)
	return &Attempts{All: max(a.All-a.Failed, b.All-b.Failed) + failed, Failed: failed}
}

var (
	issuerLabels = []string{"service", "issuer", "result"}
	keyFetches   = prometheus.NewDesc("caddy_mcp_key_fetches_total", "Attempts to fetch an issuer's key set.", issuerLabels, nil)
	lookups      = prometheus.NewDesc("caddy_mcp_issuer_lookups_total", "Questions about a token or user, to an issuer or Frappe site.", issuerLabels, nil)
	keyAge       = prometheus.NewDesc("caddy_mcp_key_age_seconds", "Time since an issuer's key set was last fetched.", issuerLabels[:2], nil)
	lostLines    = prometheus.NewDesc("caddy_mcp_log_write_failures_total", "Call log lines that were not written.", issuerLabels[:1], nil)
)

// StateFunc is a [prometheus.Collector] that asks for the state at each scrape.
type StateFunc func() State

// Describe implements [prometheus.Collector].
func (StateFunc) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{keyFetches, lookups, keyAge, lostLines} {
		ch <- desc
	}
}

// Collect implements [prometheus.Collector].
func (f StateFunc) Collect(ch chan<- prometheus.Metric) {
	state := f()
	for service, lost := range state.LostLines {
		ch <- prometheus.MustNewConstMetric(lostLines, prometheus.CounterValue, float64(lost), service)
	}
	for _, i := range state.Issuers {
		for desc, attempts := range map[*prometheus.Desc]*Attempts{keyFetches: i.Fetches, lookups: i.Lookups} {
			if attempts != nil {
				ch <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(attempts.All-attempts.Failed), i.Service, i.URL, "ok")
				ch <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(attempts.Failed), i.Service, i.URL, "error")
			}
		}
		if !i.KeysFetchedAt.IsZero() {
			ch <- prometheus.MustNewConstMetric(keyAge, prometheus.GaugeValue, time.Since(i.KeysFetchedAt).Seconds(), i.Service, i.URL)
		}
	}
}
