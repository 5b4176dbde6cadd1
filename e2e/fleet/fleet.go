// Package fleet holds the scenarios that any cluster of Rollcall nodes must pass, however they share their state.
package fleet

import (
	"fmt"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Fleet is a cluster that has not been started. Each scenario needs one of its own.
type Fleet struct {
	// Nodes are killed and started again with the arguments that they have.
	Nodes []*harness.Server
	// Isolate cuts a node off from the rest of the cluster, but not from clients. Heal undoes it.
	Isolate, Heal func(node int)
}

// Start starts every node at once, and waits until all are ready.
func (f Fleet) Start() {
	for _, node := range f.Nodes {
		node.Launch()
	}
	for _, node := range f.Nodes {
		node.WaitReady()
	}
}

// Eureka returns a client that prefers one node and fails over to the others.
func (f Fleet) Eureka(t harness.T, preferred int) *harness.Eureka {
	var urls []string
	for i := range f.Nodes {
		urls = append(urls, f.Nodes[(preferred+i)%len(f.Nodes)].EurekaURL())
	}
	return harness.NewEureka(t, urls...)
}

// HaveStatus returns nil if every node lists an instance with the status.
func (f Fleet) HaveStatus(id, status string) error {
	for _, node := range f.Nodes {
		if err := node.Eureka().HasStatus(id, status); err != nil {
			return fmt.Errorf("%s: %w", node.EurekaAddr, err)
		}
	}
	return nil
}

// WritesReachEveryProxy makes each kind of write on each node, and watches for it in an Envoy on every node.
func WritesReachEveryProxy(t harness.T, f Fleet) {
	t.Helper()
	f.Start()
	var proxies []*harness.Envoy
	for i, node := range f.Nodes {
		options := harness.EnvoyOptions{XDS: []string{node.XDSAddr}, Variant: harness.Variants[i%len(harness.Variants)]}
		proxies = append(proxies, harness.StartEnvoy(t, options))
	}
	everyProxyHas := func(addrs ...string) {
		t.Helper()
		for _, proxy := range proxies {
			proxy.WaitHosts("orders", addrs...)
		}
	}
	backend := harness.StartBackend(t, "orders")
	for i, node := range f.Nodes {
		lease := node.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr})
		everyProxyHas(backend.Addr)
		for _, proxy := range proxies {
			proxy.WaitRoute("orders")
		}
		next := f.Nodes[(i+1)%len(f.Nodes)].Eureka()
		harness.Must(t, next.Do("PUT", lease.Path()+"/status?value=OUT_OF_SERVICE", "").OK())
		everyProxyHas()
		lease.RemoveOverride()
		everyProxyHas(backend.Addr)
		lease.SetStatus("DOWN")
		everyProxyHas()
		lease.SetStatus("UP")
		everyProxyHas(backend.Addr)
		lease.Cancel()
		everyProxyHas()
	}

	lease := f.Nodes[0].Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr, Interval: time.Second, Duration: shortLease})
	everyProxyHas(backend.Addr)
	lease.Pause()
	everyProxyHas()
	harness.Consistently(t, shortLease, func() error { return f.HaveStatus(lease.ID, harness.Absent) })
}
