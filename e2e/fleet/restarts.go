package fleet

import (
	"errors"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// shortLease is as short as a lease can be that a busy machine does not end.
const shortLease = 5 * time.Second

// SurvivesRestarts takes each node away in turn, under load and for longer than a lease. No request through Envoy
// may fail, nothing alive may be evicted, and proxies must go on getting changes from the other nodes.
func SurvivesRestarts(t harness.T, f Fleet) {
	t.Helper()
	f.Start()
	var servers, addrs []string
	var leases []*harness.Lease
	for i, node := range f.Nodes {
		backend := harness.StartBackend(t, node.EurekaAddr)
		instance := harness.Instance{App: "orders", Addr: backend.Addr, Interval: time.Second, Duration: shortLease}
		servers, addrs, leases = append(servers, node.XDSAddr), append(addrs, backend.Addr), append(leases, f.Eureka(t, i).Register(instance))
	}
	for _, lease := range leases {
		harness.Eventually(t, func() error { return f.HaveStatus(lease.ID, "UP") })
	}
	var proxies []*harness.Envoy
	var loads []*harness.Load
	for _, variant := range harness.Variants {
		proxy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: servers, Variant: variant})
		proxy.WaitHosts("orders", addrs...)
		proxy.WaitRoute("orders")
		proxies, loads = append(proxies, proxy), append(loads, harness.StartLoad(t, proxy.Request("orders", "/")))
	}
	hostsHold := func() (err error) {
		for _, proxy := range proxies {
			err = errors.Join(err, proxy.HasHosts("orders", addrs...))
		}
		return err
	}

	const changes = `^cluster\.orders\.membership_change$`
	before := proxies[0].Stat(changes) + proxies[1].Stat(changes)
	probe := harness.StartBackend(t, "probe")
	for i, node := range f.Nodes {
		if i == 1 {
			node.Stop()
		} else {
			node.Kill()
		}
		lease := f.Eureka(t, i).Register(harness.Instance{App: "probe", Addr: probe.Addr})
		for _, proxy := range proxies {
			proxy.WaitHosts("probe", probe.Addr)
		}
		harness.Consistently(t, shortLease+time.Second, hostsHold)

		node.Start()
		harness.Must(t, node.Eureka().HasStatus(lease.ID, "UP")) // it synced before it served
		lease.Cancel()
		for _, proxy := range proxies {
			proxy.WaitHosts("probe")
		}
		harness.Eventually(t, func() error { return f.HaveStatus(lease.ID, harness.Absent) })
	}

	for _, load := range loads {
		load.Next(20)
		harness.Must(t, load.Stop().OK())
	}
	if after := proxies[0].Stat(changes) + proxies[1].Stat(changes); after != before {
		t.Errorf("the proxies saw the hosts of orders change %d times", after-before)
	}
	for _, lease := range leases {
		harness.Must(t, f.HaveStatus(lease.ID, "UP"))
		if n := lease.Reregistrations(); n > 0 {
			t.Errorf("%s was alive, and had to register again %d times", lease.ID, n)
		}
	}
}
