package jwks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

var direct = Config{URI: keysURL}

func TestNewDoesNoIO(t *testing.T) {
	withRig(t, direct, func(r rig) {
		pass(time.Hour)
		r.wantHits(keysPath, 0)
	})
}

func TestNewNamesTheBadOption(t *testing.T) {
	for want, cfg := range map[string]Config{
		"issuer: not an absolute": {},
		"issuer: an issuer URL":   {Issuer: issuerURL + "?x"},
		"issuer: plain http":      {Issuer: "http://issuer.example"},
		"jwks_uri: plain http":    {URI: "http://issuer.example/keys"},
		"negative":                {Issuer: issuerURL, TTL: -1},
	} {
		if _, err := New(cfg); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := New(Config{URI: "http://issuer.example/keys", AllowHTTP: true}); err != nil {
		t.Error(err)
	}
}

func TestKeysAreCachedForTenMinutesAndRefreshedWithoutWaiting(t *testing.T) {
	withRig(t, direct, func(r rig) {
		r.ask("a", "found", 0)
		r.serve(keysPath, hanging)
		pass(10*time.Minute - 1)
		r.ask("a", "found", 0)
		r.wantHits(keysPath, 1)
		pass(1)
		r.wantHits(keysPath, 2)
		r.ask("a", "found", 0)
	})
}

func TestRemovedKeyIsGoneAfterAnIdlePeriod(t *testing.T) {
	for name, now := range map[string]answer{
		"another key":       publish("b"),
		"an empty set":      publish(),
		"the key is leaked": {body: document(edKey("a", `,"d":"AAAA"`))},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, direct, func(r rig) {
				r.ask("a", "found", 0)
				pass(3 * time.Hour)
				r.serve(keysPath, now)
				pass(DefaultTTL)
				r.ask("a", "unknown", 0)
			})
		})
	}
}

func TestUnknownKIDFetchesOnceAMinuteAndNeverSleeps(t *testing.T) {
	withRig(t, direct, func(r rig) {
		r.ask("a", "found", 0)
		for i := range 100 {
			r.ask(fmt.Sprint(i), "unknown", 0)
		}
		r.serve(keysPath, publish("a", "b"))
		pass(time.Minute - 1)
		r.ask("b", "unknown", 0)
		r.wantHits(keysPath, 2)
		pass(1)
		r.ask("b", "found", 0)
		r.wantHits(keysPath, 3)
	})
}

func TestRotationUnderLoadSharesOneFetch(t *testing.T) {
	withRig(t, direct, func(r rig) {
		for i, kid := range []string{"a", "b"} {
			r.serve(keysPath, answer{body: publish(kid).body, delay: time.Second})
			var callers sync.WaitGroup
			for range 20 {
				callers.Go(func() { r.ask(kid, "found", time.Second) })
			}
			callers.Wait()
			r.wantHits(keysPath, i+1)
		}
	})
}

func TestKeyPublishedDuringARefreshIsFound(t *testing.T) {
	withRig(t, direct, func(r rig) {
		r.ask("a", "found", 0)
		r.serve(keysPath, answer{body: publish("a").body, delay: time.Second})
		pass(DefaultTTL)
		r.serve(keysPath, publish("b"))
		r.ask("b", "found", time.Second)
	})
}

func TestCallerThatLeavesDoesNotCancelTheFetch(t *testing.T) {
	withRig(t, direct, func(r rig) {
		r.serve(keysPath, answer{body: publish("a").body, delay: 3 * time.Second})
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		if _, err := r.client.KeySet(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
			r.t.Errorf("got %v", err)
		}
		r.ask("a", "found", 2*time.Second)
		r.wantHits(keysPath, 1)
	})
}

func TestBadFetchKeepsTheKeysAndCountsAgainstTheMinute(t *testing.T) {
	for name, bad := range map[string]answer{
		"status 500":       down,
		"hangs":            hanging,
		"200 with error":   {body: `{"error":"x"}`},
		"200 with a page":  {body: "<html>"},
		"200 with no JWKs": {body: `{"keys":["a"]}`},
		"over the cap":     {body: publish("b").body + strings.Repeat(" ", MaxBytes)},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, direct, func(r rig) {
				r.ask("a", "found", 0)
				r.serve(keysPath, bad)
				r.ask("b", "unknown", min(bad.delay, 5*time.Second))
				pass(time.Minute - 1)
				r.ask("b", "unknown", 0)
				r.ask("a", "found", 0)
				r.wantHits(keysPath, 2)
			})
		})
	}
}

func TestFailedRefreshIsRetriedEachMinuteAndKeysNeverAge(t *testing.T) {
	withRig(t, direct, func(r rig) {
		r.ask("a", "found", 0)
		r.serve(keysPath, down)
		pass(DefaultTTL + 24*time.Hour)
		r.ask("a", "found", 0)
		r.ask("b", "unknown", 0)
		r.wantHits(keysPath, 2+24*60)
		r.serve(keysPath, publish("b"))
		pass(time.Minute)
		r.ask("a", "unknown", 0)
	})
}

func TestWithoutKeysAnOutageIsAnErrorAndRetriedWithinSeconds(t *testing.T) {
	for _, bad := range []answer{down, hanging} {
		withRig(t, direct, func(r rig) {
			r.serve(keysPath, bad)
			r.ask("a", "outage", min(bad.delay, 5*time.Second))
			r.wantHits(keysPath, 1)
			r.serve(keysPath, publish("a"))
			r.ask("a", "outage", 0)
			pass(time.Second)
			r.ask("a", "found", 0)
		})
	}
}

func TestConfiguredDurationsApply(t *testing.T) {
	withRig(t, Config{URI: keysURL, TTL: time.Second, MinRefresh: time.Hour, Timeout: 2 * time.Second}, func(r rig) {
		r.ask("a", "found", 0)
		pass(3 * time.Second)
		r.wantHits(keysPath, 4)
		r.serve(keysPath, hanging)
		r.ask("b", "unknown", 2*time.Second)
		pass(time.Hour - 1)
		r.wantHits(keysPath, 5)
	})
}

func TestClosedClientFetchesOnlyWhenUsed(t *testing.T) {
	withRig(t, direct, func(r rig) {
		r.ask("a", "found", 0)
		r.client.Close()
		r.serve(keysPath, publish("b"))
		pass(time.Hour)
		r.wantHits(keysPath, 1)
		r.ask("a", "found", 0)
		pass(time.Hour)
		r.wantHits(keysPath, 2)
		r.ask("a", "unknown", 0)
	})
}

func TestEveryAttemptIsReported(t *testing.T) {
	var reports []Fetch
	withRig(t, Config{URI: keysURL, OnFetch: func(f Fetch) { reports = append(reports, f) }}, func(r rig) {
		start := time.Now()
		r.serve(keysPath, answer{body: document(edKey("a", ""), edKey("e", `,"use":"enc"`))})
		r.ask("a", "found", 0)
		pass(time.Second)
		r.serve(keysPath, down)
		r.ask("b", "unknown", 0)

		if len(reports) != 2 || reports[0].Err != nil || reports[0].Keys != 1 || len(reports[0].Skipped) != 1 || reports[1].Err == nil {
			r.t.Fatalf("reports: %+v", reports)
		}
		s := r.client.State()
		if s.URI != keysURL || s.Keys != 1 || fmt.Sprint(s.KeyIDs) != "[a]" || !s.FetchedAt.Equal(start) ||
			s.Fetches != 2 || s.Failures != 1 || !strings.Contains(fmt.Sprint(s.LastError), "status 500") {
			r.t.Errorf("state: %+v", s)
		}
	})
}

func BenchmarkKeySet(b *testing.B) {
	client, err := New(Config{URI: keysURL, Transport: newIssuer()})
	if err != nil {
		b.Fatal(err)
	}
	defer client.Close()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := client.KeySet(context.Background(), "a"); err != nil {
			b.Fatal(err)
		}
	}
}
