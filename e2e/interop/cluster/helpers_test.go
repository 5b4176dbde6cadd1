//go:build interop

// Package cluster_test puts Rollcall beside real Java Eureka nodes: as a peer that replaces them, as an etcd fleet, and as a
// mirror. No call may fail, drains must survive a restart of either kind of node, and no write may loop.
package cluster_test

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

const drained = "OUT_OF_SERVICE"

// newJava returns a server that shows writes at once, and that does not hold leases unless the properties say so.
func newJava(t harness.T, properties ...string) *programs.EurekaServer {
	t.Helper()
	defaults := []string{
		"eureka.server.enable-self-preservation=false",
		// A write that lands while Java is encoding a list leaves that list in its cache, by default for 3 minutes.
		"eureka.server.response-cache-auto-expiration-in-seconds=2",
	}
	return programs.NewEurekaServer(t, slices.Concat(programs.QuickEureka, defaults, properties)...)
}

// beating is an instance that renews every second. Java gives it 5 s after it registers, and 10 s after a heartbeat.
func beating(t harness.T, app string) harness.Instance {
	return harness.Instance{App: app, Addr: harness.StartBackend(t, app).Addr, Interval: time.Second, Duration: 5 * time.Second}
}

// servers are the nodes of a cluster, of either kind.
type servers []*harness.Eureka

func (s servers) haveStatus(id, status string) error {
	for _, server := range s {
		if err := server.HasStatus(id, status); err != nil {
			return fmt.Errorf("%s: %w", server.URLs[0], err)
		}
	}
	return nil
}

func (s servers) await(t harness.T, id, status string) {
	t.Helper()
	harness.Eventually(t, func() error { return s.haveStatus(id, status) })
}

// exchangeWrites registers an instance at one server, operates on it at another, and waits for each step on all.
func (s servers) exchangeWrites(t harness.T, home, operator *harness.Eureka) {
	t.Helper()
	instance := beating(t, "exchanged")
	instance.Duration = time.Minute // so that only a replicated cancel can end it in time
	lease := home.Register(instance)
	s.await(t, lease.ID, "UP")

	harness.Must(t, operator.Do(http.MethodPut, lease.Path()+"/metadata?weight=7", "").OK())
	harness.Eventually(t, func() error {
		for _, server := range s {
			if listed, err := server.Instances(); err != nil || listed[lease.ID].Metadata["weight"] != "7" {
				return fmt.Errorf("%s has metadata %v (error: %w)", server.URLs[0], listed[lease.ID].Metadata, err)
			}
		}
		return nil
	})

	harness.Must(t, operator.Do(http.MethodPut, lease.Path()+"/status?value="+drained, "").OK())
	s.await(t, lease.ID, drained)
	lease.SetStatus("DOWN")
	s.await(t, lease.ID, "DOWN")
	lease.SetStatus("UP")
	s.await(t, lease.ID, drained)
	harness.Must(t, operator.Do(http.MethodDelete, lease.Path()+"/status", "").OK())
	s.await(t, lease.ID, "UP")

	lease.Cancel()
	harness.Within(t, instance.Duration/2, func() error { return s.haveStatus(lease.ID, harness.Absent) })
}
