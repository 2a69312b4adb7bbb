package frappetest

import (
	"maps"
	"net/http"
	"slices"
)

// standardRule is the one rule that each doctype ships with.
func standardRule(doctype string) Row {
	if doctype == Codes || doctype == Tokens {
		return Row{"role": systemManager, "read": 1}
	}
	return Row{"role": systemManager, "read": 1, "write": 1, "create": 1}
}

// rule finds a role's rule. Custom rules replace the standard ones altogether.
func (s *Site) rule(role, doctype string) Row {
	rules := s.rules[doctype]
	if rules == nil {
		rules = []Row{standardRule(doctype)}
	}
	if at := slices.IndexFunc(rules, func(rule Row) bool { return rule["role"] == role }); at >= 0 {
		return rules[at]
	}
	return nil
}

func (s *Site) rights(role, doctype string) []string {
	rule := maps.Clone(s.rule(role, doctype))
	maps.DeleteFunc(rule, func(_ string, value any) bool { return value != 1 })
	return slices.Sorted(maps.Keys(rule))
}

func (s *Site) may(role, right, doctype string) bool {
	return role == administrator || s.rule(role, doctype)[right] == 1
}

// manage is the permission manager, after Frappe's source; no reply of it was recorded.
func (s *Site) manage(method, caller string, r *request) reply {
	if caller != systemManager {
		return forbidden
	}
	switch rule := s.rule(r.args.Role, r.args.Doctype); method {
	case "get_permissions":
		if rule == nil {
			return message([]Row{})
		}
		return message([]Row{rule})
	case "add":
		doctype := r.args.Parent
		if s.find("Role", "name", r.args.Role) == nil {
			return invalid
		}
		if s.rules[doctype] == nil {
			s.rules[doctype] = []Row{standardRule(doctype)}
		}
		if s.rule(r.args.Role, doctype) == nil {
			s.rules[doctype] = append(s.rules[doctype], Row{"role": r.args.Role, "permlevel": 0, "if_owner": 0, "read": 1, "export": 1})
		}
	case "update":
		if rule != nil {
			rule[r.args.Ptype] = map[string]int{"1": 1}[r.args.Value]
		}
	default:
		return forbidden
	}
	return reply{status: http.StatusOK, body: Row{}}
}
