package readiness

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheGateOpensWhenItsLastHoldIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate Gate
		first, second := gate.Hold("first"), gate.Hold("second")
		first()
		first()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := gate.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) || gate.Ready() || gate.Reason() != "second" {
			t.Fatalf("with a hold left: %v, ready %v, reason %q", err, gate.Ready(), gate.Reason())
		}
		time.AfterFunc(time.Second, second)
		if err := gate.Wait(t.Context()); err != nil || !gate.Ready() || gate.Reason() != "" {
			t.Fatalf("with none left: %v, ready %v, reason %q", err, gate.Ready(), gate.Reason())
		}
	})
}

func TestGateStaysClosedWhileFollowersCatchUp(t *testing.T) {
	var gate Gate
	caughtUp := false
	gate.BeforeRelease = func() { caughtUp = !gate.Ready() }
	if gate.Hold("syncing")(); !caughtUp || !gate.Ready() {
		t.Errorf("caught up while closed: %v; ready afterwards: %v", caughtUp, gate.Ready())
	}
}
