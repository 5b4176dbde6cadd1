package mainjob

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestTrafficFollowsRegisterCancelAndOverride(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		a, _ := m.add(t, "ORDERS", "a")
		b, leaseB := m.add(t, "ORDERS", "b")
		c, leaseC := m.add(t, "ORDERS", "c")
		m.expectTraffic(t, "orders", a, b, c)
		load := harness.StartLoad(t, m.envoy.Request("orders", "/"))

		leaseC.Cancel()
		m.expectTraffic(t, "orders", a, b)

		leaseB.Override("OUT_OF_SERVICE")
		m.expectTraffic(t, "orders", a)

		leaseB.RemoveOverride()
		m.expectTraffic(t, "orders", a, b)

		harness.Must(t, load.Stop().OK())
	})
}

func TestLastInstanceGoesAndReturns(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		backend, lease := m.add(t, "orders", "only")
		m.expectTraffic(t, "orders", backend)

		lease.Cancel()
		m.envoy.WaitHosts("orders")
		harness.Must(t, m.envoy.Get("orders", "/").HasStatus(http.StatusServiceUnavailable))

		m.eureka.Register(lease.Instance)
		m.expectTraffic(t, "orders", backend)
	})
}

func TestNewServiceGoesFromUnknownToAnswering(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		old, _ := m.add(t, "old", "old")
		m.expectTraffic(t, "old", old)
		load := harness.StartLoad(t, m.envoy.Request("old", "/"))

		// Services arrive four at once, so that their updates overlap.
		for round := range 6 {
			var callers sync.WaitGroup
			for i := range 4 {
				name := fmt.Sprintf("new-%d-%d", round, i)
				instance := harness.Instance{App: name, Addr: harness.StartBackend(t, name).Addr}
				callers.Go(func() {
					if err := m.registerAndCall(instance); err != nil {
						t.Errorf("%s: %v", name, err)
					}
				})
			}
			callers.Wait()
		}
		harness.Must(t, load.Stop().OK())
	})
}

// registerAndCall calls a service without a pause from the moment it registers
// until it answers. Before that, the only right reply is that it is unknown.
func (m mesh) registerAndCall(instance harness.Instance) error {
	registered := make(chan error, 1)
	go func() { registered <- m.eureka.Post(instance).OK() }()
	for start := time.Now(); time.Since(start) < harness.Patience; {
		reply := m.envoy.Get(instance.App, "/")
		if reply.Backend() == instance.App {
			return <-registered
		}
		if err := isUnknownService(reply); err != nil {
			return err
		}
	}
	return fmt.Errorf("never became routable; its registration's error: %w", <-registered)
}

func isUnknownService(reply harness.Reply) error {
	if err := reply.HasStatus(http.StatusNotFound); err != nil {
		return err
	}
	if !strings.Contains(strings.ToLower(reply.Body), "registered") {
		return fmt.Errorf("the reply %q does not say that no such service is registered", reply.Body)
	}
	return nil
}

func TestHostPicksTheService(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		harness.Must(t, isUnknownService(m.envoy.Get("orders", "/")))

		orders, _ := m.add(t, "ORDERS", "orders")
		billing, _ := m.add(t, "BILLING", "billing")
		m.expectTraffic(t, "orders", orders)
		m.expectTraffic(t, "billing", billing)

		for _, host := range []string{"ORDERS", "Orders", "orders:8080", "orders."} {
			if reply := m.envoy.Get(host, "/"); reply.Backend() != orders.Name {
				t.Errorf("Host %q was answered by %q: %v", host, reply.Backend(), reply.OK())
			}
		}
		for _, host := range []string{"order", "orders.example", "shipping"} {
			if err := isUnknownService(m.envoy.Get(host, "/")); err != nil {
				t.Errorf("Host %q: %v", host, err)
			}
		}
	})
}
