package registry

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/seed"
)

// fleet is a seeded set of clients with mixed timings, whose heartbeats a test can stop and resume.
type fleet struct {
	*running
	random  *rand.Rand
	members []*member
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
	for round := range uint64(4) {
		t.Run(fmt.Sprint("round ", round), func(t *testing.T) {
			simulate(t, Options{Preservation: DefaultPreservation()}, func(r *running) {
				f := &fleet{running: r, random: seed.Rand(round)}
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
			evicted[event.Record.Key] = event.At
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

func TestASmallRegistryEvictsOnTime(t *testing.T) {
	simulateFleet(t, []int{3, 6}, func(f *fleet) {
		f.stop(everyone)
		f.run(2 * time.Minute)
		f.expectEvicted(everyone, 0, 0)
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
