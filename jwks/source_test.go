package jwks

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestMetadataNamesTheKeySet(t *testing.T) {
	withRig(t, Config{}, func(r rig) {
		r.serve("/.well-known/oauth-authorization-server/auth", advertise(""))
		r.serve(metadataPath, advertise(keysURL))
		r.ask("a", "found", 0)
		r.ask("b", "unknown", 0)
		r.wantHits(metadataPath, 1)
		r.wantHits(fallbackPath, 0)

		r.serve(metadataPath, advertise("https://issuer.example/moved"))
		r.serve("/moved", publish("b"))
		pass(DefaultTTL)
		r.ask("b", "found", 0)
	})
}

func TestFallbackDoesNotOutlastAMetadataOutage(t *testing.T) {
	withRig(t, Config{}, func(r rig) {
		r.serve(metadataPath, down)
		r.serve(fallbackPath, publish("old"))
		r.ask("old", "found", 0)
		r.serve(metadataPath, advertise(keysURL))
		r.ask("a", "found", 0)
		if uri := r.client.State().URI; uri != keysURL {
			r.t.Errorf("using %s", uri)
		}
	})
}

func TestAdvertisedURIOutlastsAMetadataOutage(t *testing.T) {
	withRig(t, Config{}, func(r rig) {
		r.serve(metadataPath, advertise(keysURL))
		r.ask("a", "found", 0)
		r.serve(metadataPath, down)
		pass(DefaultTTL)
		r.wantHits(keysPath, 2)
		r.wantHits(fallbackPath, 0)
	})
}

func TestHangingMetadataHoldsACallerFiveSecondsAtMost(t *testing.T) {
	withRig(t, Config{}, func(r rig) {
		r.serve(metadataPath, hanging)
		r.serve(fallbackPath, answer{body: publish("a").body, delay: time.Second})
		r.ask("a", "outage", 5*time.Second)
		r.ask("a", "found", time.Second)
	})
}

func TestUnsafeMetadataIsNotFollowed(t *testing.T) {
	for want, meta := range map[string]answer{
		"plain http":         advertise("http://issuer.example/keys"),
		"leaves https":       advertise("http://localhost/keys"),
		"must match exactly": {body: `{"issuer":"https://other.example","jwks_uri":"` + keysURL + `"}`},
	} {
		withRig(t, Config{}, func(r rig) {
			r.serve(metadataPath, meta)
			if _, err := r.client.KeySet(r.t.Context(), "a"); !strings.Contains(fmt.Sprint(err), want) {
				r.t.Errorf("got %v, want %q", err, want)
			}
			r.wantHits(keysPath, 0)
		})
	}
}
