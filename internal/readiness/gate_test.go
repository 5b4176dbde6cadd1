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
	gate.BeforeOpen = func() { caughtUp = !gate.Ready() }
	if gate.Hold("syncing")(); !caughtUp || !gate.Ready() {
		t.Errorf("caught up while closed: %v; ready afterwards: %v", caughtUp, gate.Ready())
	}
}

func TestTheStateFollowsFromTheSources(t *testing.T) {
	loading := func(*Source) {}
	synced := (*Source).Synced
	unconfirmed := func(doubt Doubt) func(*Source) { return func(s *Source) { s.Unconfirmed(doubt) } }
	empty, partial, abstains := unconfirmed(Doubt{Reason: "empty"}), unconfirmed(Doubt{Reason: "half", Partial: true}), unconfirmed(Doubt{})
	for name, test := range map[string]struct {
		own, peers          func(*Source)
		exposed, onLoopback State
	}{
		"a whole store waits for its peers": {synced, loading, Loading, Loading},
		"a peer does not stand in for etcd": {loading, synced, Loading, Loading},
		"a whole store needs no peer":       {synced, abstains, Synced, Synced},
		"a serving peer completes a store":  {partial, synced, Synced, Synced},
		"nobody has anything":               {empty, abstains, WarmingUp, Provisional},
		"half a store":                      {partial, abstains, WarmingUp, WarmingUp},
	} {
		for loopback, want := range map[bool]State{false: test.exposed, true: test.onLoopback} {
			gate := Gate{WarmUp: time.Minute, Loopback: loopback}
			test.own(gate.AddSource("own"))
			test.peers(gate.AddSource("peers"))
			if got := gate.State(); got != want || gate.Ready() != (want == Synced || want == Provisional) {
				t.Errorf("%s, loopback %v: state %d and ready %v, want state %d", name, loopback, got, gate.Ready(), want)
			}
		}
	}
}

func TestAHolderWaitsForTheRegistryWhateverHeldTheGateFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, began := Gate{WarmUp: time.Minute}, time.Now()
		gate.Hold("asking the other nodes")
		source := gate.AddSource("loading")
		time.AfterFunc(time.Hour, func() { source.Unconfirmed(Doubt{Reason: "new"}) })
		go gate.Run(t.Context())
		gate.AwaitRegistry(t.Context())
		if took := time.Since(began); took < time.Hour+time.Minute-warmUpStep || gate.Ready() {
			t.Errorf("went ahead after %v, with ready %v", took, gate.Ready())
		}
	})
}
