package striped

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

func TestEachKeyIsAddedAndRemovedOnce(t *testing.T) {
	const keys = 1000
	var m Map[int]
	var added, removed atomic.Int64
	everyone := func(do func(key string, i int)) {
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				for i := range keys {
					do(strconv.Itoa(i), i)
				}
			})
		}
		group.Wait()
	}
	everyone(func(key string, i int) {
		if m.Add(key, i) {
			added.Add(1)
		}
		if got, ok := m.Load(key); !ok || got != i {
			t.Errorf("%s holds %d, %t", key, got, ok)
		}
	})
	m.DeleteFunc(func(_ string, i int) bool { return i%2 == 0 })
	everyone(func(key string, _ int) {
		if _, ok := m.Take(key); ok {
			removed.Add(1)
		}
	})
	if added.Load() != keys || removed.Load() != keys/2 {
		t.Errorf("%d were added, and %d left to remove", added.Load(), removed.Load())
	}
}
