package frappe

import (
	"errors"
	"net/http"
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
