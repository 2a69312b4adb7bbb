package frappetest

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// reply is an answer: a redirect, JSON, or else a page.
type reply struct {
	status   int
	body     any
	location string
}

func message(result any) reply { return reply{status: http.StatusOK, body: Row{"message": result}} }

func exception(status int, kind string) reply {
	return reply{status: status, body: Row{"exc_type": kind}}
}

var (
	forbidden = exception(http.StatusForbidden, "PermissionError")
	noSuchDoc = exception(http.StatusNotFound, "DoesNotExistError")
	invalid   = exception(http.StatusExpectationFailed, "ValidationError")
	noPage    = reply{status: http.StatusNotFound}
)

// request is what Frappe calls form_dict, with the method that it names.
type request struct {
	*http.Request
	method string
	json   json.RawMessage
	args   struct {
		Doctype, Name, Parent, Role, Ptype, Value string
		Fields                                    []string
		Filters                                   [][3]any
		Limit                                     int `json:"limit_page_length"`
		Doc                                       Row
		Fieldname                                 any
	}
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	req := &request{Request: r}
	if r.Header.Get("Content-Type") == "application/json" && json.NewDecoder(r.Body).Decode(&req.json) == nil {
		_ = json.Unmarshal(req.json, &req.args)
	}
	_ = r.ParseForm()
	_, method, _ := strings.Cut(r.URL.Path, "/method/") // Also under /api/v1 and /api/v2.
	req.method, _, _ = strings.Cut(method, "/")
	if r.Form.Has("cmd") {
		req.method = r.Form.Get("cmd")
	}
	if doctype, ok := strings.CutPrefix(r.URL.Path, "/api/resource/"); ok {
		req.method, req.args.Doctype = "insert", doctype
	}
	call := strings.TrimSpace(req.method[strings.LastIndex(req.method, ".")+1:] + " " + req.args.Doctype)

	s.mu.Lock()
	s.calls[call]++
	intercept := s.intercept
	s.mu.Unlock()
	serve := func(w http.ResponseWriter) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.route(req).write(w)
	}
	if intercept != nil {
		intercept(call, w, serve)
	} else {
		serve(w)
	}
}

func (r reply) write(w http.ResponseWriter) {
	if r.location != "" {
		w.Header().Set("Location", r.location)
	}
	if r.body == nil {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(r.status)
		_, _ = w.Write([]byte("<!doctype html>"))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(r.body)
}

// Name is the site's only name. A request for another gets a 404 page.
const Name = "erp.test"

const (
	systemManager = "System Manager"
	administrator = "Administrator"
)

var keyRoles = map[string]string{
	ManagerKey: systemManager, VerifierKey: "MCP Auth Verifier", BinderKey: "MCP Auth Binder", PlainKey: "All", AdminKey: administrator,
}

func (s *Site) route(r *request) reply {
	if name := r.Header.Get("X-Frappe-Site-Name"); name != "" && name != Name {
		return noPage
	}
	role := ""
	if header := r.Header.Get("Authorization"); header != "" && !s.checksClient(r) { // A client's Basic credentials fail here too.
		key, secret, _ := strings.Cut(strings.TrimPrefix(header, "token "), ":")
		if role = keyRoles[key]; role == "" || secret != APISecret {
			return exception(http.StatusUnauthorized, "AuthenticationError")
		}
	}
	if name, ok := strings.CutPrefix(r.method, oauthModule); ok {
		return s.oauth(name, r)
	}
	if r.method == "" {
		return s.wellKnown(r)
	}
	if role == "" {
		return forbidden
	}
	if name, ok := strings.CutPrefix(r.method, "frappe.core.page.permission_manager.permission_manager."); ok {
		return s.manage(name, role, r)
	}
	switch r.method {
	case "frappe.client.get_list":
		return s.list(role, r)
	case "frappe.client.set_value":
		return s.setValue(role, r)
	case "frappe.client.get":
		return s.get(role, r)
	case "frappe.client.save":
		return s.save(role, r.args.Doc.text("doctype"), r.args.Doc.text("name"), r.args.Doc, true)
	case "frappe.client.get_doc_permissions":
		return message(Row{"permissions": Row{"read": map[bool]int{true: 1}[s.may(role, "read", r.args.Doctype)]}})
	case "insert":
		return s.create(role, r)
	case "frappe.client.get_single_value":
		if s.may(role, "read", r.args.Doctype) {
			return message(s.cfg.Zone)
		}
	}
	return forbidden
}

var columns = map[string]string{
	Users:          "email enabled",
	Clients:        "client_id client_secret scopes grant_type response_type",
	Codes:          "client user scopes authorization_code expiration_time validity code_challenge code_challenge_method",
	Tokens:         "client user scopes access_token refresh_token expiration_time expires_in status",
	"Role":         "role_name desk_access",
	"Custom Field": "dt fieldname label fieldtype insert_after hidden read_only no_copy print_hide report_hide",
}

func (s *Site) hasField(doctype, field string) bool {
	return slices.Contains(strings.Fields("name creation modified "+columns[doctype]), field) ||
		s.find("Custom Field", "name", doctype+"-"+field) != nil
}

var links = map[string]string{"user": Users, "client": Clients}

func (s *Site) list(role string, r *request) reply {
	doctype := r.args.Doctype
	for _, field := range r.args.Fields {
		if !strings.Contains(field, ".") && !s.hasField(doctype, field) {
			return exception(http.StatusExpectationFailed, "DataError")
		}
	}
	rows := []Row{}
	onlySelf := !s.may(role, "read", doctype) // Each user is shared with itself.
	if onlySelf && doctype != Users {
		return forbidden
	}
	for _, row := range s.tables[doctype] {
		hidden := doctype == Users && role != administrator && (row["name"] == administrator || row["name"] == "Guest")
		if hidden || onlySelf && row["name"] != Alice || len(rows) == r.args.Limit || slices.ContainsFunc(r.args.Filters, func(f [3]any) bool { return !s.matches(row, f) }) {
			continue
		}
		shown := Row{}
		for _, field := range r.args.Fields {
			source, alias, _ := strings.Cut(field, " as ")
			if link, far, joined := strings.Cut(source, "."); !joined {
				shown[field] = row[field]
			} else if s.may(role, "read", links[link]) {
				shown[alias] = s.find(links[link], "name", row.text(link))[far]
			} else {
				return forbidden
			}
		}
		rows = append(rows, shown)
	}
	return message(rows)
}

func (s *Site) matches(row Row, filter [3]any) bool {
	wanted, isList := filter[2].([]any)
	if !isList {
		wanted = []any{filter[2]}
	}
	return slices.ContainsFunc(wanted, func(want any) bool { return s.same(row.text(filter[0].(string)), want.(string)) })
}

// get leaves out nulls, as the develop branch does.
func (s *Site) get(role string, r *request) reply {
	row := maps.Clone(s.find(r.args.Doctype, "name", r.args.Name))
	switch {
	case row == nil:
		return noSuchDoc
	case !s.may(role, "read", r.args.Doctype):
		return forbidden
	}
	maps.DeleteFunc(row, func(_ string, value any) bool { return value == nil })
	return message(row)
}

func (s *Site) setValue(role string, r *request) reply {
	changes := r.args.Fieldname.(map[string]any)
	if _, has := changes["modified"]; has && s.cfg.Modified != ModifiedChecked {
		if s.cfg.Modified == ModifiedRefused || s.cfg.Modified == ModifiedStripped && len(changes) == 1 {
			return invalid
		}
		delete(changes, "modified")
	}
	return s.save(role, r.args.Doctype, r.args.Name, changes, false)
}

// save writes changes; if they are the whole document, what they lack is lost.
func (s *Site) save(role, doctype, name string, changes Row, whole bool) reply {
	row := s.find(doctype, "name", name)
	switch version, checked := changes["modified"]; {
	case row == nil:
		return noSuchDoc
	case !s.may(role, "write", doctype):
		return forbidden
	case checked && version != row["modified"] && s.cfg.Postgres && changes.text("modified") >= row.text("creation"):
		// A version that the row once had stands for a write that overlaps another.
		return reply{status: http.StatusInternalServerError}
	case checked && version != row["modified"]:
		return exception(http.StatusExpectationFailed, "TimestampMismatchError")
	}
	if whole {
		clear(row)
	} else {
		maps.DeleteFunc(changes, func(field string, _ any) bool { return !s.hasField(doctype, field) })
	}
	maps.Copy(row, changes)
	row["modified"], row["modified_by"] = s.stamp(), role
	return message(row)
}

func (s *Site) create(role string, r *request) reply {
	var row Row
	if !s.may(role, "create", r.args.Doctype) || json.Unmarshal(r.json, &row) != nil {
		return forbidden
	}
	if row["name"] = row["role_name"]; r.args.Doctype == "Custom Field" {
		row["name"] = row.text("dt") + "-" + row.text("fieldname")
	}
	if s.find(r.args.Doctype, "name", row.text("name")) != nil {
		return invalid
	}
	return reply{status: http.StatusOK, body: Row{"data": s.insert(r.args.Doctype, row)}}
}
