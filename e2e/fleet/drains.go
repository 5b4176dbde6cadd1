package fleet

import (
	"net/http"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// ADrainOutlastsItsLease drains an instance, and then does all that could be mistaken for the end of the drain: a
// pause past the lease, a restart of every node, and, with several nodes, a partition in which it fails over.
func ADrainOutlastsItsLease(t harness.T, f Fleet) {
	t.Helper()
	f.Start()
	first := f.Nodes[0].Eureka()
	instance := harness.Instance{App: "orders", Addr: harness.FreeAddr(t), Interval: time.Second, Duration: shortLease}
	first.Register(harness.Instance{App: "other", Addr: harness.FreeAddr(t)})
	lease := first.Register(instance)
	await := func(status string) {
		t.Helper()
		harness.Eventually(t, func() error { return f.HaveStatus(lease.ID, status) })
	}
	lease.Override("OUT_OF_SERVICE")
	await("OUT_OF_SERVICE")

	lease.Pause()
	await(harness.Absent)
	for _, node := range f.Nodes {
		node.Stop()
	}
	f.Start()
	harness.Must(t, f.HaveStatus(lease.ID, harness.Absent))
	lease.Resume()
	await("OUT_OF_SERVICE")

	if len(f.Nodes) > 1 {
		other := f.Nodes[1].Eureka()
		f.Isolate(0)
		harness.Eventually(t, func() error { return other.HasStatus(lease.ID, harness.Absent) })
		lease.Pause()
		lease = other.Register(instance)
		harness.Must(t, other.HasStatus(lease.ID, "OUT_OF_SERVICE"))
		f.Heal(0)
		await("OUT_OF_SERVICE")
	}

	lease.Pause()
	await(harness.Absent)
	harness.Must(t, first.Do(http.MethodDelete, lease.Path()+"/status", "").OK())
	lease.Resume()
	await("UP")
}
