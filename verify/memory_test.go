package verify

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"
)

func (m *memory) count() (n int) {
	m.drop(func(remembered) bool { n++; return false })
	return n
}

// sameEntry reports whether two identities were made from one remembered entry.
func sameEntry(a, b *Identity) bool { return unsafe.StringData(a.ID) == unsafe.StringData(b.ID) }

func TestRememberedTokenAllocatesOnlyItsIdentityAndStillAsksForKeys(t *testing.T) {
	r, good := newRig(t, JWTConfig{}), token(manyGroups)
	r.accept(good)
	if n := testing.AllocsPerRun(100, func() { _, _ = r.Verify(t.Context(), good) }); n > 2 { // It and its groups.
		t.Errorf("%v allocations", n)
	}
	if r.asked.Load() <= 100 {
		t.Errorf("the keys were asked for %d times", r.asked.Load())
	}
}

func TestRememberedTokenKeepsItsLifetime(t *testing.T) {
	r, good := newRig(t, JWTConfig{}), token(fmt.Sprint(`,"nbf":`, start))
	r.accept(good)
	r.now = time.Unix(start-60, -1)
	r.refuse(good, ReasonNbf)
	r.now = time.Unix(start-60, 0)
	id := r.accept(good)
	r.now = time.Unix(start+3660, 0)
	if !sameEntry(r.accept(good), id) {
		t.Error("the token was not remembered")
	}
	r.now = r.now.Add(1)
	r.refuse(good, ReasonExp)
}

func TestRememberedTokenFollowsItsKey(t *testing.T) {
	r, good := newRig(t, JWTConfig{}), token("")
	id := r.accept(good)
	r.publish(newKey("next"), mainKey)
	if !sameEntry(r.accept(good), id) {
		t.Error("a refresh that kept the key forgot the token")
	}
	r.publish(newKey("same kid"))
	r.refuse(good, ReasonSignature)
	r.publish(mainKey)
	r.accept(good)
	r.publish()
	r.refuse(good, ReasonKID)
}

func TestRefusedTokensAreNotRemembered(t *testing.T) {
	r := newRig(t, JWTConfig{Clients: []string{"claude"}})
	r.refuse("junk", ReasonMalformed)
	r.refuse(newKey("stranger").sign("", ""), ReasonSignature)
	r.refuse(token(""), ReasonClient)
	if n := r.memory.count(); n != 0 {
		t.Errorf("%d remembered", n)
	}
}

func TestExpiredTokensAreSweptLongBeforeTheLimit(t *testing.T) {
	r := newRig(t, JWTConfig{})
	for i := range 200 {
		r.now = r.now.Add(time.Hour)
		r.accept(token(fmt.Sprintf(`,"exp":%d,"jti":%d%s`, r.now.Unix(), i, manyGroups)))
	}
	if r.memory.size > minSweep {
		t.Errorf("%d bytes for one live token", r.memory.size)
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestHeapStaysUnderTheLimit(t *testing.T) {
	for payload, count := range map[string]int{"": 3000, manyGroups: 100} {
		r := newRig(t, JWTConfig{})
		r.memory.limit = 1 << 20
		before := liveHeap()
		for i := range count {
			r.accept(token(fmt.Sprint(`,"jti":`, i, payload)))
		}
		if grown := liveHeap() - before; grown > r.memory.limit*5/4 || r.memory.size > r.memory.limit || r.memory.size < r.memory.limit*3/4 {
			t.Errorf("the heap grew by %d bytes, and %d are counted", grown, r.memory.size)
		}
		if r.memory.count() == count {
			t.Error("the limit was never reached")
		}
	}
}

func TestTheDocumentedNumberOfTokensFits(t *testing.T) {
	for groups, want := range map[string]int{"": 25000, manyGroups: 2500} {
		r := newRig(t, JWTConfig{})
		r.accept(token(groups + fmt.Sprintf(`,"other_claims":"%1000s"`, "")))
		if fit := memoryLimit / r.memory.size; fit < want {
			t.Errorf("%d tokens of %d bytes fit", fit, r.memory.size)
		}
	}
}

// synctest fails if a goroutine of the verifier outlives the function.
func TestConcurrentUseKeepsTheCountAndLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, JWTConfig{})
		r.memory.limit = 16 << 10
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for i := range 100 {
					subject := fmt.Sprint("u", i%30)
					if id, err := r.Verify(t.Context(), token(`,"sub":"`+subject+`"`)); err != nil || id.ID != subject {
						t.Errorf("%s: got %+v, %v", subject, id, err)
					}
					r.publish(mainKey)
				}
			})
		}
		callers.Wait()
		r.memory.drop(func(remembered) bool { return true })
		if r.memory.size != 0 {
			t.Errorf("an empty memory counts %d bytes", r.memory.size)
		}
	})
}
