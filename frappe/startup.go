package frappe

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// startupWait is how long a request waits for the first round of checks.
	startupWait = 5 * time.Second
	// startupPause separates the rounds while they fail.
	startupPause = 2 * time.Second
)

// Startup is the state of the start-up checks.
type Startup string

// The states. Once passed, the checks do not run again: every look-up reads the
// client's resource anew.
const (
	StartupPending Startup = "pending"
	StartupFailing Startup = "failing"
	StartupPassed  Startup = "passed"
)

// verdict is the outcome of one round of checks.
type verdict struct {
	client string // the OAuth Client's name
	err    error
}

// Start begins the start-up checks in the background, unless they have begun.
// They repeat until they pass or [Verifier.Close] is called.
func (v *Verifier) Start() {
	v.started.Do(func() { go v.checkUntilPassed() })
}

func (v *Verifier) checkUntilPassed() {
	for {
		client, err := v.check(v.life)
		before := v.verdict.Swap(&verdict{client, err})
		if before == nil {
			close(v.checked)
		}
		news := before == nil || err == nil || before.err.Error() != err.Error()
		if news && v.cfg.OnStartup != nil && v.life.Err() == nil {
			v.cfg.OnStartup(err)
		}
		if err == nil {
			return
		}
		select {
		case <-v.life.Done():
			return
		case <-time.After(startupPause):
		}
	}
}

// ready returns the OAuth Client's name, once the checks have passed.
func (v *Verifier) ready(ctx context.Context) (string, *Error) {
	if v.verdict.Load() == nil {
		v.Start()
		select {
		case <-v.checked:
		case <-ctx.Done():
		case <-time.After(startupWait):
		}
	}
	switch latest := v.verdict.Load(); {
	case latest == nil:
		return "", &Error{Reason: ReasonStartup, Err: errors.New("the site has not answered yet")}
	case latest.err != nil:
		return "", &Error{Reason: ReasonStartup, Err: latest.err}
	default:
		return latest.client, nil
	}
}

func (v *Verifier) check(ctx context.Context) (client string, err error) {
	if err := v.site.checkReadsUsers(ctx); err != nil || v.cfg.Mode == TrustedHeader {
		return "", err
	}
	for _, doctype := range boundDoctypes {
		// This key need not read codes. Frappe checks the field before the permission.
		_, err := list[struct{}](ctx, v.site, doctype, []string{resourceField})
		if err != nil && (doctype != docCode || !isForbidden(err)) {
			return "", err
		}
	}
	row, err := v.site.codeClient(ctx, v.cfg.ClientID)
	if err != nil {
		return "", err
	}
	if !isResource(row.Resource, v.cfg.Resource) {
		return "", fmt.Errorf("the OAuth Client's MCP Resource is %q, not %q; bind it with `caddy mcp-auth frappe setup`", row.Resource, v.cfg.Resource)
	}
	_, err = v.site.zone(ctx)
	return row.Name, err
}

// checkReadsUsers cannot wait for a 403: Frappe shares each user with itself, so
// a key without the permission gets a list too, of its own user.
func (s *Site) checkReadsUsers(ctx context.Context) error {
	users, err := list[userRow](ctx, s, docUser, userFields)
	if err != nil || len(users) > 1 {
		return err
	}
	if len(users) == 1 { // The site may have no other user yet. This call counts roles, and no shares.
		granted, err := call[struct{ Permissions values }](ctx, s, "frappe.client.get_doc_permissions", values{"doctype": docUser, "docname": users[0].Name})
		if err != nil {
			return fmt.Errorf("the API key sees only one user; asking whether it has the role %q: %w", VerifierRole, err)
		}
		if granted.Permissions.has("read", 1) {
			return nil
		}
	}
	return fmt.Errorf("the API key may not read other users; give its user the role %q, which `caddy mcp-auth frappe setup` creates", VerifierRole)
}
