package server

import (
	"context"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry/backend/etcd"
)

const waitingForEtcd = "waiting to load the registry from etcd"

// rejoinTime is how long running nodes get to refill a prefix that a node on loopback finds empty.
const rejoinTime = 3 * time.Second

// withholdUntilComplete keeps the gate closed until the node has loaded a view that some node vouches for.
func (n *node) withholdUntilComplete(fleet *etcd.Fleet) {
	loading := n.gate.Hold(waitingForEtcd)
	// Signs are everyday events in a fleet, so they count only if the prefix turns out to be new.
	signs := make(chan string, 1)
	n.gate.OnEarlierLife(func(sign string) {
		if readiness.IsProof(sign) {
			select {
			case signs <- sign:
			default:
			}
		}
	})
	n.spawn(func(ctx context.Context) {
		if !wait.Until(ctx, fleet.Loaded()) {
			return
		}
		filling := n.gate.Hold("the prefix in etcd is new, and waits to be filled by other nodes or by a warm-up")
		loading()
		if !wait.Closed(fleet.Complete()) && n.settings.WarmUp > 0 {
			n.warmUpFleet(ctx, fleet, signs)
		}
		if ctx.Err() == nil {
			fleet.Vouch()
		}
		if wait.Until(ctx, fleet.Complete()) {
			filling()
		}
	})
}

// warmUpFleet returns early if another node or a peer supplies the view.
func (n *node) warmUpFleet(ctx context.Context, fleet *etcd.Fleet, signs <-chan string) {
	vouched := make(chan struct{})
	go func() {
		select {
		case <-ctx.Done():
			return
		case <-fleet.Complete():
		case <-n.vouched:
		}
		close(vouched)
	}()
	because := "the prefix in etcd is new, and a fleet can reach this address"
	if n.onLoopback() {
		select {
		case because = <-signs:
		case <-time.After(rejoinTime):
			return
		case <-vouched:
			return
		case <-ctx.Done():
			return
		}
	}
	readiness.Begin(&n.gate, n.registry, readiness.Options{Limit: n.settings.WarmUp, Because: because, Vouched: vouched, Log: n.log}).Run(ctx)
}
