package readiness

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	heartbeat = Evidence{What: "a heartbeat for an unknown lease"}
	proxy     = Evidence{What: "a proxy", Conclusive: true}
)

// arrival is evidence of lost state or, without any, a new instance. Its times are in seconds.
type arrival struct {
	at       int
	evidence Evidence
	interval int
}

func TestWarmUp(t *testing.T) {
	trickle := func(from, to int) (arrivals []arrival) {
		for at := from; at <= to; at += 2 {
			arrivals = append(arrivals, arrival{at: at})
		}
		return arrivals
	}
	for name, test := range map[string]struct {
		loopback bool
		arrivals []arrival
		// The gate is closed from one second to another; both are 0 if it never is.
		from, to int
	}{
		"one default interval after the first contact": {false, trickle(1, 29), 0, 36},
		"quick instances do not speak for slow ones":   {false, []arrival{{at: 1, interval: 1}}, 0, 36},
		"a longer interval extends it":                 {false, []arrival{{at: 1}, {at: 20, interval: 60}}, 0, 71},
		"traffic that is routed here late":             {false, []arrival{{at: 40}}, 0, 75},
		"stragglers extend it":                         {false, trickle(1, 45), 0, 50},
		"endless churn meets the limit":                {false, trickle(1, 120), 0, 90},
		"nobody comes":                                 {false, nil, 0, 90},
		"proxies say nothing of the Eureka port":       {false, []arrival{{at: 1, evidence: proxy}}, 0, 90},

		"a first start on loopback":          {true, trickle(1, 9), 0, 0},
		"a heartbeat from an earlier run":    {true, []arrival{{at: 3, evidence: heartbeat}, {at: 4}}, 3, 39},
		"a stray heartbeat on a used node":   {true, []arrival{{at: 1}, {at: 3, evidence: heartbeat}}, 0, 0},
		"a proxy counts even on a used one":  {true, []arrival{{at: 1}, {at: 3, evidence: proxy}}, 3, 36},
		"evidence after everyone had a turn": {true, []arrival{{at: 1}, {at: 37, evidence: proxy}}, 0, 0},
		"a proxy, and nobody comes":          {true, []arrival{{at: 3, evidence: proxy}}, 3, 90},
		"a proxy, and a late fleet":          {true, []arrival{{at: 3, evidence: proxy}, {at: 40}}, 3, 75},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var trusted atomic.Bool
				gate := Gate{WarmUp: DefaultLimit, Loopback: test.loopback}
				gate.AddSource("loading").Unconfirmed(Doubt{Reason: "empty", Record: trusted.Store})
				go gate.Run(t.Context())
				for second := range 125 {
					synctest.Wait()
					if i := slices.IndexFunc(test.arrivals, func(a arrival) bool { return a.at == second }); i >= 0 {
						test.arrivals[i].happen(&gate)
					}
					if want := second < test.from || second >= test.to; gate.Ready() != want || trusted.Load() != want {
						t.Fatalf("at %d s ready is %v and trusted %v, want %v", second, gate.Ready(), trusted.Load(), want)
					}
					time.Sleep(time.Second)
				}
			})
		})
	}
}

func (a arrival) happen(gate *Gate) {
	if a.evidence.What != "" {
		gate.ReportStateLoss(a.evidence)
	} else {
		gate.NoteInstance(time.Duration(a.interval)*time.Second, true)
	}
}

func TestTimeInWhichNothingCanBeHeardDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, began := Gate{WarmUp: DefaultLimit}, time.Now()
		gate.AddSource("loading").Unconfirmed(Doubt{Reason: "empty", Unreachable: func() bool { return time.Since(began) <= time.Hour }})
		gate.Run(t.Context())
		if took := time.Since(began); took != time.Hour+DefaultLimit || !gate.Ready() {
			t.Errorf("after %v ready is %v", took, gate.Ready())
		}
	})
}

func TestStoppingInMidWarmUpOpensNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, trusted := Gate{WarmUp: DefaultLimit}, true
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		gate.AddSource("loading").Unconfirmed(Doubt{Reason: "empty", Record: func(now bool) { trusted = now }})
		gate.Run(ctx)
		if gate.Ready() || trusted {
			t.Errorf("ready is %v and trusted %v", gate.Ready(), trusted)
		}
	})
}
