package callstats

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"time"
)

// maxText is the most of one logged text that is kept, in bytes.
const maxText = 256

// Counts sums up some calls.
type Counts struct {
	Calls  int64 `json:"calls"`
	Failed int64 `json:"failed"`
	// MS is nil when none of the lines has a duration.
	MS *Latency `json:"ms"`
}

// Kind says what a row's name is.
type Kind string

// The kinds of people and clients.
const (
	Person    Kind = "person"     // A subject.
	Token     Kind = "token"      // A static token.
	Client    Kind = "client"     // An OAuth client. Among people, one whose tokens have no subject.
	UserAgent Kind = "user_agent" // The client of a static token.
)

// Row is the calls of one tool, person, client or outcome.
type Row struct {
	// Name is for a person the latest address, else the subject. It is empty if the log has none.
	Name    string `json:"name"`
	Kind    Kind   `json:"kind,omitempty"`
	Subject string `json:"sub,omitempty"`
	// Scope is the issuer or the service within which the row's name is unique.
	Scope string `json:"scope,omitempty"`
	Counts
}

// Table has its rows in order of calls, most first.
type Table struct {
	Rows []Row `json:"rows"`
	// Folded holds the calls whose names came after the table was full.
	Folded *Counts `json:"folded"`
}

type tally struct {
	calls, failed int64
	ms            histogram
}

func (t *tally) add(c *call) {
	t.calls++
	if c.failed {
		t.failed++
	}
	if c.timed {
		t.ms.add(c.ms)
	}
}

func (t *tally) counts() Counts { return Counts{Calls: t.calls, Failed: t.failed, MS: t.ms.latency()} }

type row struct {
	tally
	kind      Kind
	scope, id string
	address   string
	addressAt time.Time
}

// table keeps the first names that it meets, so that every row it shows is exact.
type table struct {
	limit  int
	rows   map[uint64]*row
	folded tally
}

// seed is random, so a log cannot be made to have two names with one hash.
var seed = maphash.MakeSeed()

// key stands for texts of any length in eight bytes.
func key(kind Kind, scope, id []byte) uint64 {
	return maphash.Comparable(seed, [...]uint64{maphash.String(seed, string(kind)), maphash.Bytes(seed, scope), maphash.Bytes(seed, id)})
}

// add counts c and returns its row, or nil if it was folded.
func (t *table) add(c *call, kind Kind, scope, id []byte) *row {
	k := key(kind, scope, id)
	r := t.rows[k]
	if r == nil {
		if len(t.rows) == t.limit {
			t.folded.add(c)
			return nil
		}
		r = &row{kind: kind, scope: clip(scope), id: clip(id)}
		t.rows[k] = r
	}
	r.add(c)
	return r
}

func newTable(limit int) table { return table{limit: limit, rows: map[uint64]*row{}} }

func (t *table) report() Table {
	report := Table{Rows: make([]Row, 0, len(t.rows))}
	for _, r := range t.rows {
		row := Row{Name: cmp.Or(r.address, r.id), Kind: r.kind, Scope: r.scope, Counts: r.counts()}
		if r.kind == Person {
			row.Subject = r.id
		}
		report.Rows = append(report.Rows, row)
	}
	slices.SortFunc(report.Rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Scope, b.Scope),
			cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Kind, b.Kind))
	})
	if t.folded.calls > 0 {
		report.Folded = new(t.folded.counts())
	}
	return report
}

// clip copies at most maxText bytes of text, and marks a cut.
func clip(text []byte) string {
	if len(text) <= maxText {
		return string(text)
	}
	return strings.ToValidUTF8(string(text[:maxText]), "") + "…"
}

// keep sets *s to text, without a copy when nothing changes.
func keep(s *string, text []byte) {
	if *s != string(text) {
		*s = clip(text)
	}
}
