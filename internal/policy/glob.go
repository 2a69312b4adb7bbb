package policy

import "strings"

// glob is a pattern split at its stars. A star matches any text, and nothing else is special.
type glob []string

func newGlob(pattern string) glob { return strings.Split(pattern, "*") }

func (g glob) matches(text string) bool {
	text, ok := strings.CutPrefix(text, g[0])
	if !ok || len(g) == 1 {
		return ok && text == ""
	}
	last := len(g) - 1
	for _, part := range g[1:last] {
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, g[last])
}

// table finds the first rule with a pattern that matches a name.
type table struct {
	// exact has the names without a star that no earlier pattern matches.
	exact    map[string]*Rule
	patterns []pattern
}

type pattern struct {
	glob glob
	rule *Rule
}

// add appends a rule, and returns those of its patterns that earlier rules leave nothing to match.
func (t *table) add(rule *Rule) (unreachable []string) {
	if t.exact == nil {
		t.exact = map[string]*Rule{}
	}
	for _, name := range rule.Names {
		// Only a star matches a star, so a pattern that matches another's text covers it.
		switch earlier := t.find(name); {
		case earlier == rule:
		case earlier != nil:
			unreachable = append(unreachable, name)
		case strings.Contains(name, "*"):
			t.patterns = append(t.patterns, pattern{newGlob(name), rule})
		default:
			t.exact[name] = rule
		}
	}
	return unreachable
}

func (t *table) empty() bool { return t.exact == nil }

func (t *table) find(name string) *Rule {
	if rule := t.exact[name]; rule != nil {
		return rule
	}
	for i := range t.patterns {
		if p := &t.patterns[i]; p.glob.matches(name) {
			return p.rule
		}
	}
	return nil
}
