package registry

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/seed"
)

// fleet is a seeded set of clients with mixed timings, whose heartbeats a test can stop and resume.
type fleet struct {
	*running
	random   *rand.Rand
	members  []*member
	refusing *sync.Map
}

type member struct {
	*Instance
	n, of    int // its place in its app
	next     time.Time
	lastBeat time.Time
	stopped  bool
}

var timings = []Timing{{30 * s, 90 * s}, {10 * s, 30 * s}, {5 * s, 15 * s}, {10 * s, 10 * s}, {5 * s, 40 * s}}

// simulateFleet runs a test on apps of the given sizes, named 0, 1 and so on, once for each of several seeds.
func simulateFleet(t *testing.T, sizes []int, test func(f *fleet)) {
	simulateTimedFleet(t, sizes, timings, test)
}

func simulateTimedFleet(t *testing.T, sizes []int, timings []Timing, test func(f *fleet)) {
	for round := range uint64(4) {
		t.Run(fmt.Sprint("round ", round), func(t *testing.T) {
			var refusing sync.Map
			preservation := DefaultPreservation()
			preservation.Refuses = func(key Key) bool { _, killed := refusing.Load(key); return killed }
			simulate(t, Options{Preservation: preservation}, func(r *running) {
				f := &fleet{running: r, refusing: &refusing, random: seed.Rand(round)}
				for app, size := range sizes {
					timing := timings[f.random.IntN(len(timings))]
					if app == 7 && timing.Duration < 3*timing.Interval {
						timing = timings[0] // the first such leases expire before ten can fall silent
					}
					for n := range size {
						in := timed(instance(strconv.Itoa(app), strconv.Itoa(n)), timing.Interval, timing.Duration)
						r.add(in)
						f.members = append(f.members, &member{Instance: in, n: n, of: size})
					}
				}
				f.resume(everyone)
				f.run(2 * time.Minute)
				test(f)
			})
		})
	}
}

func everyone(*member) bool { return true }

func (f *fleet) stop(which func(*member) bool) {
	for _, m := range f.members {
		m.stopped = m.stopped || which(m)
	}
}

// kill stops heartbeats, and has the ports refuse connections.
func (f *fleet) kill(which func(*member) bool) {
	f.stop(which)
	for _, m := range f.members {
		if which(m) {
			f.refusing.Store(m.Key, true)
		}
	}
}

// resume restarts each member's heartbeats at some point in its interval.
func (f *fleet) resume(which func(*member) bool) {
	for _, m := range f.members {
		if which(m) {
			m.stopped, m.next = false, time.Now().Add(time.Duration(f.random.Int64N(int64(m.RenewalInterval))))
		}
	}
}

func (f *fleet) run(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); f.pass(s) {
		now := time.Now()
		for _, m := range f.members {
			if !m.stopped && !now.Before(m.next) {
				f.Renew(m.Key, client)
				m.lastBeat, m.next = now, now.Add(m.RenewalInterval)
			}
		}
	}
}

// expectEvicted checks that exactly the chosen members were evicted, each so long past its deadline.
func (f *fleet) expectEvicted(which func(*member) bool, earliest, latest time.Duration) {
	f.t.Helper()
	evicted := map[Key]time.Time{}
	for _, event := range f.events {
		if event.Kind == Expired {
			evicted[event.Key] = event.At
		}
	}
	for _, m := range f.members {
		at, gone := evicted[m.Key]
		if gone != which(m) {
			f.t.Fatalf("%s: evicted = %v", m.Key, gone)
		}
		if late := at.Sub(m.lastBeat) - TimingOf(m.Instance).Duration; gone && (late < earliest || late > latest) {
			f.t.Fatalf("%s was evicted %s past its deadline, want %s to %s", m.Key, late, earliest, latest)
		}
	}
}

func (f *fleet) expectNoneEvicted() {
	f.t.Helper()
	f.expectEvicted(func(*member) bool { return false }, 0, 0)
}

func (f *fleet) expectHeld(count int, reason HoldReason) {
	f.t.Helper()
	held := f.Preservation().Held
	if len(held) != count {
		f.t.Fatalf("%d leases are held, want %d", len(held), count)
	}
	for _, hold := range held {
		if hold.Reason != reason {
			f.t.Fatalf("%s is held as %s, want %s", hold.Key, hold.Reason, reason)
		}
	}
}

var mixedSizes = []int{3, 3, 6, 9, 12, 6, 3, 18}

func TestACutOffRegistryEvictsNothingAsItHeals(t *testing.T) {
	for _, cut := range []time.Duration{20 * s, 45 * s, 75 * s, 3 * time.Minute, 20 * time.Minute} {
		t.Run(cut.String(), func(t *testing.T) {
			simulateFleet(t, mixedSizes, func(f *fleet) {
				f.stop(everyone)
				f.run(cut)
				f.resume(everyone)
				f.run(3 * time.Minute)
				f.expectNoneEvicted()
				if state := f.Preservation(); state.On || len(state.Held) > 0 {
					f.t.Errorf("after healing: %+v", state)
				}
			})
		})
	}
}

func TestWhatDiedDuringACutGoesAfterItHeals(t *testing.T) {
	dead := func(m *member) bool { return m.n == 0 }
	simulateFleet(t, mixedSizes, func(f *fleet) {
		f.stop(everyone)
		f.run(5 * time.Minute)
		f.expectHeld(60, CutOff)
		f.resume(func(m *member) bool { return !dead(m) })
		f.run(4 * time.Minute)
		f.expectEvicted(dead, 3*time.Minute, 9*time.Minute)
	})
}

func TestASiteThatIsCutKeepsItsServices(t *testing.T) {
	site := func(m *member) bool { return m.App == "7" }
	simulateFleet(t, mixedSizes, func(f *fleet) {
		f.stop(site)
		f.run(20 * time.Minute)
		f.expectHeld(18, NoneRenewing)
		f.resume(site)
		f.run(3 * time.Minute)
		f.expectNoneEvicted()
	})
}

func TestADeadZoneIsEvictedOnTime(t *testing.T) {
	zone := func(m *member) bool { return m.n%3 == 0 }
	simulateFleet(t, mixedSizes, func(f *fleet) {
		f.stop(zone)
		f.run(2 * time.Minute)
		f.expectEvicted(zone, 0, 0)
	})
}

func TestMostOfALargeAppIsHeldThenGoes(t *testing.T) {
	most := func(m *member) bool { return m.App == "7" && m.n >= 3 }
	simulateFleet(t, mixedSizes, func(f *fleet) {
		f.stop(most)
		f.run(10 * time.Minute)
		f.expectHeld(15, FewRenewing)
		f.run(10 * time.Minute)
		f.expectEvicted(most, 15*time.Minute, 15*time.Minute)
	})
}

var eurekaTimings = timings[:1]

func inApps(apps ...string) func(*member) bool {
	return func(m *member) bool { return slices.Contains(apps, m.App) }
}

// smallOutages are below the guard's thresholds, and silence the whole of each service that they touch.
var smallOutages = map[string]struct {
	sizes []int
	which func(*member) bool
	count int
}{
	"3 of 3":       {[]int{3}, everyone, 3},
	"3 singletons": {[]int{1, 1, 1}, everyone, 3},
	"9 of 9":       {[]int{3, 3, 3}, everyone, 9},
	"12 of 82":     {[]int{6, 6, 70}, inApps("0", "1"), 12},
}

func TestASmallOutageEmptiesNoServiceUnlessItsPortsRefuse(t *testing.T) {
	for name, outage := range smallOutages {
		run := func(ending string, test func(f *fleet)) {
			t.Run(name+" "+ending, func(t *testing.T) { simulateTimedFleet(t, outage.sizes, eurekaTimings, test) })
		}
		run("heals", func(f *fleet) {
			f.stop(outage.which)
			f.run(5 * time.Minute)
			f.expectHeld(outage.count, LastInstances)
			f.resume(outage.which)
			f.run(3 * time.Minute)
			f.expectNoneEvicted()
		})
		run("lasts", func(f *fleet) {
			f.stop(outage.which)
			f.run(17 * time.Minute)
			f.expectEvicted(outage.which, 15*time.Minute, 15*time.Minute)
		})
		run("killed", func(f *fleet) {
			f.kill(outage.which)
			f.run(2 * time.Minute)
			f.expectEvicted(outage.which, 0, 0)
		})
		run("killed while held", func(f *fleet) {
			f.stop(outage.which)
			f.run(3 * time.Minute)
			f.kill(outage.which)
			f.run(time.Minute)
			f.expectEvicted(outage.which, 90*s, 165*s)
		})
	}
}

func TestLeasesThatFallSilentApartGoOnTime(t *testing.T) {
	simulateTimedFleet(t, []int{1, 1, 2, 1}, eurekaTimings, func(f *fleet) {
		for app := range 4 {
			f.stop(inApps(strconv.Itoa(app)))
			f.run(2 * time.Minute)
		}
		f.expectEvicted(everyone, 0, 0)
	})
}

func TestTheGuardHoldsOnlyTheGroupThatSwitchedItOn(t *testing.T) {
	simulateTimedFleet(t, []int{20, 1, 3, 20}, eurekaTimings, func(f *fleet) {
		f.stop(inApps("0"))
		f.run(3 * time.Minute)
		f.stop(inApps("1"))
		f.run(3 * time.Minute)
		f.kill(inApps("2"))
		f.run(3 * time.Minute)
		f.expectHeld(20, NoneRenewing)
		f.expectEvicted(inApps("1", "2"), 0, 0)
	})
}

func TestEachNewRegistrationReplacesAHeldLease(t *testing.T) {
	simulateTimedFleet(t, []int{24}, eurekaTimings, func(f *fleet) {
		f.kill(func(m *member) bool { return m.n >= 4 })
		f.run(3 * time.Minute)
		f.expectHeld(20, FewRenewing)
		for n := range 5 {
			in := timed(instance("0", fmt.Sprint("new-", n)), 30*s, 90*s)
			f.add(in)
			f.members = append(f.members, &member{Instance: in})
		}
		f.run(time.Minute)
		f.expectHeld(15, FewRenewing)
	})
}

func TestANodeThatCannotHearItsClusterEmptiesNoService(t *testing.T) {
	simulateTimedFleet(t, []int{1, 2, 1}, eurekaTimings, func(f *fleet) {
		spare := func(m *member) bool { return m.App == "1" && m.n == 0 }
		f.SetCutOff(true)
		f.stop(inApps("0"))
		f.stop(spare)
		f.run(20 * time.Minute)
		f.expectHeld(1, NodeIsolated)
		f.expectEvicted(spare, 0, 0)
		f.SetCutOff(false)
		f.run(3 * time.Minute)
		if f.Len() != 2 {
			f.t.Errorf("%d leases are left once the node hears its cluster, want 2", f.Len())
		}
	})
}

func TestReleaseEvictsWhatIsHeld(t *testing.T) {
	simulateFleet(t, mixedSizes, func(f *fleet) {
		f.stop(everyone)
		f.run(2 * time.Minute)
		if evicted := f.Release(Origin{Source: FromOperator}); evicted != 60 || f.Len() != 0 || f.Preservation().On {
			f.t.Errorf("released %d, leaving %d and %+v", evicted, f.Len(), f.Preservation())
		}
	})
}

func TestTheLongHoldEnds(t *testing.T) {
	preservation := DefaultPreservation()
	preservation.LongHold = time.Hour
	simulate(t, Options{Preservation: preservation}, func(r *running) {
		for n := range 10 {
			r.add(instance("a", strconv.Itoa(n)))
		}
		r.expectExpiry(NewKey("a", "0"), 90*s+time.Hour)
	})
}

func TestANodeThatRestartsCutOffKeepsShortLeases(t *testing.T) {
	simulate(t, Options{Preservation: DefaultPreservation()}, func(r *running) {
		for n := range 10 {
			in := timed(instance("a", strconv.Itoa(n)), s, time.Duration(3+30*n)*s)
			r.Apply(Record{Key: in.Key, Registration: Registration{Version: Version{Time: 1}, Instance: in}}, Origin{Source: FromStore})
		}
		if r.pass(time.Minute); r.Len() != 10 {
			r.t.Errorf("%d of 10 leases are left", r.Len())
		}
	})
}

func TestAMassDeathBetweenTwoRoundsOfHeartbeatsIsNoPartition(t *testing.T) {
	simulate(t, Options{Preservation: DefaultPreservation()}, func(r *running) {
		keys := []Key{r.add(instance("a", "dead")), r.add(instance("a", "alive"))}
		for n := range 20 {
			keys = append(keys, r.add(instance("b", strconv.Itoa(n))))
		}
		for _, key := range keys {
			r.Renew(key, client)
		}
		for range 2 {
			r.pass(30 * s)
			r.Renew(keys[1], client)
		}
		r.expectExpiry(keys[0], 30*s)
	})
}
