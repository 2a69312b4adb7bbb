package logcap

import (
	"testing"
	"testing/synctest"
)

func TestAFloodIsCountedAndHidesNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		summaries := make(chan int, 2)
		c := New(func(_ string, skipped int) { summaries <- skipped })
		allowed := 0
		for range 1000 {
			if c.Allow("flood") {
				allowed++
			}
		}
		if allowed != Burst || !c.Allow("other") {
			t.Errorf("%d entries were allowed, or another kind was not", allowed)
		}
		if skipped := <-summaries; skipped != 1000-Burst {
			t.Errorf("the summary counts %d", skipped)
		}
		synctest.Wait()
		if len(summaries) != 0 || !c.Allow("flood") {
			t.Error("a kind under its cap got a summary, or the next window is closed")
		}
	})
}
