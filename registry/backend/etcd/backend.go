package etcd

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// rejoinTime is how long running nodes get to refill a prefix that a node finds new, before it warms up.
const rejoinTime = 3 * time.Second

const newPrefix = "the prefix in etcd is new, and waits to be filled by other nodes or by a warm-up"

// errNotLoaded sends a client to another node. A 404 would make it register with one that the fleet cannot see.
var errNotLoaded = errors.New("waiting to load the registry from etcd")

// Backend is a Fleet as a registry.Backend.
//
// It loads in the background, so a node can start while etcd is down. It is synced once the prefix is marked
// complete. On a new prefix it is unconfirmed, and sets that mark when the gate takes its copy for complete.
type Backend struct {
	*Fleet
	gate   *readiness.Gate
	source *readiness.Source
}

// ServedUntil is now, since the fleet's other nodes have been serving.
func (*Backend) ServedUntil() time.Time { return time.Now() }

// Attach leaves the loading to Run.
func (b *Backend) Attach(reg *registry.Registry, gate *readiness.Gate) registry.Load {
	b.gate, b.source = gate, gate.AddSource(errNotLoaded.Error())
	b.Fleet.Attach(reg)
	return registry.Load{Done: b.Loaded()}
}

// Run is Fleet.Run, with reports to the gate.
func (b *Backend) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var reporting sync.WaitGroup
	defer reporting.Wait()
	defer stop()
	reporting.Go(func() { b.reportReadiness(ctx) })
	return b.Fleet.Run(ctx)
}

func (b *Backend) reportReadiness(ctx context.Context) {
	if !wait.Until(ctx, b.Loaded()) {
		return
	}
	b.source.Loading(newPrefix)
	// Only the mark shows that all which this node has been sent is in etcd, and that it has the others' too.
	release := b.gate.Hold(newPrefix)
	rejoining, cancel := context.WithTimeout(ctx, min(rejoinTime, b.gate.WarmUp))
	defer cancel()
	wait.Until(rejoining, b.Complete())
	if !wait.Closed(b.Complete()) && ctx.Err() == nil {
		b.source.Unconfirmed(readiness.Doubt{
			Reason: "the prefix in etcd is new, and a fleet can reach this address",
			Record: func(complete bool) {
				if complete {
					b.MarkComplete()
				}
			},
		})
	}
	if wait.Until(ctx, b.Complete()) {
		b.source.Synced()
		release()
	}
}

// CatchUp refuses a write to an instance that may be in etcd, until that has been loaded.
func (b *Backend) CatchUp(ctx context.Context, missing bool) error {
	if missing && !wait.Closed(b.Loaded()) {
		return errNotLoaded
	}
	b.Fleet.CatchUp(ctx)
	return nil
}

// Status lists the nodes that report to the prefix.
func (b *Backend) Status() registry.BackendStatus {
	fleet := b.Fleet.Status()
	status := registry.BackendStatus{Mode: "etcd", Problem: fleet.Problem, SyncedAt: fleet.SyncedAt}
	for _, m := range fleet.Members {
		status.Members = append(status.Members, registry.Member{Name: m.Name, URL: m.URL, Key: m.Key, Problem: m.Problem, LastContact: m.LastContact})
	}
	return status
}
