package peer

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// Over returns a backend that keeps the registry in own, and replicates it with the peers.
func (c *Cluster) Over(own registry.Backend) registry.Backend { return backend{own, c} }

type backend struct {
	registry.Backend
	cluster *Cluster
}

func (b backend) Configure(options *registry.Options) {
	b.Backend.Configure(options)
	options.Shared, options.TombstoneTTL = true, max(options.TombstoneTTL, TombstoneTTL)
}

func (b backend) Attach(reg *registry.Registry, gate *readiness.Gate) registry.Load {
	load := b.Backend.Attach(reg, gate)
	b.cluster.Attach(Local{Registry: reg, Gate: gate, Downtime: load.Downtime, Loaded: load.Done})
	return load
}

func (b backend) Run(ctx context.Context) error {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return b.Backend.Run(ctx) })
	b.cluster.Run(ctx)
	return both.Wait()
}

// CatchUp lets a starting node copy its peers before it answers 404. That would make a client register again,
// which erases an operator's edits on every node.
func (b backend) CatchUp(ctx context.Context, missing bool) error {
	err := b.Backend.CatchUp(ctx, missing)
	if err == nil && missing {
		b.cluster.AwaitFirstCopy(ctx)
	}
	return err
}

func (b backend) Status() registry.BackendStatus {
	status, peers := b.Backend.Status(), b.cluster.Peers()
	if status.Store != nil {
		status.Mode = "peer" // an etcd fleet that also has peers keeps its name
	}
	for _, p := range peers {
		status.Members = append(status.Members, registry.Member{
			URL: p.Server.Root(), User: p.Server.User(), Foreign: p.Java, LastContact: p.LastContact,
			Problem: cmp.Or(p.Problem, b.cluster.Registry.ClockProblem(p.Server.Root())),
		})
	}
	if cutOff(peers) {
		status.Problem = cmp.Or(status.Problem, "no peer can be reached")
	}
	status.Problem = cmp.Or(status.Problem, b.cluster.refusals.Problem())
	return status
}

// Replicas lists the peers for Eureka's status route.
func (c *Cluster) Replicas() (replicas []eureka.Replica) {
	for _, p := range c.Peers() {
		replicas = append(replicas, eureka.Replica{URL: p.Server.String(), Available: p.Problem == ""})
	}
	return replicas
}
