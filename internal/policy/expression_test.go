package policy

import (
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

func TestWhenOnArguments(t *testing.T) {
	const (
		holds     = ""
		isFalse   = "is false"
		broken    = "neither true nor false"
		ambiguous = "repeated"
		otherCase = "another letter case"
		few       = "args.rows <= 1000"
	)
	for _, tc := range []struct{ source, arguments, want string }{
		{few, `{"rows":1000}`, holds},
		{few, `{"rows":1e3}`, holds},
		{few, `{"rows":0.` + strings.Repeat("0", 100_000) + `1e100007}`, broken},
		{few, ` { "r\u006fws" : 1000.0 } `, holds},
		{few, `{"rows":999.5}`, holds},
		{few, `{"rows":-1e999}`, holds},
		{few, `{"rows":1000.5}`, isFalse},
		{few, `{"rows":1001}`, isFalse},
		{few, `{"rows":9223372036854775808}`, isFalse},
		{few, `{"rows":18446744073709551617}`, isFalse},
		{few, `{"rows":1e999}`, isFalse},
		{few, `{"rows":"s3cret"}`, broken},
		{few, `{"rows":null}`, broken},
		{few, ``, broken},
		{"args.n % 2 == 0 && args.n in [10, 20] && args.n < 10.5", `{"n":1.0e1}`, holds},
		{"args.id == 9007199254740993", `{"id":9007199254740992}`, isFalse},
		{"args.id == 9007199254740993", `{"id":9007199254740993}`, holds},
		{`args.a == {"b": [1, true, null, "\n"]}`, `{"a":{"b":[1,true,null,"\n"]}}`, holds},
		{`args.ids.all(i, i in args.mine) && size(args) == 2`, `{"ids":[1,2],"mine":[2,1,` + strings.Repeat("0,", 200) + `0]}`, holds},
		{`args.path.matches("^/pub/[a-z]{2}$")`, `{"path":"/pub/ab"}`, holds},
		{`params.arguments.owner == user.id && params.name == name`, `{"owner":"ann"}`, holds},
		{`args.?rows.orValue(0) <= 1000`, `null`, holds},
		{`args.flag`, `{"flag":"yes"}`, broken},

		{few, `{"rows":1,"rows":5000}`, ambiguous},
		{few, `{"rows":1,"ROW\u017f":5000}`, ambiguous},
		{few, `{"rows":1,"rows\u0000":5000}`, ambiguous},
		{few, `{"rows":1,"deep":[{"a":1,"A":2}]}`, ambiguous},
		{few, `{"rows":1,"deep":[{"a":1},{"A":2,"rows":{"rows":1}}]}`, holds},
		{`params.arguments.rows == 1`, `{"rows":1,"Rows":2}`, ambiguous},
		{`.args.rows == 1`, `{"rows":1,"Rows":2}`, ambiguous},
		{`user.id == "ann"`, `{"rows":1,"rows":2}`, holds},
		{`!has(args.force)`, `{"other":true}`, holds},
		{`!has(args.force)`, `{"Force":true}`, otherCase},
		{`!("force" in args)`, `{"Force":true}`, otherCase},
		{`!args.?force.orValue(false)`, `{"FORCE":true}`, otherCase},
		{`args.items.all(i, !has(i.force))`, `{"items":[{"Force":true}]}`, otherCase},
		{`!has(args.force)`, `"{\"force\":true}"`, "not a JSON object"},
		{few, `{"rows":1,"a":` + strings.Repeat("[", 99) + strings.Repeat("]", 99) + `}`, holds},
		{few, `{"rows":1,"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `}`, "100 levels"},
		{`!args.sql.contains("drop")`, `{"sql":"` + strings.Repeat("x", 4<<20) + `"}`, holds},
		{`args.ids.all(i, i > 0)`, `{"ids":[` + strings.Repeat("1,", 20_000) + `1]}`, holds},
		{`args.l.all(a, args.l == args.l)`, `{"l":[` + strings.Repeat("0,", 5000) + `0]}`, "limit of cost or time"},
		{`[args.l.map(a, a)].all(l, l.all(a, l.all(b, l.all(c, c == 0))))`, `{"l":[` + strings.Repeat("0,", 5000) + `0]}`, "limit of cost or time"},
		{`args.l.all(a, args.l.all(b, args.l.all(c, c == 0)))`, `{"l":[` + strings.Repeat("0,", 5000) + `0]}`, "limit of cost or time"},
	} {
		r := call("t", tc.arguments)
		why := when(t, tc.source).When.unmet(question{who: ann, name: r.Name, args: r.Arguments, params: r.Params})
		if (why == "") != (tc.want == holds) || !strings.Contains(why, tc.want) || strings.Contains(why, "s3cret") {
			t.Errorf("%s on %.60s: %q, want %q", tc.source, tc.arguments, why, tc.want)
		}
	}
}

func TestWhenSeesOnlyAVerifiedAddress(t *testing.T) {
	e := when(t, `user.email.endsWith("@Example.com")`).When
	unverified := annWith(func(w *verify.Identity) { w.EmailVerified = false })
	if e.unmet(question{who: ann}) != "" || e.unmet(question{who: unverified}) == "" {
		t.Error("verification makes no difference")
	}
}

func TestMistakesDoNotCompile(t *testing.T) {
	for source, want := range map[string]string{
		" ":                      "is empty",
		"args.rows <=":           "Syntax error",
		`user.emial == "a"`:      "user.email",
		`user.id == 1`:           "no matching overload",
		`user.id`:                "true or false",
		`name.matches("(")`:      "invalid matches argument",
		`args.a.matches(args.b)`: "quoted string",
	} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", source, err, want)
		}
	}
}

func TestUnknownGroupsNeverWidenAccess(t *testing.T) {
	inNone := annWith(func(w *verify.Identity) { w.Groups = nil })
	unknown := annWith(func(w *verify.Identity) { w.Groups, w.GroupsUnknown = nil, true })
	for _, source := range []string{
		`!("guests" in user.groups)`, `size(user.groups) == 0`, `user.groups.all(g, g != "guests")`,
		`!has(claims.groups)`, `!("groups" in claims)`, `!("guests" in claims.?groups.orValue([]))`,
	} {
		e := when(t, source).When
		if why := e.unmet(question{who: inNone}); why != "" {
			t.Errorf("%s for a caller in no group: %s", source, why)
		}
		if why := e.unmet(question{who: unknown}); !strings.Contains(why, "left out") {
			t.Errorf("%s with unknown groups: %q", source, why)
		}
	}
}
