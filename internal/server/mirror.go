package server

import (
	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/registry/backend/mirror"
)

// openMirror fills the registry from another Eureka server, and passes writes on to it.
func (n *node) openMirror() (fill func() error, err error) {
	servers, _, err := n.otherServers(n.settings.Mirror)
	if err != nil {
		return nil, err
	}
	m := mirror.New(mirror.Options{
		Servers: servers, Interval: n.settings.MirrorInterval, ReconcileInterval: n.settings.MirrorReconcileInterval, Log: n.log,
	})
	n.registryOptions.NoLeases, n.xdsOptions.MaxGateWait = true, gateWaitInCluster
	n.eurekaOptions.Forward, n.adminOptions.Writer, n.vouched = m.Forward, m, m.Vouched()
	n.deaf = m.OutOfTouch
	n.adminOptions.Cluster = func() admin.Cluster {
		status := m.Status()
		cluster := admin.Cluster{Mode: admin.Mirror, Problem: status.Problem, SyncedAt: status.SyncedAt}
		for _, server := range status.Servers {
			cluster.Members = append(cluster.Members, memberOf(server, true, nil))
		}
		return cluster
	}
	return func() error {
		m.Attach(n.registry, &n.gate)
		because := "the mirrored server's registry is empty, as it is just after a restart"
		if n.onLoopback() {
			because = ""
		}
		n.warmUp(because, func(bool) {})
		n.spawn(m.Run)
		return nil
	}, nil
}
