package peer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	// reconcileInterval bounds how late a write is that can only come through a third node.
	reconcileInterval    = 2 * time.Second
	maxReconcileInterval = 15 * time.Second
	// bucketsPerCall keeps a reply to a few megabytes at 100,000 instances.
	bucketsPerCall = 16
)

func (l *link) sendNative(ctx context.Context, batch []task) error {
	var request push
	for _, t := range batch {
		if t.what&changeWork != 0 {
			request.Offers = append(request.Offers, l.offerOf(t.key))
		} else if ours := l.Registry.State(t.key); !ours.Lapsed {
			request.Beats = append(request.Beats, beat{summary{t.key, l.index.sum(t.key)}, ageOf(ours.Liveness)})
		}
	}
	reply, origin, err := l.push(ctx, request)
	if err != nil {
		return err
	}
	l.absorbAll(reply.Offers, origin)
	for _, fresher := range reply.Fresher {
		l.takeBeat(fresher, origin)
	}
	for _, key := range reply.Want {
		l.enqueue(task{key: key, what: sendRegistration})
	}
	return nil
}

// push also compares the peer's clock with this node's, unless the reply took too long to be dated.
func (l *link) push(ctx context.Context, request push) (pushReply, registry.Origin, error) {
	sent := time.Now()
	reply, origin, err := call[pushReply](ctx, l, pushRoute, request, sendTimeout)
	if err == nil && reply.Node != l.id && !reply.Clock.At.IsZero() && time.Since(sent) < registry.SkewTolerance/2 {
		l.Registry.CompareClock(l.server.Root(), reply.Clock)
	}
	return reply, origin, err
}

func (c *Cluster) offerOf(key registry.Key) offer {
	ours := c.Registry.State(key)
	return offer{ours.Record, ageOf(ours.Liveness)}
}

func (l *link) pullNative(ctx context.Context) error {
	for {
		began := time.Now()
		if err := l.reconcile(ctx); err != nil {
			return err
		}
		// Nodes can differ for long, as when one holds leases that the other has evicted.
		interval := min(max(reconcileInterval, 10*time.Since(began)), maxReconcileInterval)
		if !l.start.isSynced() && !l.Gate.Ready() {
			interval = linger // the peer may be about to start serving
		}
		if !wait.For(ctx, interval) {
			return ctx.Err()
		}
	}
}

// reconcile pulls the records in which the peer differs. The peer does the same, so nothing needs pushing.
func (l *link) reconcile(ctx context.Context) error {
	theirs, _, err := call[comparisonReply](ctx, l, compareRoute, comparison{}, sendTimeout)
	if err != nil {
		return err
	}
	if len(theirs.Totals) != buckets {
		return fmt.Errorf("%s summarises its registry in %d parts, not %d", l.server, len(theirs.Totals), buckets)
	}
	var differing []uint8
	for bucket, total := range l.index.allTotals() {
		if total != theirs.Totals[bucket] {
			differing = append(differing, uint8(bucket))
		}
	}
	return l.start.copyFrom(l, func() (serving bool, err error) {
		if theirs.Decisions != nil && *theirs.Decisions != l.Registry.Decisions().Sum() {
			if err := l.exchangeDecisions(ctx); err != nil {
				return false, err
			}
		}
		serving = theirs.Serving
		for some := range slices.Chunk(differing, bucketsPerCall) {
			// A balancer may send the next call to another node, or the peer may restart.
			still, err := l.pullBuckets(ctx, some)
			if err != nil {
				return false, err
			}
			serving = serving && still
		}
		return serving, nil
	})
}

func (l *link) pullBuckets(ctx context.Context, some []uint8) (serving bool, err error) {
	request := comparison{Buckets: some}
	for key, sum := range l.index.within(some) {
		request.Have = append(request.Have, summary{key, sum})
	}
	// A timeout that suits a first copy would leave a dead connection to hold up repairs.
	timeout := 2 * sendTimeout
	if !l.start.isSynced() {
		timeout = copyTimeout
	}
	reply, origin, err := call[comparisonReply](ctx, l, compareRoute, request, timeout)
	l.absorbAll(reply.Offers, origin)
	for _, o := range reply.Offers {
		if reply.Serving && o.liveness(o.Record).Lapsed {
			l.lapseIfStale(o.Record.Key, origin)
		}
	}
	return reply.Serving, err
}
