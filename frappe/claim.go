package frappe

import (
	"context"
	"errors"
	"fmt"
	"maps"
)

// longAgo is the version of no document.
const longAgo = "2000-01-01 00:00:00.000001"

var errUnversioned = errors.New("the site saved a stale version of a document, so a code or refresh token could be used twice; this version of Frappe is not supported")

// claim takes the binding off a grant, unless its row has changed since it was
// read. Frappe checks that under a row lock, so of several proxies one wins.
func (b *Binder) claim(ctx context.Context, g redemption) error {
	err := b.site.updateVersion(ctx, g.kind.doctype, g.row.Name, g.row.Modified, values{resourceField: ""})
	if err == nil {
		return nil
	}
	if errors.Is(err, errUnversioned) {
		return siteFailed(err)
	}
	// The loser gets 417 from MariaDB, but a bare 500 from PostgreSQL.
	if now, again := g.kind.find(ctx, b.site, g.secret); again == nil && (now == nil || now.Modified != g.row.Modified) {
		return errSpent
	}
	return siteFailed(err)
}

// updateVersion saves changes only if the document's "modified" is still version.
//
// On 15.44 and 16.18, set_value does that. Newer Frappe drops "modified" from
// among other changes without a word, but refuses it alone. So a stale one alone,
// which neither kind saves, tells them apart. It is sent every time, since a
// site may be upgraded while we run.
func (s *Site) updateVersion(ctx context.Context, doctype, name, version string, changes values) error {
	changes["modified"] = version
	switch err := s.update(ctx, doctype, name, values{"modified": longAgo}); {
	case isException(err, "TimestampMismatchError"):
		return s.update(ctx, doctype, name, changes)
	case err == nil:
		return errUnversioned
	default: // Nothing shows that set_value would do.
		return s.saveWhole(ctx, doctype, name, changes)
	}
}

// saveWhole is update by way of the whole document, where "modified" always
// counts. Stored hashes go back as they came: Frappe hashes only on insert. A
// PUT to /api/resource would put the name, which may be a token, in a URL.
func (s *Site) saveWhole(ctx context.Context, doctype, name string, changes values) error {
	doc, err := call[values](ctx, s, "frappe.client.get", values{"doctype": doctype, "name": name})
	if err == nil && !doc.has("name", name) { // Without its name, it would be saved as a new one.
		err = errNotFrappe
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", doctype, err)
	}
	maps.Copy(doc, changes)
	return s.write(ctx, doctype, "frappe.client.save", values{"doc": doc}, changes)
}
