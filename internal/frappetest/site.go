// Package frappetest is a fake Frappe site, for tests. It has the REST calls and
// OAuth endpoints that package frappe meets, with the faults of the real ones:
// matching that ignores case and accents, local times without an offset, a
// hidden Administrator, codes that never expire and refreshes that revoke nothing.
package frappetest

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata" // Tests choose the site's zone.

	"github.com/caddymcpauth/caddy-mcp-auth/frappe"
)

// What a new site has. Alice is enabled and Bob is not. Both clients are blank.
const (
	Alice        = "alice@example.com"
	Bob          = "bob@example.com"
	Client       = "mcpclient1"
	OtherClient  = "otherapp22"
	ClientSecret = "c1i3nts3cr"
	RedirectURI  = "http://127.0.0.1:1/cb"
	Scope        = "mcp:access"
)

// The API keys, which share one secret. PlainKey's user, who is Alice, has no role.
const (
	ManagerKey  = "managerkey"
	VerifierKey = "verifierkey"
	BinderKey   = "binderkey"
	PlainKey    = "plainkey"
	AdminKey    = "adminkey"
	APISecret   = "ap1s3cr3tap1s3c"
)

// The doctypes and the field that tests change.
const (
	Users    = "User"
	Clients  = "OAuth Client"
	Codes    = "OAuth Authorization Code"
	Tokens   = "OAuth Bearer Token"
	Resource = "custom_mcp_resource"
)

// Row is a document. Its values are strings, ints or nil.
type Row map[string]any

func (r Row) text(field string) string {
	text, _ := r[field].(string)
	return text
}

// Config chooses among the ways in which sites differ.
type Config struct {
	// Version is 15 or 16. Default: 16.
	Version int
	// Hashed stores tokens as SHA-256, as Frappe's develop branch does.
	Hashed bool
	// Modified is what set_value does with that field. Default: it is checked.
	Modified Modified
	// ClientAuth holds each client to its token_endpoint_auth_method, as the develop
	// branch does. Both clients start with "Client Secret Basic".
	ClientAuth bool
	// Postgres matches exactly, and answers a lost update with a bare 500.
	Postgres bool
	// Zone is the site's time zone. Default: America/New_York.
	Zone string
	// Now is the site's clock. Default: time.Now.
	Now func() time.Time
}

// Modified is a way in which set_value treats the field "modified".
type Modified int

// The ways. The first was recorded, and the next two follow newer Frappe.
const (
	ModifiedChecked  Modified = iota
	ModifiedRefused           // always
	ModifiedStripped          // among other changes, and refused alone
	ModifiedIgnored           // even alone, as in no known version
)

// Site is a running fake.
type Site struct {
	URL, Addr string
	cfg       Config
	zone      *time.Location

	mu        sync.Mutex
	tables    map[string][]Row
	rules     map[string][]Row // Custom DocPerm, by doctype
	lastStamp time.Time
	secrets   []string // issued before any random one
	intercept Interceptor
	calls     map[string]int
}

// Interceptor gets a request in the site's place. call is the method's last
// name and the doctype, as in "get_list User" or "get_token".
type Interceptor func(call string, w http.ResponseWriter, serve func(http.ResponseWriter))

// New starts a site on which setup has not run.
func New(t testing.TB, cfg Config) *Site {
	t.Helper()
	cfg.Version, cfg.Zone = cmp.Or(cfg.Version, 16), cmp.Or(cfg.Zone, "America/New_York")
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	zone, err := time.LoadLocation(cfg.Zone)
	if err != nil {
		t.Fatal(err)
	}
	s := &Site{cfg: cfg, zone: zone, tables: map[string][]Row{}, rules: map[string][]Row{}, calls: map[string]int{}}
	s.Add(Users, Row{"name": Alice, "email": Alice, "enabled": 1})
	s.Add(Users, Row{"name": Bob, "email": Bob, "enabled": 0})
	s.Add(Users, Row{"name": "Administrator", "email": "admin@example.com", "enabled": 1})
	s.Add(Users, Row{"name": "Guest", "email": "guest@example.com", "enabled": 1})
	s.addClient(Client)
	s.addClient(OtherClient)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL, s.Addr = server.URL, server.Listener.Addr().String()
	return s
}

func (s *Site) addClient(name string) {
	s.Add(Clients, Row{
		"name": name, "client_id": name, "client_secret": ClientSecret, "scopes": Scope + " openid all",
		"grant_type": "Authorization Code", "response_type": "Code", "token_endpoint_auth_method": "Client Secret Basic",
	})
}

// Access returns the way to reach the site with one of its keys.
func (s *Site) Access(key string) frappe.SiteConfig {
	return frappe.SiteConfig{URL: s.URL, APIKey: key, APISecret: APISecret, Now: s.cfg.Now}
}

// Bind runs the real setup, which binds Client to resource. The keys get no
// permission but what that grants.
func (s *Site) Bind(t testing.TB, resource string) *Site {
	t.Helper()
	site, err := frappe.NewSite(s.Access(ManagerKey))
	if err == nil {
		_, err = site.Setup(t.Context(), frappe.SetupConfig{ClientID: Client, Resource: resource})
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Token stores a good token of Alice's for resource, with changes, and returns it.
func (s *Site) Token(resource string, changes Row) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	row, token, _ := s.issue(Client, Alice, Scope)
	row[Resource] = resource
	maps.Copy(row, changes)
	return token
}

// Add stores a row.
func (s *Site) Add(doctype string, row Row) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.insert(doctype, row)
}

// Set changes the rows of a doctype that have that name, or with "" all of them.
func (s *Site) Set(doctype, name string, changes Row) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, row := range s.tables[doctype] {
		if name == "" || row["name"] == name {
			maps.Copy(row, changes)
		}
	}
}

// Delete removes the rows of a doctype that have those names.
func (s *Site) Delete(doctype string, names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables[doctype] = slices.DeleteFunc(s.tables[doctype], func(row Row) bool { return slices.Contains(names, row.text("name")) })
}

// Upgrade changes what set_value does from now on.
func (s *Site) Upgrade(modified Modified) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cfg.Modified = modified
}

// Gather makes n requests wait for each other at a call, until Intercept(nil).
func (s *Site) Gather(n int, at string) {
	var arrived sync.WaitGroup
	arrived.Add(n)
	s.Intercept(func(call string, w http.ResponseWriter, serve func(http.ResponseWriter)) {
		if call == at {
			arrived.Done()
			arrived.Wait()
		}
		serve(w)
	})
}

// Rows returns copies of a doctype's rows.
func (s *Site) Rows(doctype string) (rows []Row) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, row := range s.tables[doctype] {
		rows = append(rows, maps.Clone(row))
	}
	return rows
}

// Rights returns what a role may do with a doctype, sorted.
func (s *Site) Rights(role, doctype string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rights(role, doctype)
}

// Withdraw removes a role's rule for a doctype.
func (s *Site) Withdraw(role, doctype string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules[doctype] = slices.DeleteFunc(s.rules[doctype], func(rule Row) bool { return rule["role"] == role })
}

// Calls counts the requests so far whose call starts with prefix.
func (s *Site) Calls(prefix string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for call, count := range s.calls {
		if strings.HasPrefix(call, prefix) {
			n += count
		}
	}
	return n
}

// Intercept sends every request from now on through f; nil ends that.
func (s *Site) Intercept(f Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// Fail answers the calls that start with prefix with that status and body.
func (s *Site) Fail(prefix string, status int, body string) {
	s.Intercept(func(call string, w http.ResponseWriter, serve func(http.ResponseWriter)) {
		if !strings.HasPrefix(call, prefix) {
			serve(w)
			return
		}
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	})
}

// Datetime writes t as the site would.
func (s *Site) Datetime(t time.Time) string {
	return strings.TrimSuffix(t.In(s.zone).Format(time.DateTime+".000000"), ".000000")
}

// Hash returns a token as a site with Config.Hashed stores it.
func Hash(token string) string {
	digest := sha256.Sum256([]byte(token))
	return hex.EncodeToString(digest[:])
}

// stamp is the time, and never the same twice.
func (s *Site) stamp() string {
	now := s.cfg.Now().Truncate(time.Microsecond)
	if !now.After(s.lastStamp) {
		now = s.lastStamp.Add(time.Microsecond)
	}
	s.lastStamp = now
	return s.Datetime(now)
}

func (s *Site) insert(doctype string, row Row) Row {
	stamp := s.stamp()
	row["creation"], row["modified"], row["doctype"], row["docstatus"], row["idx"] = stamp, stamp, doctype, 0, 0
	s.tables[doctype] = append(s.tables[doctype], row)
	return row
}

func (s *Site) secret() string {
	if len(s.secrets) == 0 {
		return "aB" + rand.Text() + "Yz"
	}
	next := s.secrets[0]
	s.secrets = s.secrets[1:]
	return next
}

var accents = strings.NewReplacer("á", "a", "é", "e", "ü", "u")

// same compares as the database does.
func (s *Site) same(a, b string) bool {
	fold := func(text string) string { return accents.Replace(strings.ToLower(strings.TrimRight(text, " "))) }
	return a == b || !s.cfg.Postgres && fold(a) == fold(b)
}

func (s *Site) find(doctype, field, value string) Row {
	if at := slices.IndexFunc(s.tables[doctype], func(row Row) bool { return s.same(row.text(field), value) }); at >= 0 {
		return s.tables[doctype][at]
	}
	return nil
}
