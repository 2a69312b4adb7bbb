package session

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/keyring"
)

const resource = "https://h/mcp"

func binder(resource string, secrets ...string) *Binder {
	var all []keyring.Secret
	for _, s := range secrets {
		all = append(all, keyring.Secret(s))
	}
	return NewBinder(resource, all)
}

func sealedPart(t *testing.T, endpoint string) string {
	t.Helper()
	_, sealed, err := TakeSealed(endpoint[strings.IndexByte(endpoint, '?')+1:])
	if err != nil || sealed == "" {
		t.Fatalf("%s: %v", endpoint, err)
	}
	return sealed
}

func TestWhoCanOpenASession(t *testing.T) {
	old := binder(resource, "old")
	bound, sealed := old.Bind("alice", "a.b"), sealedPart(t, old.Seal("alice", "/m?sessionId=a.b"))
	for name, c := range map[string]struct {
		binder *Binder
		caller string
		want   error
	}{
		"its owner on another instance":       {binder(resource, "old"), "alice", nil},
		"its owner during a rotation":         {binder(resource, "new", "old"), "alice", nil},
		"its owner after the rotation":        {binder(resource, "new"), "alice", ErrOtherKey},
		"another caller":                      {old, "bob", ErrOtherCaller},
		"its owner at another resource":       {binder(resource+"2", "old"), "alice", ErrOtherCaller},
		"a resource and caller that run into": {binder(resource+"a", "old"), "lice", ErrOtherCaller},
	} {
		if id, err := c.binder.Open(c.caller, bound); !errors.Is(err, c.want) || (err == nil && id != "a.b") {
			t.Errorf("%s: id %q, %v", name, id, err)
		}
		if hidden, err := c.binder.Unseal(c.caller, sealed); !errors.Is(err, c.want) || (err == nil && hidden.RawQuery != "sessionId=a.b") {
			t.Errorf("%s: URL %v, %v", name, hidden, err)
		}
	}
}

func TestAMessageURLHidesItsSession(t *testing.T) {
	b := binder(resource, "key")
	for endpoint, visible := range map[string]string{
		"/messages/?session_id=4711":     "/messages/?mcp_session=",
		"https://h/m?a=1&sessionId=4711": "https://h/m?mcp_session=",
		"/m/4711?v=1":                    "?mcp_session=",
		"/sessions/4711/messages":        "?mcp_session=",
	} {
		public := b.Seal("alice", endpoint)
		hidden, err := b.Unseal("alice", sealedPart(t, public))
		if err != nil || public != visible+sealedPart(t, public) || !strings.HasSuffix(endpoint, hidden.String()) || !strings.Contains(hidden.String(), "4711") {
			t.Errorf("%s became %s, which hides %v, %v", endpoint, public, hidden, err)
		}
	}
}

func TestASessionNamedInTheClearIsRefused(t *testing.T) {
	for _, query := range []string{
		"sessionId=1", "sessionid=1", "a=1&session_id=1", "a=1;session%49d=1", "sessionId[]=1", "mcp_session=a&sessionId=1", "mcp_session=a&mcp_session=b",
	} {
		if _, _, err := TakeSealed(query); !errors.Is(err, ErrUnbound) {
			t.Errorf("%s: %v", query, err)
		}
	}
}

func FuzzSessionID(f *testing.F) {
	b := binder(resource, "key")
	f.Add("alice", "id", "id", 3, byte(1))
	f.Add("", "a.b.c", b.Bind("x", "a"), 20, byte(0x20))
	f.Fuzz(func(t *testing.T, caller, id, junk string, at int, flip byte) {
		if id == "" || len(id) > MaxLength/2 {
			t.Skip()
		}
		bound := b.Bind(caller, id)
		if got, err := b.Open(caller, bound); err != nil || got != id {
			t.Fatalf("%q came back as %q, %v", id, got, err)
		}
		altered := []byte(bound)
		altered[uint(at)%uint(len(altered))] ^= flip
		for _, given := range []string{junk, string(altered)} {
			if got, err := b.Open(caller, given); err == nil && b.Bind(caller, got) != given {
				t.Fatalf("%q opened as %q", given, got)
			}
		}
		if _, err := b.Unseal(caller, junk); err == nil {
			t.Fatalf("%q was unsealed", junk)
		}
	})
}

func FuzzMessageURL(f *testing.F) {
	f.Add("a=1&mcp_session=x;b")
	f.Add("session%5Fid=1")
	f.Fuzz(func(t *testing.T, query string) {
		rest, _, err := TakeSealed(query)
		if err != nil {
			return
		}
		values, _ := url.ParseQuery(rest)
		for _, name := range []string{"sessionId", "sessionid", "session_id", sealedParameter} {
			if values.Has(name) {
				t.Fatalf("%q leaves %q", query, rest)
			}
		}
	})
}

func BenchmarkOpen(b *testing.B) {
	const caller = "person https://auth.example.com 6f1c2a9e-51b0-4c57-9d0e-0a4c1f6b7e21"
	sessions := binder(resource, "key")
	bound := sessions.Bind(caller, "ZP4N7RQ2XKD5JH3VWB6YTMCA2E")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := sessions.Open(caller, bound); err != nil {
			b.Fatal(err)
		}
	}
}
