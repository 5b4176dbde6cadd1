package wait_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

func TestAContextCutsAWaitShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start, soon := time.Now(), wait.NewMilestone()
		time.AfterFunc(2*time.Second, soon.Reach)
		if !wait.For(ctx, time.Second) || wait.Closed(soon.Reached) || !wait.Until(ctx, soon.Reached) || time.Since(start) != 2*time.Second {
			t.Errorf("the short waits failed, after %v", time.Since(start))
		}
		if wait.For(ctx, time.Hour) || wait.Until(ctx, nil) || time.Since(start) != time.Minute {
			t.Errorf("the long waits succeeded, or ended after %v", time.Since(start))
		}
	})
}

func TestSendersNeverBlock(t *testing.T) {
	sleeper, newest := make(chan struct{}, 1), make(chan int, 1)
	for n := range 3 {
		wait.Wake(sleeper)
		wait.Replace(newest, n)
	}
	if got := <-newest; got != 2 || len(sleeper) != 1 {
		t.Errorf("got the value %d and %d signals", got, len(sleeper))
	}
}
