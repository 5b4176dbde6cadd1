package registry

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

var (
	client = Origin{Source: FromClient, Addr: "127.0.0.1"}
	peer   = Origin{Source: FromPeer}
)

func instance(app, id string) *Instance {
	return &Instance{Key: NewKey(app, id), HostName: "localhost", IPAddr: "127.0.0.1", Status: Up}
}

func timed(in *Instance, interval, duration time.Duration) *Instance {
	in.RenewalInterval, in.LeaseDuration = interval, duration
	return in
}

// running is a registry on a fake clock, with its feed recorded.
type running struct {
	*Registry
	t      *testing.T
	events []Event
}

func simulate(t *testing.T, opts Options, test func(r *running)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &running{Registry: New(opts), t: t}
		r.Follow(nil, func(event Event) { r.events = append(r.events, event) })
		go r.Run(t.Context())
		test(r)
	})
}

func (r *running) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *running) add(in *Instance) Key {
	r.t.Helper()
	r.must(r.Register(r.t.Context(), in, "", client))
	return in.Key
}

func (r *running) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// expectExpiry checks that a lease lasts exactly so much longer.
func (r *running) expectExpiry(key Key, after time.Duration) {
	r.t.Helper()
	if r.pass(after - time.Millisecond); r.Get(key) == nil {
		r.t.Fatalf("%s expired before %s", key, after)
	}
	if r.pass(time.Millisecond); r.Get(key) != nil {
		r.t.Fatalf("%s outlived %s", key, after)
	}
}

func (r *running) expectStatus(key Key, want Status) {
	r.t.Helper()
	if got := r.Get(key).Status; got != want {
		r.t.Fatalf("status = %s, want %s", got, want)
	}
}

func (r *running) expectKinds(want ...EventKind) {
	r.t.Helper()
	var got []EventKind
	for _, event := range r.events {
		got = append(got, event.Kind)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Fatalf("events = %v, want %v", got, want)
	}
}
