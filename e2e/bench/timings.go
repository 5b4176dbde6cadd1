//go:build interop && linux

package main

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// springDefaults undoes the short timings that the tests give a Spring service.
var springDefaults = []string{
	"eureka.client.registry-fetch-interval-seconds=30",
	"eureka.instance.lease-renewal-interval-in-seconds=30",
	"eureka.instance.lease-expiration-duration-in-seconds=90",
	"spring.cloud.loadbalancer.cache.ttl=35s",
}

// departures is a registry, a caller that follows it, and one-instance services that are about to leave.
// Their backends keep answering, so every attempt to call one shows.
type departures struct {
	cancelling, crashing []*harness.Lease
	call                 func(service string) harness.Reply
	// pause is the time between calls.
	pause time.Duration
}

func (b *bench) newDepartures(registry *harness.Eureka) *departures {
	d := &departures{}
	register := func(kind string, i int) *harness.Lease {
		addr, interval := harness.StartBackend(b, "backend").Addr, max(b.seconds(30), time.Second)
		return registry.Register(harness.Instance{App: fmt.Sprint(kind, "-", i), Addr: addr, Interval: interval, Duration: 3 * interval})
	}
	for i := range b.repeats {
		d.cancelling, d.crashing = append(d.cancelling, register("cancelling", i)), append(d.crashing, register("crashing", i))
	}
	// Enough that neither server takes the crashes for a partition.
	for i := range 20 * b.repeats {
		register("bystander", i)
	}
	return d
}

func (d *departures) awaitRoutes(t harness.T) {
	for _, lease := range append(d.cancelling, d.crashing...) {
		harness.Within(t, 3*harness.Patience, func() error { return d.call(lease.App).OK() })
	}
}

// untilGone calls a service until a call no longer reaches it, and returns when that one ended.
func (d *departures) untilGone(t harness.T, service string) time.Time {
	for more := load.For(8 * time.Minute); d.call(service).OK() == nil; time.Sleep(d.pause) {
		if !more(1) {
			t.Fatalf("%s is still being called", service)
		}
	}
	return time.Now()
}

// cancel times each cancel. They are spread over time, so that they meet the caches at different ages.
func (d *departures) cancel(t harness.T, apart time.Duration) report.Series {
	var took samples
	var group sync.WaitGroup
	for _, lease := range d.cancelling {
		time.Sleep(apart)
		start := time.Now()
		group.Go(lease.Cancel)
		group.Go(func() { took.add(d.untilGone(t, lease.App).Sub(start)) })
	}
	group.Wait()
	return took.Series
}

// crash stops each lease's heartbeats just after one, and times how long calls go on after its deadline.
func (d *departures) crash(t harness.T, apart time.Duration) report.Series {
	var late samples
	var group sync.WaitGroup
	for _, lease := range d.crashing {
		time.Sleep(apart)
		harness.Must(t, lease.Renew().OK())
		deadline, _ := lease.Pause()
		group.Go(func() {
			time.Sleep(time.Until(deadline) - lease.Interval/10)
			if d.call(lease.App).OK() != nil && time.Now().Before(deadline) {
				t.Errorf("%s was gone before its deadline", lease.App)
			}
			time.Sleep(time.Until(deadline))
			late.add(d.untilGone(t, lease.App).Sub(deadline))
		})
	}
	group.Wait()
	return late.Series
}

func (b *bench) timings() {
	rollcall := b.newRollcall().Start()
	ours := b.newDepartures(rollcall.Eureka())
	envoy := harness.StartEnvoy(b, harness.EnvoyOptions{XDS: []string{rollcall.XDSAddr}})
	ours.call = func(service string) harness.Reply { return envoy.Get(service, "/") }
	ours.awaitRoutes(b)
	cancel := report.Line{Work: "Cancel, until a caller stops calling", Unit: report.Seconds, Peer: "Eureka and Spring", Times: 1000}
	crash := report.Line{Work: "Crash: calls go on after the lease's deadline for", Unit: report.Seconds, Peer: cancel.Peer, Under: 0.2}
	cancel.Ours = ours.cancel(b, 100*time.Millisecond)

	var group sync.WaitGroup
	if b.java {
		eureka := programs.StartEurekaServer(b)
		theirs := b.newDepartures(eureka.Eureka())
		caller := programs.StartSpringService(b, programs.SpringOptions{Name: "caller", EurekaURL: eureka.EurekaURL(), Properties: springDefaults})
		theirs.call = func(service string) harness.Reply {
			reply := caller.Call(programs.RestClient, service, "/").Send()
			if reply.Status != http.StatusBadGateway { // its answer when it knows no instance
				harness.Must(b, reply.OK())
			}
			return reply
		}
		theirs.pause = time.Second
		theirs.awaitRoutes(b)
		apart := time.Minute / time.Duration(b.repeats)
		group.Go(func() { cancel.Theirs = theirs.cancel(b, apart) })
		group.Go(func() { crash.Theirs = theirs.crash(b, apart) })
	}
	b.background.Go(func() {
		// Leases that stop within an interval and a quarter of each other are held, since their backends still answer.
		crash.Ours = ours.crash(b, b.seconds(40))
		group.Wait()
		b.add(cancel, crash)
	})
}
