package registry

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

const s = time.Second

func TestLeaseLastsItsDurationFromTheLastHeartbeat(t *testing.T) {
	for name, c := range map[string]struct{ interval, duration, want time.Duration }{
		"defaults":                        {0, 0, 90 * s},
		"declared":                        {2 * s, 7 * s, 7 * s},
		"relies on Eureka's doubling":     {10 * s, 10 * s, 20 * s},
		"duration alone is taken as said": {0, 5 * s, 5 * s},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, Options{}, func(r *running) {
				key := r.add(timed(instance("a", "1"), c.interval, c.duration))
				r.pass(s)
				r.Renew(key, client)
				r.expectExpiry(key, c.want)
				r.expectKinds(Registered, FellSilent, Expired)
				if r.Renew(key, client) != nil {
					r.t.Error("an evicted lease was renewed")
				}
			})
		})
	}
}

func TestRegisteringAgainWithAShorterLeaseShortensIt(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		r.add(instance("a", "1"))
		r.pass(s)
		r.expectExpiry(r.add(timed(instance("a", "1"), s, 3*s)), 3*s)
	})
}

func TestSilenceBeginsAndEnds(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		key := r.add(timed(instance("a", "1"), s, 100*s))
		if r.pass(49 * s); r.Get(key).Silent {
			r.t.Fatal("silent before half its duration")
		}
		if r.pass(s); !r.Get(key).Silent {
			r.t.Fatal("not silent at half its duration")
		}
		if entry := r.Renew(key, client); entry.Silent || !entry.RenewedAt().Equal(time.Now()) {
			r.t.Fatalf("after a heartbeat: silent %v, renewed at %v", entry.Silent, entry.RenewedAt())
		}
		r.Renew(key, client)
		r.expectKinds(Registered, FellSilent, Resumed)
	})
}

func TestLeasesThatEndCloseTogetherGoInBatchesAndOnTime(t *testing.T) {
	const leases, apart = 1000, time.Millisecond
	simulate(t, Options{}, func(r *running) {
		deadlines := map[Key]time.Time{}
		for i := range leases {
			deadlines[r.add(instance("a", strconv.Itoa(i)))] = time.Now().Add(DefaultLeaseDuration)
			r.pass(apart)
		}
		r.pass(2 * DefaultLeaseDuration)

		batches := map[EventKind]map[time.Time]bool{FellSilent: {}, Expired: {}}
		for _, event := range r.events[leases:] {
			batches[event.Kind][event.At] = true
			if late := event.At.Sub(deadlines[event.Key]); event.Kind == Expired && (late < 0 || late > gatherTime) {
				r.t.Fatalf("%s expired %s after its deadline", event.Key, late)
			}
		}
		for kind, times := range batches {
			if want := 1 + int(leases*apart/gatherTime); len(times) != want {
				r.t.Errorf("%s came in %d batches, want %d", kind, len(times), want)
			}
		}
	})
}

func TestSweepIntervalBatchesExpiries(t *testing.T) {
	simulate(t, Options{SweepInterval: 60 * s}, func(r *running) {
		r.expectExpiry(r.add(instance("a", "1")), 120*s)
	})
}

func TestFrozenTimeDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &running{Registry: New(Options{}), t: t}
		key := r.add(instance("a", "1"))
		r.pass(time.Hour)
		go r.Run(t.Context())
		r.expectExpiry(key, 90*s-pulse)
	})
}

func TestMayExpirePutsOffExpiry(t *testing.T) {
	mayExpire := func(_ *Entry, silentFor time.Duration) bool { return silentFor >= 100*s }
	simulate(t, Options{MayExpire: mayExpire}, func(r *running) {
		r.expectExpiry(r.add(instance("a", "1")), 100*s)
	})
}

func TestNoLeasesKeepsEverything(t *testing.T) {
	simulate(t, Options{NoLeases: true}, func(r *running) {
		r.add(instance("a", "1"))
		r.pass(10 * time.Minute)
		r.expectKinds(Registered)
	})
}

func TestHeartbeatsElsewhereCountFromWhenTheyHappened(t *testing.T) {
	simulate(t, Options{}, func(r *running) {
		r.ObserveHeartbeats(func(*Entry, Origin) { r.t.Error("another node's heartbeat was observed") })
		key := r.add(instance("a", "1"))
		r.pass(60 * s)
		r.RenewedElsewhere(key, 10*s, peer)
		r.RenewedElsewhere(key, 40*s, peer)
		r.expectExpiry(key, 80*s)
	})
}

func TestFragileLeaseIsLoggedOncePerApp(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	simulate(t, Options{Log: zap.New(core)}, func(r *running) {
		r.add(timed(instance("fragile", "1"), 5*s, 10*s))
		r.add(timed(instance("fragile", "2"), 5*s, 10*s))
		r.add(timed(instance("sound", "1"), 5*s, 15*s))
	})
	if all := logs.All(); len(all) != 1 || all[0].ContextMap()["app"] != "FRAGILE" {
		t.Errorf("logged %v", all)
	}
}

func TestServiceNames(t *testing.T) {
	for vip, want := range map[string][]string{
		"":                     {"shop"},
		" , ":                  {"shop"},
		"http://host:80":       {"shop"},
		"Orders":               {"orders"},
		"b:7001, A ,B,:80":     {"a", "b"},
		"http://host:80,carts": {"carts"},
	} {
		in := instance("Shop", "1")
		in.VIPAddress = vip
		if got := ByVIP.Services(in); !slices.Equal(got, want) {
			t.Errorf("VIP %q serves %q, want %q", vip, got, want)
		}
		if got := ByApp.Services(in); !slices.Equal(got, []string{"shop"}) {
			t.Errorf("by app, VIP %q serves %q", vip, got)
		}
	}
}
