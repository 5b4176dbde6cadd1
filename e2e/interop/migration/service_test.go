//go:build interop

package migration_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// instance is a backend process with a Eureka client of its own.
type instance struct {
	*harness.Backend
	process *harness.Process
	eureka  *harness.Eureka
	lease   *harness.Lease
}

type service []*instance

func startService(t harness.T, eurekaURL string, size int, registration harness.Instance) (s service) {
	t.Helper()
	for n := range size {
		i := &instance{Backend: harness.NewBackend(t, fmt.Sprint(registration.App, "-", n)), eureka: harness.NewEureka(t, eurekaURL)}
		registration.Addr = i.Addr
		i.process, i.lease = i.Spawn(), i.eureka.Register(registration)
		s = append(s, i)
	}
	return s
}

// pointAt changes each instance's defaultZone and keeps its lease, as a refresh of its configuration does.
func (s service) pointAt(eurekaURL string) {
	for _, i := range s {
		i.lease.Pause()
		i.eureka.URLs = []string{eurekaURL}
		i.lease.Resume()
	}
}

func (s service) addrs() (addrs []string) {
	for _, i := range s {
		addrs = append(addrs, i.Addr)
	}
	return addrs
}

// received returns the requests that have arrived, oldest first.
func (s service) received() (all []harness.Received) {
	for _, i := range s {
		all = append(all, i.Received()...)
	}
	slices.SortFunc(all, func(a, b harness.Received) int { return a.At.Compare(b.At) })
	return all
}

// viaEnvoy goes by a header that Envoy adds and no caller sends.
func viaEnvoy(request harness.Received) bool { return request.Header.Get("X-Rollcall-Hops") != "" }

// awaitRoute waits until each client of a group has made several calls in a row, from now on, by one route.
func (s service) awaitRoute(t harness.T, g *group, throughEnvoy bool) {
	t.Helper()
	const inARow = 5
	start := time.Now()
	harness.Within(t, 3*harness.Patience, func() error {
		runs := map[string]int{}
		for _, request := range s.received() {
			if runs[request.URI]++; request.At.Before(start) || viaEnvoy(request) != throughEnvoy {
				runs[request.URI] = 0
			}
		}
		lacking := slices.DeleteFunc(g.paths(), func(path string) bool { return runs[path] >= inARow })
		if len(lacking) > 0 {
			time.Sleep(callInterval) // reading the journals is not free
			return fmt.Errorf("through Envoy should be %v for %s", throughEnvoy, strings.Join(lacking, ", "))
		}
		return nil
	})
}

// killAndWatch kills an instance of orders, and measures how long each group goes on trying it.
func killAndWatch(t harness.T, orders service, envoy *harness.Envoy, direct, migrated *group) (outcome killOutcome) {
	t.Helper()
	const refusals = `^cluster\.orders\.upstream_cx_connect_fail$`
	victim, survivors := orders[0], orders[1:]
	victim.lease.Pause()
	victim.process.Kill()
	killed := time.Now()
	var noticed time.Time
	harness.Within(t, victim.lease.Duration+2*harness.Patience, func() error {
		if n := envoy.Stat(refusals); n > outcome.envoyAttempts {
			outcome.envoyAttempts, outcome.envoyTried, noticed = n, time.Since(killed), cmp.Or(noticed, time.Now())
		}
		// A call that was cut off makes the instance a suspect, which Envoy may then check before it dials it for a call.
		if envoy.Stat(`^cluster\.orders\.health_check\.failure$`) > 0 {
			noticed = cmp.Or(noticed, time.Now())
		}
		if err := envoy.HasHosts("orders", survivors.addrs()...); err != nil {
			return err
		}
		return direct.sees("orders", survivors.addrs()...)
	})
	// The load balancer has a cache of its own, and chooses in turn.
	harness.Eventually(t, func() error {
		calls := direct.record()
		return calls[max(len(calls)-10*len(direct.services), 0):].OK()
	})

	failed := direct.record().Since(killed).Failed()
	if len(failed) == 0 || noticed.IsZero() {
		t.Fatalf("nobody was seen to try the dead instance: %d direct failures, %d refused connections", len(failed), outcome.envoyAttempts)
	}
	outcome.directFailures, outcome.directTried = len(failed), failed[len(failed)-1].Sent.Sub(killed)
	// A request that was already on a connection to the instance may have been acted on, so it is not retried.
	outcome.migratedFailures = len(migrated.record().Failed())
	harness.Must(t, migrated.record().Since(noticed).OK())
	return outcome
}

type killOutcome struct {
	directTried, envoyTried                         time.Duration
	directFailures, migratedFailures, envoyAttempts int
}

func (o killOutcome) String() string {
	return fmt.Sprintf("the direct caller tried the dead instance for %.1f s and failed %d calls; "+
		"the sidecar last tried it after %.1f s, %d times in all, and its callers failed %d",
		o.directTried.Seconds(), o.directFailures, o.envoyTried.Seconds(), o.envoyAttempts, o.migratedFailures)
}
