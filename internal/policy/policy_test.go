package policy

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/jsonrpc"
	"github.com/caddymcpauth/caddy-mcp-auth/verify"
)

var (
	ann = &verify.Identity{
		Via: verify.ViaOAuth, ID: "ann", Subject: "ann", Issuer: "https://idp", Client: "claude",
		Email: "Ann@Example.com", EmailVerified: true, Scopes: []string{"read"}, Groups: []string{"staff"},
	}
	robot = &verify.Identity{Via: "ci", ID: "ci", Static: true, Scopes: []string{"read"}, Groups: []string{"staff"}}
)

func annWith(change func(*verify.Identity)) *verify.Identity {
	who := *ann
	change(&who)
	return &who
}

func words(s string) []string { return strings.Fields(s) }

func rule(kind Kind, names string, c Conditions) *Rule {
	return &Rule{Kind: kind, Names: words(names), Conditions: c}
}

func deny(kind Kind, names string) *Rule { return &Rule{Kind: kind, Names: words(names), Deny: true} }

func when(t testing.TB, source string) Conditions {
	t.Helper()
	e, err := Compile(source)
	if err != nil {
		t.Fatal(err)
	}
	return Conditions{When: e}
}

func policyOf(t testing.TB, rules ...*Rule) *Policy {
	t.Helper()
	p, err := New(nil, rules)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func call(tool, arguments string) *jsonrpc.Request {
	r := &jsonrpc.Request{Method: jsonrpc.MethodCallTool, Name: tool}
	if arguments != "" {
		r.Arguments, r.Params = []byte(arguments), fmt.Appendf(nil, `{"name":%q,"arguments":%s}`, tool, arguments)
	}
	return r
}

func TestConditions(t *testing.T) {
	ours := NewEmails(words("*@example.COM *@kit.example"))
	for name, tc := range map[string]struct {
		c    Conditions
		who  *verify.Identity
		want Verdict
	}{
		"none":                         {Conditions{}, ann, Allowed},
		"all scopes":                   {Conditions{Scopes: words("read")}, ann, Allowed},
		"one scope of two":             {Conditions{Scopes: words("read write")}, ann, NeedsScope},
		"a static token cannot ask":    {Conditions{Scopes: words("write")}, robot, Denied},
		"a scope would not be enough":  {Conditions{Scopes: words("write"), Groups: words("admins")}, ann, Denied},
		"one group of two":             {Conditions{Groups: words("admins staff")}, ann, Allowed},
		"a static token's group":       {Conditions{Groups: words("staff")}, robot, Allowed},
		"address in any case":          {Conditions{Emails: ours}, ann, Allowed},
		"unverified address":           {Conditions{Emails: ours}, annWith(func(w *verify.Identity) { w.EmailVerified = false }), Denied},
		"longer domain":                {Conditions{Emails: ours}, annWith(func(w *verify.Identity) { w.Email = "a@example.com.evil" }), Denied},
		"Kelvin sign":                  {Conditions{Emails: ours}, annWith(func(w *verify.Identity) { w.Email = "a@\u212Ait.example" }), Denied},
		"any address needs one":        {Conditions{Emails: NewEmails(words("*"))}, robot, Denied},
		"subject":                      {Conditions{Subjects: words("bob ann")}, ann, Allowed},
		"a token's name is no subject": {Conditions{Subjects: words("ci")}, robot, Denied},
		"a client is no subject":       {Conditions{Subjects: words("ann")}, annWith(func(w *verify.Identity) { w.Subject = "" }), Denied},
		"client":                       {Conditions{Clients: words("claude")}, ann, Allowed},
		"other client":                 {Conditions{Clients: words("cursor")}, ann, Denied},
		"issuer":                       {Conditions{Issuers: words("https://idp")}, ann, Allowed},
		"other issuer":                 {Conditions{Issuers: words("https://idp/")}, ann, Denied},
		"via":                          {Conditions{Via: words("ci")}, robot, Allowed},
		"other via":                    {Conditions{Via: words("ci")}, ann, Denied},
	} {
		if d := policyOf(t, rule(Tool, "*", tc.c)).Decide(tc.who, call("t", "")); d.Verdict != tc.want {
			t.Errorf("%s: verdict %d (%s), want %d", name, d.Verdict, d.Why, tc.want)
		}
	}
}

func TestOneAllowMustHold(t *testing.T) {
	p, _ := New([]Conditions{{Groups: words("staff"), Scopes: words("write")}, {Subjects: words("bob")}}, nil)
	for name, tc := range map[string]struct {
		who    *verify.Identity
		want   Verdict
		scopes string
	}{
		"the first":               {annWith(func(w *verify.Identity) { w.Scopes = words("write") }), Allowed, "write"},
		"the first, with a scope": {ann, NeedsScope, "write"},
		"the second":              {annWith(func(w *verify.Identity) { w.Subject = "bob" }), Allowed, ""},
		"neither":                 {annWith(func(w *verify.Identity) { w.Groups = nil }), Denied, ""},
		"a static token":          {robot, Allowed, ""},
	} {
		if d, scopes := p.Admit(tc.who); d.Verdict != tc.want || strings.Join(scopes, " ") != tc.scopes {
			t.Errorf("%s: %+v with scopes %q", name, d, scopes)
		}
	}
}

func TestMethodsAndKinds(t *testing.T) {
	p := policyOf(t, deny(Tool, "delete_*"), rule(Tool, "delete_draft read", Conditions{}),
		deny(Method, "resources/*"), rule(Method, "x/ok", Conditions{}))
	for request, want := range map[string]Verdict{
		"tools/call read": Allowed, "tools/call Read": Denied, "tools/call other": Denied, "tools/call delete_draft": Denied,
		"prompts/get any": Allowed, "tasks/get 1": Allowed, "server/discover": Allowed, "": Allowed,
		"resources/templates/list": Denied, "x/ok": Allowed, "x/admin": Denied, "Tools/Call read": Denied, "notifications/x": Denied,
	} {
		method, name, _ := strings.Cut(request, " ")
		if d := p.Decide(ann, &jsonrpc.Request{Method: method, Name: name}); d.Verdict != want {
			t.Errorf("%q: %+v", request, d)
		}
	}
	if !slices.Equal(p.Unreachable, []string{"tool delete_draft"}) {
		t.Errorf("unreachable: %q", p.Unreachable)
	}
	if d := policyOf(t).Decide(ann, &jsonrpc.Request{Method: "x/admin"}); d.Verdict != Allowed {
		t.Errorf("without rules: %+v", d)
	}
}

func TestMethodRuleAndToolRuleBothApply(t *testing.T) {
	p := policyOf(t, rule(Method, "tools/call", Conditions{Groups: words("staff")}), rule(Tool, "a", Conditions{}))
	outsider := annWith(func(w *verify.Identity) { w.Groups = nil })
	if p.Decide(ann, call("a", "")).Verdict != Allowed || p.Decide(ann, call("b", "")).Verdict != Denied ||
		p.Decide(outsider, call("a", "")).Verdict != Denied || p.Lists(outsider).Tools("a") {
		t.Error("one rule overrode the other")
	}
}

func TestFirstMatchAgreesWithRegexps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	text := func(alphabet string) string {
		b := make([]byte, 1+random.IntN(5))
		for i := range b {
			b[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(b)
	}
	for range 1000 {
		var names table
		var rules []*Rule
		var expressions []*regexp.Regexp
		for range 4 {
			r := rule(Tool, text("ab/*"), Conditions{})
			names.add(r)
			rules, expressions = append(rules, r), append(expressions, regexp.MustCompile("^"+strings.ReplaceAll(r.Names[0], "*", ".*")+"$"))
		}
		for range 20 {
			name := text("aab/*")
			want := slices.IndexFunc(expressions, func(e *regexp.Regexp) bool { return e.MatchString(name) })
			if got := slices.Index(rules, names.find(name)); got != want {
				t.Fatalf("%q under %v: rule %d, want %d", name, rules, got, want)
			}
		}
	}
}

func TestListsShowWhatCouldBeUsed(t *testing.T) {
	p := policyOf(t,
		deny(Tool, "denied"),
		rule(Tool, "admin", Conditions{Groups: words("admins")}),
		rule(Tool, "scoped", Conditions{Scopes: words("write")}),
		rule(Tool, "small", when(t, "args.rows <= 10")),
		rule(Tool, "gentle", when(t, `!has(args.force) && !("x" in params) && args.?n.orValue(1) > 5 && args.ids.all(i, i > 0)`)),
		rule(Tool, "small_admin", when(t, `args.rows <= 10 && "admins" in user.groups`)),
		rule(Tool, "claimed", when(t, `claims.missing == 1`)),
		rule(Tool, "own_*", when(t, `name == "own_" + user.id`)))
	all := words("denied admin scoped small gentle small_admin claimed own_bob own_ann own_ci unknown")
	for who, want := range map[*verify.Identity]string{ann: "scoped small gentle own_ann", robot: "small gentle own_ci"} {
		lists := p.Lists(who)
		shown := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !lists.Tools(name) })
		if strings.Join(shown, " ") != want || lists.Prompts != nil {
			t.Errorf("%s sees %q, want %q", who.ID, shown, want)
		}
	}
}

func BenchmarkDecide(b *testing.B) {
	for _, names := range []string{"tool_%d", "tool_%d*", "*l_%d", "*ol_%d*"} {
		b.Run("200 rules like "+names, func(b *testing.B) {
			var rules []*Rule
			for i := range 200 {
				rules = append(rules, rule(Tool, fmt.Sprintf(names, 100+i), Conditions{Scopes: words("read"), Groups: words("staff")}))
			}
			benchmarkDecide(b, policyOf(b, rules...), call("tool_299", ""))
		})
	}
	small := policyOf(b, rule(Tool, "*", when(b, "args.rows <= 1000")))
	b.Run("when", func(b *testing.B) { benchmarkDecide(b, small, call("t", `{"rows":10,"query":"x"}`)) })
	b.Run("when beside 4 MiB", func(b *testing.B) {
		benchmarkDecide(b, small, call("t", `{"rows":10,"data":[`+strings.Repeat(`{"id":1234,"name":"some text"},`, 4<<20/31)+`0]}`))
	})
	for _, n := range []int{1000, 10000} {
		b.Run(fmt.Sprint("loop of ", n), func(b *testing.B) {
			benchmarkDecide(b, policyOf(b, rule(Tool, "*", when(b, "args.ids.all(i, i > 0)"))), call("t", `{"ids":[`+strings.Repeat("1,", n)+`1]}`))
		})
	}
}

func benchmarkDecide(b *testing.B, p *Policy, r *jsonrpc.Request) {
	b.ReportAllocs()
	for b.Loop() {
		if d := p.Decide(ann, r); d.Verdict != Allowed {
			b.Fatal(d.Why)
		}
	}
}

func TestAURIStaysUnderItsPrefix(t *testing.T) {
	p := policyOf(t, rule(Method, "resources/read", when(t, `name.startsWith("file:///public/")`)))
	for rest, want := range map[string]Verdict{
		"a..b/.hidden?x=/../": Allowed,
		"../secret":           Denied, "%2E%2e/secret": Denied, "..%2fsecret": Denied, `..\secret`: Denied, ".\t./secret": Denied,
	} {
		if got := p.Decide(annWith(func(*verify.Identity) {}), &jsonrpc.Request{Method: "resources/read", Name: "file:///public/" + rest}); got.Verdict != want {
			t.Errorf("%q: %+v", rest, got)
		}
	}
}
