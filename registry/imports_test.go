package registry

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/seed"
)

var operator = Origin{Source: FromOperator}

func listening(id string, port int, status Status) *Instance {
	in := instance("orders", id)
	in.Port, in.Status = Port{port, true}, status
	return in
}

func (r *running) expectListed(want ...string) {
	r.t.Helper()
	var got []string
	for _, entry := range r.Entries() {
		got = append(got, entry.ID+" "+string(entry.Status))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Fatalf("listed = %q, want %q", got, want)
	}
}

func TestImportHasNoLeaseAndNoRecord(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		r.FollowRecords(nil, func(event Event) { r.t.Errorf("a backend was told of %+v", event) })
		pod := listening("pod", 80, Up)
		r.Import(pod, FromKubernetes)
		r.Import(listening("pod", 80, Up), FromKubernetes)
		r.pass(10 * time.Minute)
		r.expectListed("pod UP")
		if r.Len() != 0 || len(r.States()) != 0 || r.Registered(pod.Key) != nil || r.Renew(pod.Key, client) != nil {
			r.t.Error("the import counts as a registration")
		}
		for _, err := range []error{r.Cancel(r.t.Context(), pod.Key, operator), r.EditMetadata(r.t.Context(), pod.Key, map[string]string{"a": "b"}, client)} {
			if !errors.Is(err, ErrImported) {
				r.t.Errorf("write = %v, want ErrImported", err)
			}
		}
		r.DropImport(pod.Key)
		r.expectKinds(Registered, Cancelled)
	})
}

func TestDrainOfAnImportOutlastsOverrideLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &running{Registry: New(Options{}), t: t} // with no Run, which would wake a million times
		r.Follow(nil, func(event Event) { r.events = append(r.events, event) })
		go r.KeepImportsOverridden(r.t.Context())
		pod := listening("pod", 80, Up)
		r.Import(pod, FromKubernetes)
		r.must(r.SetOverride(r.t.Context(), pod.Key, OutOfService, operator))
		for range 2 * OverrideLife / time.Hour {
			r.pass(time.Hour)
			r.reviewDue()
		}
		if r.Record(pod.Key).Override.Status != OutOfService {
			t.Error("the drain was forgotten")
		}
		r.expectListed("pod OUT_OF_SERVICE")
		r.must(r.RemoveOverride(r.t.Context(), pod.Key, operator))
		r.expectKinds(Registered, Overridden, OverrideRemoved)
	})
}

func TestPodThatRegistersItselfCountsOnce(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		ctx, pod := r.t.Context(), listening("pod", 80, Up)
		registration := listening("own", 80, Up)
		pod.Metadata, registration.Metadata = MetadataOf(map[string]string{"zone": "a", "version": "1"}), MetadataOf(map[string]string{"version": "2"})
		r.Import(pod, FromKubernetes)
		own := r.add(registration)
		r.expectListed("own UP")
		if got := r.Get(pod.Key); got.Key != own || got.Zone() != "a" || got.Metadata.Get("version") != "2" {
			r.t.Errorf("the pod's key finds %s with %s", got.Key, got.Metadata)
		}
		for _, keys := range [][2]Key{{pod.Key, own}, {own, pod.Key}} {
			r.must(r.SetOverride(ctx, keys[0], OutOfService, operator))
			r.expectListed("own OUT_OF_SERVICE")
			r.must(r.RemoveOverride(ctx, keys[1], operator))
			r.expectListed("own UP")
		}
		r.must(r.SetOverride(ctx, own, OutOfService, operator))
		r.must(r.Cancel(ctx, own, client))
		r.expectListed("pod OUT_OF_SERVICE")
	})
}

func TestKilledPodsRegistrationStaysOut(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		own, pod := r.add(listening("own", 80, Up)), listening("pod", 80, Down)
		r.Import(pod, FromKubernetes)
		r.Renew(own, client)
		r.expectListed("own DOWN")
		r.DropImport(pod.Key)
		r.pass(time.Second)
		r.expectListed("own DOWN")
		r.Renew(own, client)
		r.expectListed("own UP")
	})
}

func TestFeedFollowsTheListing(t *testing.T) {
	random := seed.Rand(0)
	simulate(t, Options{}, func(r *running) {
		followed := map[Key]Status{}
		r.Follow(nil, func(event Event) {
			if _, had := followed[event.Key]; had != (event.Before != nil) || had && followed[event.Key] != event.Before.Status {
				r.t.Errorf("%s %s does not follow the last event", event.Kind, event.Key)
			}
			if delete(followed, event.Key); event.After != nil {
				followed[event.Key] = event.After.Status
			}
		})
		for step := range 2000 {
			in := listening(fmt.Sprint(random.IntN(5)), 80+random.IntN(3), []Status{Up, Up, Down}[random.IntN(3)])
			[]func(){
				func() { r.add(in) },
				func() { _ = r.Cancel(r.t.Context(), in.Key, client) },
				func() { r.Renew(in.Key, client) },
				func() { r.Import(in, FromKubernetes) },
				func() { r.DropImport(in.Key) },
				func() { _ = r.SetOverride(r.t.Context(), in.Key, OutOfService, operator) },
				func() { _ = r.RemoveOverride(r.t.Context(), in.Key, operator) },
				func() { r.pass(5 * time.Second) },
			}[random.IntN(8)]()
			want := map[Key]Status{}
			for id := range 5 {
				if entry := r.resolve(NewKey("orders", fmt.Sprint(id))); entry != nil {
					want[entry.Key] = entry.Status
				}
			}
			if !maps.Equal(followed, want) || len(r.Entries()) != len(want) || r.Listed() != len(want) {
				r.t.Fatalf("step %d: followers have %v, want %v", step, followed, want)
			}
		}
	})
}
