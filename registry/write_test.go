package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"
)

func withStatus(status Status, dirty int64) *Instance {
	in := instance("a", "1")
	in.Status, in.LastDirty = status, dirty
	return in
}

func TestOverrideAndOwnStatusAreKeptApart(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		ctx, key := r.t.Context(), r.add(withStatus(Up, 1))
		r.must(r.SetOverride(ctx, key, OutOfService, client))
		r.expectStatus(r.add(withStatus(Up, 2)), OutOfService)
		r.expectStatus(r.add(withStatus(Down, 3)), Down)
		r.expectStatus(r.add(withStatus(Starting, 4)), Starting)
		r.expectStatus(r.add(withStatus(Up, 5)), OutOfService)
		r.must(r.RemoveOverride(ctx, key, client))
		r.expectStatus(key, Up)
		if dirty := r.Get(key).LastDirty; dirty != 5 {
			r.t.Errorf("operators moved lastDirty to %d", dirty)
		}
		r.expectStatus(r.add(withStatus(OutOfService, 6)), OutOfService)
		r.expectStatus(r.add(withStatus(Up, 7)), Up)
	})
}

func TestAnOverrideOutlastsItsLeaseButNotACancel(t *testing.T) {
	operator := Origin{Source: FromOperator, Actor: "deployer", Addr: "127.0.0.2"}
	simulate(t, Options{}, func(r *running) {
		ctx, key := r.t.Context(), r.add(instance("a", "1"))
		r.must(r.SetOverride(ctx, key, OutOfService, client))
		r.expectStatus(r.add(instance("other", "1")), Up)
		r.must(r.Cancel(ctx, key, client))
		r.expectStatus(r.add(instance("a", "1")), Up)

		r.must(r.SetOverride(ctx, key, OutOfService, operator))
		heard := time.Now()
		r.expectExpiry(key, 90*s)
		r.pass(10 * time.Minute)
		if all := r.LapsedOverrides(); len(all) != 1 || all[0].Override.By != operator || !all[0].HeardAt.Equal(heard) || !all[0].Until.Equal(heard.Add(OverrideLife)) {
			r.t.Errorf("lapsed overrides = %+v", all)
		}
		r.expectStatus(r.add(instance("a", "1")), OutOfService)
		if by := r.Get(key).Overridden.By; by != operator {
			r.t.Errorf("drained by %+v", by)
		}

		for _, end := range []func(context.Context, Key, Origin) error{r.RemoveOverride, r.Cancel} {
			r.must(r.SetOverride(ctx, key, OutOfService, operator))
			r.expectExpiry(key, 90*s)
			r.must(end(ctx, key, operator))
			if err := end(ctx, key, operator); !errors.Is(err, ErrNotFound) {
				r.t.Errorf("with neither a lease nor an override, error = %v", err)
			}
			r.expectStatus(r.add(instance("a", "1")), Up)
		}
	})
}

func TestAnOverrideEndsADayAfterItsInstanceWasLastHeard(t *testing.T) {
	for ago, want := range map[time.Duration]Status{OverrideLife - 2*s: OutOfService, OverrideLife - s/2: Up} {
		simulate(t, Options{}, func(r *running) {
			elsewhere, key := New(Options{}), NewKey("a", "1")
			r.must(elsewhere.Register(r.t.Context(), instance("a", "1"), OutOfService, client))
			r.must(r.Adopt(State{elsewhere.Record(key), Liveness{Ago: OverrideLife - s, Lapsed: true}}, peer))
			r.must(r.Adopt(State{elsewhere.Record(key), Liveness{Ago: ago, Lapsed: true}}, peer))
			r.pass(s + s/2)
			r.expectStatus(r.add(instance("a", "1")), want)
		})
	}
}

func TestAFloodOfCancelsIsBoundedAndPushesOutNoOverride(t *testing.T) {
	simulate(t, Options{MaxInstances: 5}, func(r *running) {
		drained := r.add(instance("a", "drained"))
		r.must(r.SetOverride(r.t.Context(), drained, OutOfService, client))
		r.Lapse(drained, peer)
		for i := range 20 {
			r.must(r.Cancel(r.t.Context(), r.add(instance("a", fmt.Sprint(i))), client))
		}
		if r.pass(pulse); len(r.States()) != 6 || len(r.LapsedOverrides()) != 1 {
			r.t.Errorf("%d records are kept, with the overrides %v", len(r.States()), r.LapsedOverrides())
		}
	})
}

func TestARecordDatedFarAheadMovesNoOtherInstancesVersions(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		ahead, key := Version{Time: time.Now().Add(48 * time.Hour).UnixNano()}, NewKey("a", "1")
		r.Apply(Record{Key: key, Registration: Registration{Version: ahead, Instance: instance("a", "1")}}, peer)
		r.must(r.SetOverride(r.t.Context(), key, OutOfService, client))
		r.expectStatus(key, OutOfService)
		if at := r.Get(r.add(instance("a", "2"))).RegisteredAt; time.Until(at).Abs() > time.Millisecond {
			r.t.Errorf("another instance's registration is dated %v", at)
		}
	})
}

func TestAnEchoedOverrideDoesNotUndoItsRemoval(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		ctx, key := r.t.Context(), NewKey("a", "1")
		r.must(r.Register(ctx, instance("a", "1"), OutOfService, client))
		r.expectStatus(key, OutOfService)
		r.must(r.RemoveOverride(ctx, key, client))
		r.must(r.Register(ctx, instance("a", "1"), OutOfService, client))
		r.expectStatus(key, Up)
	})
}

func TestAStaleRegistrationOnlyRenews(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		key := r.add(withStatus(Up, 2))
		r.pass(30 * s)
		r.expectStatus(r.add(withStatus(Starting, 1)), Up)
		r.expectExpiry(key, 90*s)

		masked := withStatus(OutOfService, 9)
		masked.StatusMasked = true
		r.add(masked)
		r.expectStatus(r.add(withStatus(Up, 2)), Up)
	})
}

func TestMetadataEditsLastUntilTheNextRegistration(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		in := instance("a", "1")
		in.Metadata = MetadataOf(map[string]string{"zone": "a", "weight": "1"})
		key := r.add(in)
		r.must(r.EditMetadata(r.t.Context(), key, map[string]string{"weight": "5"}, client))
		r.must(r.EditMetadata(r.t.Context(), key, map[string]string{"hint": "x"}, client))
		if got := maps.Collect(r.Get(key).Metadata.All); !maps.Equal(got, map[string]string{"zone": "a", "weight": "5", "hint": "x"}) {
			r.t.Errorf("edited metadata = %v", got)
		}
		if got := maps.Collect(r.Get(r.add(in)).Metadata.All); !maps.Equal(got, map[string]string{"zone": "a", "weight": "1"}) {
			r.t.Errorf("metadata after registering again = %v", got)
		}
	})
}

type commitFunc func(Record) error

func (f commitFunc) Commit(_ context.Context, record Record, _ Origin) error { return f(record) }

func TestAFailedCommitStopsOnlyWhatNoClientWouldRepeat(t *testing.T) {
	full := errors.New("disk full")
	simulate(t, Options{Committer: commitFunc(func(Record) error { return full })}, func(r *running) {
		ctx, key := r.t.Context(), r.add(instance("a", "1"))
		for _, err := range []error{
			r.SetOverride(ctx, key, OutOfService, client),
			r.EditMetadata(ctx, key, map[string]string{"k": "v"}, client),
		} {
			if !errors.Is(err, ErrNotCommitted) || !errors.Is(err, full) {
				r.t.Errorf("error = %v", err)
			}
		}
		r.must(r.Cancel(ctx, key, client))
		r.expectKinds(Registered, Cancelled)
	})
}

func TestARegistrationIsPublishedBeforeItsCommitAndAnsweredAfter(t *testing.T) {
	slow := commitFunc(func(Record) error { time.Sleep(s); return nil })
	simulate(t, Options{Committer: slow}, func(r *running) {
		start := time.Now()
		r.add(instance("a", "1"))
		if pushed, answered := r.events[0].At.Sub(start), time.Since(start); pushed != 0 || answered != s {
			r.t.Errorf("published after %s, answered after %s", pushed, answered)
		}
	})
}

func TestTheInstanceLimitRefusesOnlyNewInstances(t *testing.T) {
	simulate(t, Options{MaxInstances: 1}, func(r *running) {
		r.add(instance("a", "1"))
		r.add(instance("a", "1"))
		if err := r.Register(r.t.Context(), instance("a", "2"), "", client); !errors.Is(err, ErrFull) {
			r.t.Errorf("error = %v", err)
		}
		replicated := Record{Key: NewKey("a", "3"), Registration: Registration{Version: Version{Time: 1}, Instance: instance("a", "3")}}
		if err := r.Adopt(State{Record: replicated}, peer); !errors.Is(err, ErrFull) || len(r.States()) != 1 {
			r.t.Errorf("from a peer, error = %v, with %d records", err, len(r.States()))
		}
	})
}

func TestALateRegistrationDoesNotUndoACancel(t *testing.T) {
	simulate(t, Options{Shared: true}, func(r *running) {
		elsewhere, key := New(Options{}), NewKey("a", "1")
		r.must(elsewhere.Register(r.t.Context(), instance("a", "1"), "", client))
		r.pass(s)
		if err := r.Cancel(r.t.Context(), key, client); !errors.Is(err, ErrNotFound) {
			r.t.Errorf("error = %v", err)
		}
		if r.must(r.Adopt(elsewhere.State(key), peer)); r.Get(key) != nil {
			r.t.Error("the cancelled instance came back")
		}
		if r.pass(5*time.Minute + s); len(r.States()) != 0 {
			r.t.Error("the tombstone was never pruned")
		}
	})
}

func TestALapsedLeaseStartsAgainOnlyIfItHasBeenHeard(t *testing.T) {
	simulate(t, Options{Shared: true}, func(r *running) {
		key := r.add(instance("a", "1"))
		r.must(r.SetOverride(r.t.Context(), key, OutOfService, client))
		theirs := r.Record(key)
		r.expectExpiry(key, 90*s)
		if !r.Record(key).Same(theirs) {
			r.t.Error("the expiry changed the record")
		}
		r.Apply(theirs, peer)
		if r.must(r.Adopt(State{theirs, Liveness{Ago: 90 * s}}, peer)); r.Get(key) != nil {
			r.t.Fatal("a lease that has run out everywhere came back")
		}
		r.must(r.Adopt(State{theirs, Liveness{Ago: 20 * s}}, peer))
		r.expectStatus(key, OutOfService)
		r.expectExpiry(key, 70*s)
		r.Renew(key, client)
		r.expectExpiry(key, 90*s)
	})
}
