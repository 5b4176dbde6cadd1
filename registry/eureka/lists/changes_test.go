package lists

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodOfChangesIsForgottenInStepsButNeverServedLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := New()
		for i := range 4 * prunedByAWrite {
			cache.Put(entryOf(instanceOf("app", fmt.Sprint(i))))
		}
		time.Sleep(Retention + time.Second)
		expect := func(after string, want int) {
			if got := len(slices.Collect(cache.changes.items.all)); got != want {
				t.Errorf("%d changes are kept after %s, want %d", got, after, want)
			}
		}
		cache.Put(entryOf(instanceOf("app", "new")))
		expect("a write", 3*prunedByAWrite+1)
		cache.Put(entryOf(instanceOf("app", "newer")))
		expect("another", 2*prunedByAWrite+2)
		cache.Delta()
		expect("a delta", 2)
	})
}
