package frappe

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyJunkIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lookUps = 1000
		took := func(junk bool) time.Duration {
			way, start := newLane(unknownSlots, unknownQueue, junkRate), time.Now()
			for range lookUps {
				if !way.enter() {
					t.Fatal("a lone caller was turned away")
				}
				way.leave(junk)
			}
			return time.Since(start)
		}
		if good := took(false); good != 0 {
			t.Errorf("good tokens waited %v", good)
		}
		if junk, least := took(true), (lookUps-junkBurst-unknownSlots)*time.Second/junkRate; junk < least-time.Millisecond {
			t.Errorf("junk took %v, less than %v", junk, least)
		}
	})
}

type downSite struct{ asked atomic.Int64 }

func (d *downSite) RoundTrip(*http.Request) (*http.Response, error) {
	d.asked.Add(1)
	return nil, errors.New("down")
}

// slowSite answers with one user, after a delay.
type slowSite struct{ delay atomic.Int64 }

func (s *slowSite) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "get_doc_permissions") {
		return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader(`{"message":{"permissions":{"read":1}}}`))}, nil
	}
	select {
	case <-r.Context().Done():
		return nil, r.Context().Err()
	case <-time.After(time.Duration(s.delay.Load())):
		const rows = `{"message":[{"name":"a@b.c","email":"a@b.c","enabled":1}]}`
		return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader(rows))}, nil
	}
}

func TestRequestsWaitForTheChecksButNotForASiteThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const secret = "0123456789abcdef0123456789abcdef"
		var site slowSite
		v, err := NewVerifier(Config{Site: SiteConfig{URL: "https://erp.example.com", APIKey: "k", APISecret: "s", Transport: &site}, SharedSecret: secret})
		if err != nil {
			t.Fatal(err)
		}
		defer v.Close()
		site.delay.Store(int64(startupWait - time.Second))
		if _, err := v.Verify(t.Context(), secret, []string{"a@b.c"}); err != nil {
			t.Errorf("the first request: %v", err)
		}
		site.delay.Store(int64(time.Hour))
		start := time.Now()
		_, err = v.Verify(t.Context(), secret, []string{"a@b.c"})
		if no, ok := errors.AsType[*Error](err); !ok || no.Reason != ReasonUnavailable || time.Since(start) != 5*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

// The bubble fails the test if a goroutine outlives it.
func TestFailingChecksPauseReportOnceAndEndWithClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			site    downSite
			reports atomic.Int64
		)
		v, err := NewVerifier(Config{
			Site:         SiteConfig{URL: "https://erp.example.com", APIKey: "k", APISecret: "s", Transport: &site},
			SharedSecret: "0123456789abcdef0123456789abcdef", OnStartup: func(error) { reports.Add(1) },
		})
		if err != nil {
			t.Fatal(err)
		}
		v.Start()
		time.Sleep(10*startupPause - time.Second)
		v.Close()
		time.Sleep(time.Minute)
		if site.asked.Load() != 10 || reports.Load() != 1 {
			t.Errorf("%d rounds and %d reports", site.asked.Load(), reports.Load())
		}
	})
}
