package server

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/registry/backend/peer"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// openPeers opens the node's own state, with open, and replicates it.
func (n *node) openPeers(open opener) (fill func() error, err error) {
	servers, transport, err := n.otherServers(n.settings.Peer)
	if err != nil {
		return nil, err
	}
	cluster := peer.New(peer.Options{Peers: servers, Wait: n.settings.PeerWait, Log: n.log})
	n.registryOptions.Shared, n.registryOptions.TombstoneTTL = true, peer.TombstoneTTL
	n.vouched, n.xdsOptions.MaxGateWait = cluster.Vouched(), gateWaitInCluster
	fillOwn, err := open()
	if err != nil {
		return nil, err
	}

	// A 404 would make a client register again, which erases an operator's edits on every node.
	n.catchUpBefore(func(r *http.Request, need eureka.Need) error {
		if need.Action == eureka.Renew {
			cluster.AwaitFirstCopy(r.Context())
		}
		return nil
	})
	n.eurekaOptions.Replication = cluster.Serve
	n.eurekaOptions.Replicas = func() (replicas []eureka.Replica) {
		for _, status := range cluster.Peers() {
			replicas = append(replicas, eureka.Replica{URL: status.Server.String(), Available: status.Problem == ""})
		}
		return replicas
	}
	fleet := n.adminOptions.Cluster
	n.adminOptions.Cluster = func() admin.Cluster {
		described := admin.Cluster{Mode: admin.Peer}
		if fleet != nil {
			described = fleet()
		}
		peers := cluster.Peers()
		for _, status := range peers {
			described.Members = append(described.Members, memberOf(status.Health, status.Java, transport))
		}
		if len(peers) > 0 && !slices.ContainsFunc(peers, func(s peer.Status) bool { return s.Problem == "" }) {
			described.Problem = cmp.Or(described.Problem, "no peer can be reached")
		}
		return described
	}
	return func() error {
		if err := fillOwn(); err != nil {
			return err
		}
		cluster.Attach(peer.Local{Registry: n.registry, Gate: &n.gate, Downtime: n.downtime, Loaded: n.loaded})
		n.spawn(cluster.Run)
		return nil
	}, nil
}
