package server

import (
	"context"

	"github.com/rollcall-mesh/rollcall/internal/saved"
)

// hostsPerSecond limits, in bytes, what DNS answers that keep changing add to etcd's history.
const hostsPerSecond = 16 << 10

// keep writes a value for as long as the node runs, and once more after every task has stopped.
func (n *node) keep(slot saved.Slot) *saved.Value {
	value := saved.New(slot, n.log)
	n.kept = append(n.kept, value)
	n.spawn(value.Run)
	n.onClose(value.Flush)
	return value
}

// rewriteKept puts back what etcd lost if it was wiped or restored.
func (n *node) rewriteKept() {
	for _, value := range n.kept {
		value.Rewrite()
	}
}

// keepHosts makes the addresses of host names outlast a restart. They are only a cache, so a value that cannot be
// read is replaced.
func (n *node) keepHosts() {
	slot, err := n.slot("hosts")
	if err != nil {
		return // a mirror with no data directory, which has been logged
	}
	hosts := n.keep(slot)
	hosts.BytesPerSecond = hostsPerSecond
	n.catalog.OnHostsChange(hosts.Rewrite)
	recall := func(ctx context.Context) {
		_ = hosts.Recall(ctx, "the remembered addresses of host names", n.catalog.RecallHosts)
		if ctx.Err() == nil {
			hosts.Set(n.catalog.Hosts)
		}
	}
	if n.backend.dir != "" {
		recall(context.Background())
		return
	}
	// A node takes registrations while etcd is down, so only its reads wait.
	release := n.gate.Hold("reading the addresses of host names from etcd")
	n.spawn(func(ctx context.Context) {
		defer release()
		if n.gate.AwaitRegistry(ctx) {
			recall(ctx)
		}
	})
}
