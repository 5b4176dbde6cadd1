package server

import (
	"context"
	"errors"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/xds"
)

// callersPerSecond limits, in bytes before compression, what the list of callers adds to etcd's history.
const callersPerSecond = 64 << 10

// serveTraffic must come after serveAdmin.
func (n *node) serveTraffic() {
	n.traffic = traffic.New(traffic.Options{Mesh: n.catalog, Cluster: n.api.Cluster(), Coverage: n.coverage, Log: n.log})
	n.spawn(n.traffic.Run)
	n.api.ServeTraffic(n.traffic)
	n.api.AddFacts(func() []admin.Fact {
		c := n.coverage()
		if c.NotReporting == 0 {
			return nil
		}
		return []admin.Fact{{Name: "traffic", Text: "not reporting: " + words.Share(c.NotReporting, c.Reporting+c.NotReporting, "proxy") + " on this node"}}
	})
	n.handle("GET /metrics/traffic", auth.Read, n.traffic.Handler())
	n.keepCallers()
}

func (n *node) coverage() traffic.Coverage {
	reporting, all := n.xds.Reporting()
	return traffic.Coverage{Reporting: reporting, NotReporting: all - reporting}
}

// senderOf files calls under the credential's own name if that may not speak for the app that the proxy names.
func senderOf(ctx context.Context, node, cluster string) traffic.Sender {
	caller := auth.CallerOf(ctx)
	from := traffic.Sender{Credential: caller.Actor(), Address: caller.Addr(), Node: node, Caller: strings.ToLower(cluster)}
	if !caller.MaySpeakFor(from.Caller) {
		from.Caller = strings.ToLower(from.Credential)
	}
	return from
}

func (n *node) reportTraffic(ctx context.Context, report xds.TrafficReport) {
	n.traffic.Record(senderOf(ctx, report.Node, report.Cluster), report.Samples)
}

func (n *node) reportStopped(ctx context.Context, proxy xds.Stopped, address string) error {
	n.traffic.RecordCaller(senderOf(ctx, proxy.Node, proxy.Cluster), proxy.Dialled, proxy.Ran)
	return n.api.ForgetProxy(ctx, proxy.Node, address)
}

func (n *node) reportUnanswered(call xds.UnansweredCall) {
	evidence := catalog.Evidence{Cluster: call.Cluster, Endpoint: call.Endpoint, GRPC: call.GRPC, Suspicion: snapshot.Unanswering}
	if call.Unreachable {
		evidence.Suspicion = snapshot.Unreachable
	}
	n.traffic.Suspect(evidence)
}

// keepCallers makes the list of who has called whom outlast a restart. Nothing waits for it to be read, and nothing
// is written until it has been.
func (n *node) keepCallers() {
	slot, err := n.slot("callers")
	if err != nil {
		return // a mirror with no data directory, which has been logged
	}
	callers := n.keep(slot)
	callers.BytesPerSecond = callersPerSecond
	n.traffic.OnHistoryChange(callers.Rewrite)
	n.onClose(func() {
		if n.traffic.HasUnsavedHistory() {
			callers.Rewrite()
		}
	})
	recall := func(ctx context.Context) {
		err := callers.Recall(ctx, "the saved list of callers", n.traffic.RecallHistory)
		if ctx.Err() == nil && !errors.Is(err, saved.ErrNewerFormat) {
			callers.Set(n.traffic.History)
		}
	}
	if n.backend.dir != "" {
		recall(context.Background())
		return
	}
	n.spawn(func(ctx context.Context) {
		if n.gate.AwaitRegistry(ctx) {
			recall(ctx)
		}
	})
}
