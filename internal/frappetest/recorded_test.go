package frappetest

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

type recording struct {
	At        time.Time `json:"recorded_at_utc"`
	Exchanges []exchange
}

type exchange struct {
	Name    string
	Request struct {
		Method, URI string
		Body        json.RawMessage
	}
	Status   int
	Response any
	Location string
}

func (r *recording) named(name string) (e exchange) {
	for _, e = range r.Exchanges {
		if e.Name == name {
			break
		}
	}
	return e
}

// text returns a field of a recorded answer, or of the first row in it.
func (r *recording) text(name, field string) string {
	answer := r.named(name).Response.(map[string]any)
	if rows, ok := answer["message"].([]any); ok {
		answer = rows[0].(map[string]any)
	}
	return answer[field].(string)
}

// The recordings are of real sites, and are kept beside the repository.
func TestFakeAnswersAsRealSitesDid(t *testing.T) {
	for _, version := range []int{15, 16} {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			path := fmt.Sprintf("../../../shared/frappe/replies-v%d.json", version)
			content, err := os.ReadFile(path)
			if os.IsNotExist(err) {
				t.Skipf("the replies of a real site are not part of the repository; put them at %s to run this test", path)
			}
			var rec recording
			if err := json.Unmarshal(content, &rec); err != nil || len(rec.Exchanges) == 0 {
				t.Fatalf("%s has no exchanges: %v", path, err)
			}
			replay(t, version, &rec)
		})
	}
}

func replay(t *testing.T, version int, rec *recording) {
	site := New(t, Config{Version: version, Now: func() time.Time { return rec.At }}).Bind(t, "https://mcp.example.com/mcp")
	client := rec.text("client", "name")
	site.Set(Clients, Client, Row{"name": client, "client_id": client})
	site.secrets = []string{
		rec.text("code row", "name"), rec.text("exchange code", "access_token"), rec.text("exchange code", "refresh_token"),
		rec.text("refresh", "access_token"), rec.text("refresh", "refresh_token"),
	}
	// Times agree to within seconds, and later requests quote the fake's own.
	var times []string
	sameTime := cmp.Comparer(func(a, b string) bool {
		timeA, errA := time.Parse(time.DateTime, a)
		timeB, errB := time.Parse(time.DateTime, b)
		return a == b || errA == nil && errB == nil && timeA.Sub(timeB).Abs() < 2*time.Second
	})
	tracebacks := cmpopts.IgnoreMapEntries(func(key string, _ any) bool {
		return key == "exception" || key == "exc" || strings.HasPrefix(key, "_")
	})

	for _, e := range rec.Exchanges {
		got := send(site, version, e, strings.NewReplacer(times...).Replace(string(e.Request.Body)))
		var answer any = "(" + got.Header().Get("Content-Type") + " body removed)"
		_ = json.Unmarshal(got.Body.Bytes(), &answer)
		if got.Code != e.Status || got.Header().Get("Location") != e.Location {
			t.Errorf("%s: got %d %s, want %d %s", e.Name, got.Code, got.Header().Get("Location"), e.Status, e.Location)
		}
		if diff := cmp.Diff(e.Response, answer, sameTime, tracebacks); diff != "" {
			t.Errorf("%s (-real +fake):\n%s", e.Name, diff)
		}
		if e.Name == "stamp code" {
			recorded := e.Response.(map[string]any)["message"].(map[string]any)
			times = []string{recorded["modified"].(string), site.Rows(Codes)[0].text("modified")}
		}
	}
}

// send adds the credentials that the recording describes but leaves out.
func send(site *Site, version int, e exchange, body string) *httptest.ResponseRecorder {
	contentType, key := "application/json", ManagerKey
	if json.Unmarshal([]byte(body), &body) == nil {
		contentType = "application/x-www-form-urlencoded"
	}
	req := httptest.NewRequest(e.Request.Method, fmt.Sprintf("http://127.0.0.1:280%d%s", version, e.Request.URI), strings.NewReader(body))
	req.Header.Set("Content-Type", contentType)
	if strings.HasSuffix(e.Request.URI, "set_value") {
		key = AdminKey
	} else if e.Name == "wrong API key" {
		key = "wrong"
	}
	if contentType == "application/json" && e.Name != "no credential" {
		req.Header.Set("Authorization", "token "+key+":"+APISecret)
	}
	if e.Name != "authorize, signed out" {
		req.Header.Set("Cookie", Session(Alice))
	}
	got := httptest.NewRecorder()
	site.ServeHTTP(got, req)
	return got
}
