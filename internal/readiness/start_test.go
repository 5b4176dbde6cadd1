package readiness

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
)

const heartbeatSign = "a heartbeat for an unknown lease"

// arrival is a sign of an earlier life or, without one, a registration. Its times are in seconds.
type arrival struct {
	at       int
	sign     string
	instance string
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
		because  string
		arrivals []arrival
		// The gate is closed from one second to another; both are 0 if it never is.
		from, to int
	}{
		"one default interval after the first contact": {"exposed", trickle(1, 29), 0, 36},
		"quick instances do not speak for slow ones":   {"exposed", []arrival{{at: 1, interval: 1}}, 0, 36},
		"a longer interval extends it":                 {"exposed", []arrival{{at: 1}, {at: 20, interval: 60}}, 0, 71},
		"traffic that is routed here late":             {"exposed", []arrival{{at: 40}}, 0, 75},
		"stragglers extend it":                         {"exposed", trickle(1, 45), 0, 50},
		"a repeated registration does not":             {"exposed", []arrival{{at: 1, instance: "a"}, {at: 35, instance: "a"}}, 0, 36},
		"endless churn meets the limit":                {"exposed", trickle(1, 120), 0, 90},
		"nobody comes":                                 {"exposed", nil, 0, 90},
		"proxies say nothing of the Eureka port":       {"exposed", []arrival{{at: 1, sign: SignProxy}}, 0, 90},

		"a first start on loopback":         {"", trickle(1, 9), 0, 0},
		"a heartbeat from an earlier life":  {"", []arrival{{at: 3, sign: heartbeatSign}, {at: 4}}, 3, 35},
		"a stray heartbeat on a used node":  {"", []arrival{{at: 1}, {at: 3, sign: heartbeatSign}}, 0, 0},
		"a proxy counts even on a used one": {"", []arrival{{at: 1}, {at: 3, sign: SignProxy}}, 3, 35},
		"so does a client library":          {"", []arrival{{at: 1}, {at: 3, sign: SignClient}}, 3, 35},
		"a sign after everyone had a turn":  {"", []arrival{{at: 36, sign: SignProxy}}, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var gate Gate
				var trusted atomic.Bool
				reg := registry.New(registry.Options{})
				w := Begin(&gate, reg, Options{
					Limit: DefaultLimit, Because: test.because, Trusted: trusted.Store, Log: zap.NewNop(),
				})
				go reg.Run(t.Context())
				go w.Run(t.Context())
				for second := range 125 {
					synctest.Wait()
					if i := slices.IndexFunc(test.arrivals, func(a arrival) bool { return a.at == second }); i >= 0 {
						test.arrivals[i].happen(t, &gate, reg)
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

func (a arrival) happen(t *testing.T, gate *Gate, reg *registry.Registry) {
	if a.sign != "" {
		gate.SawEarlierLife(a.sign)
		return
	}
	if a.instance == "" {
		a.instance = fmt.Sprint(a.at)
	}
	instance := &registry.Instance{Key: registry.NewKey("app", a.instance), RenewalInterval: time.Duration(a.interval) * time.Second}
	if err := reg.Register(t.Context(), instance, "", registry.Origin{Source: registry.FromClient}); err != nil {
		t.Fatal(err)
	}
}

func TestTimeInWhichNothingCanBeHeardDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate Gate
		began := time.Now()
		deaf := func() bool { return time.Since(began) <= time.Hour }
		Begin(&gate, registry.New(registry.Options{}), Options{Limit: DefaultLimit, Because: "empty", Deaf: deaf, Log: zap.NewNop()}).Run(t.Context())
		if took := time.Since(began); took != time.Hour+DefaultLimit || !gate.Ready() {
			t.Errorf("after %v ready is %v", took, gate.Ready())
		}
	})
}

func TestStoppingInMidWarmUpOpensNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate Gate
		trusted := true
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		Begin(&gate, registry.New(registry.Options{}), Options{
			Limit: DefaultLimit, Because: "exposed", Trusted: func(now bool) { trusted = now }, Log: zap.NewNop(),
		}).Run(ctx)
		if gate.Ready() || trusted {
			t.Errorf("ready is %v and trusted %v", gate.Ready(), trusted)
		}
	})
}
