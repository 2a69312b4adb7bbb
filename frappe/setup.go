package frappe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The roles that [Site.Setup] creates, for the keys of a [Verifier] and a [Binder].
const (
	VerifierRole = "MCP Auth Verifier"
	BinderRole   = "MCP Auth Binder"
)

var boundDoctypes = []string{docClient, docCode, docToken}

var roles = []struct {
	name        string
	read, write []string
}{
	{VerifierRole, []string{docUser, docSettings, docClient, docToken}, nil},
	{BinderRole, []string{docUser, docSettings, docClient, docCode, docToken}, []string{docCode, docToken}},
}

// rights are those of a permission rule, in an order in which Frappe lets them
// be withdrawn: each before the one that it depends on. Read comes first, since
// a rule must keep one.
var rights = []string{"read", "import", "amend", "cancel", "submit", "delete", "create", "write", "export", "report", "print", "email", "share"}

// SetupConfig says what [Site.Setup] is to do.
type SetupConfig struct {
	// ClientID is the name or id of an OAuth Client to bind to Resource, the
	// public MCP URL. With neither, no client is bound.
	ClientID, Resource string
	// DryRun reports the steps and writes nothing.
	DryRun bool
}

// Action is what a step did, or in a dry run would do.
type Action string

// The actions.
const (
	Keep   Action = "keep"
	Create Action = "create"
	Update Action = "update"
)

// Step is one thing that [Site.Setup] looked at.
type Step struct {
	Action Action `json:"action"`
	What   string `json:"what"`
}

type setup struct {
	*Site
	dryRun bool
	steps  []Step
}

// Setup creates or updates the three Custom Fields and the two roles, and binds
// a client. It needs a System Manager's key, may be repeated, and touches no
// code or token. It returns the steps that were completed, also with an error.
func (s *Site) Setup(ctx context.Context, cfg SetupConfig) ([]Step, error) {
	if (cfg.ClientID == "") != (cfg.Resource == "") {
		return nil, errors.New("binding needs both a client and a resource")
	}
	var client *oauthClient
	if cfg.ClientID != "" { // Checked first, so that a typing mistake changes nothing.
		var err error
		if cfg.Resource, err = CanonicalURL(cfg.Resource); err != nil {
			return nil, fmt.Errorf("resource: %w", err)
		}
		if client, err = s.codeClient(ctx, cfg.ClientID); err != nil {
			return nil, err
		}
	}
	run := &setup{Site: s, dryRun: cfg.DryRun}
	err := run.fields(ctx)
	if err == nil {
		err = run.roles(ctx)
	}
	if err == nil && client != nil {
		err = run.bind(ctx, client, cfg.Resource)
	}
	return run.steps, err
}

func (s *setup) step(action Action, what string, write func() error) error {
	if action != Keep && !s.dryRun {
		if err := write(); err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
	s.steps = append(s.steps, Step{action, what})
	return nil
}

// ensure makes the document that has the fields of key have those of want too.
func (s *setup) ensure(ctx context.Context, what, doctype string, key map[string]string, want values) error {
	doc := maps.Clone(want)
	var filters []filter
	for field, value := range key {
		filters, doc[field] = append(filters, equals(field, value)), value
	}
	rows, err := list[values](ctx, s.Site, doctype, append(slices.Sorted(maps.Keys(want)), "name"), filters...)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return s.step(Create, what, func() error { return s.insert(ctx, doctype, doc) })
	}
	changes := maps.Clone(want)
	maps.DeleteFunc(changes, rows[0].has)
	if len(changes) == 0 {
		return s.step(Keep, what, nil)
	}
	return s.step(Update, what, func() error { return s.update(ctx, doctype, fmt.Sprint(rows[0]["name"]), changes) })
}

func (s *setup) fields(ctx context.Context) error {
	for _, doctype := range boundDoctypes {
		want := values{"label": "MCP Resource", "fieldtype": "Small Text", "insert_after": "scopes"}
		if doctype != docClient {
			maps.Copy(want, values{"hidden": 1, "read_only": 1, "no_copy": 1, "print_hide": 1, "report_hide": 1})
		}
		key := map[string]string{"dt": doctype, "fieldname": resourceField}
		if err := s.ensure(ctx, "field "+resourceField+" on "+doctype, "Custom Field", key, want); err != nil {
			return err
		}
	}
	return nil
}

func (s *setup) roles(ctx context.Context) error {
	for _, role := range roles {
		// Desk access would bring the permissions of Desk User along.
		if err := s.ensure(ctx, "role "+role.name, "Role", map[string]string{"role_name": role.name}, values{"desk_access": 0}); err != nil {
			return err
		}
		for _, doctype := range role.read {
			granted := []string{"read"}
			if slices.Contains(role.write, doctype) {
				granted = append(granted, "write")
			}
			if err := s.permit(ctx, role.name, doctype, granted); err != nil {
				return err
			}
		}
	}
	return nil
}

// Rules go through the permission manager, which first copies a doctype's
// standard rules. A Custom DocPerm made directly would replace them all, and
// lock System Managers out of User.
const permissionManager = "frappe.core.page.permission_manager.permission_manager."

// permit leaves the role with exactly the granted rights on the doctype.
func (s *setup) permit(ctx context.Context, role, doctype string, granted []string) error {
	what := fmt.Sprintf("permission of %s to %s %s", role, strings.Join(granted, " and "), doctype)
	wrong, exists, err := s.wrongRights(ctx, role, doctype, granted)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", what, err)
	case exists && len(wrong) == 0:
		return s.step(Keep, what, nil)
	case exists:
		return s.step(Update, what, func() error { return s.setRights(ctx, role, doctype, wrong, granted) })
	}
	return s.step(Create, what, func() error {
		_, err := call[any](ctx, s.Site, permissionManager+"add", values{"parent": doctype, "role": role, "permlevel": 0})
		if err != nil {
			return err
		}
		// A new rule has defaults, export among them.
		if wrong, exists, err = s.wrongRights(ctx, role, doctype, granted); err != nil {
			return err
		}
		if !exists {
			return errors.New("the site did not add the rule")
		}
		return s.setRights(ctx, role, doctype, wrong, granted)
	})
}

// wrongRights returns the rights in which the role's rule differs from granted.
func (s *setup) wrongRights(ctx context.Context, role, doctype string, granted []string) (wrong []string, exists bool, err error) {
	rules, err := call[[]values](ctx, s.Site, permissionManager+"get_permissions", values{"doctype": doctype, "role": role})
	at := slices.IndexFunc(rules, func(rule values) bool { return rule.has("permlevel", 0) && !rule.has("if_owner", 1) })
	if err != nil || at < 0 {
		return nil, false, err
	}
	for _, right := range rights {
		if rules[at].has(right, 1) != slices.Contains(granted, right) {
			wrong = append(wrong, right)
		}
	}
	return wrong, true, nil
}

func (s *setup) setRights(ctx context.Context, role, doctype string, wrong, granted []string) error {
	for _, right := range wrong {
		value := 0
		if slices.Contains(granted, right) {
			value = 1
		}
		// The value is text, as the desk's own form sends it.
		args := values{"doctype": doctype, "role": role, "permlevel": 0, "ptype": right, "value": strconv.Itoa(value)}
		if _, err := call[any](ctx, s.Site, permissionManager+"update", args); err != nil {
			return err
		}
	}
	// Frappe answers 200 also when it finds no rule to change.
	wrong, _, err := s.wrongRights(ctx, role, doctype, granted)
	if err == nil && len(wrong) > 0 {
		err = fmt.Errorf("the site did not change %s; correct the rule in the Role Permissions Manager", strings.Join(wrong, ", "))
	}
	return err
}

func (s *setup) bind(ctx context.Context, client *oauthClient, resource string) error {
	what := fmt.Sprintf("binding of client %s to %s", client.Name, resource)
	write := func() error { return s.update(ctx, docClient, client.Name, values{resourceField: resource}) }
	switch {
	case client.Resource == resource:
		return s.step(Keep, what, nil)
	case client.bound():
		return s.step(Update, what+", in place of "+client.Resource, write)
	}
	return s.step(Create, what, write)
}
