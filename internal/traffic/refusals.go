package traffic

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// maxRefusals bounds the pairs of apps that a node counts refusals for.
const maxRefusals = 20_000

// Reason is what an inbound sidecar held against a call.
type Reason string

// The reasons.
const (
	NotAllowed  Reason = "not-allowed"
	WouldRefuse Reason = "would-refuse"
	OverLimit   Reason = "over-limit"
)

// Words is the reason for people.
func (r Reason) Words() string {
	return cmp.Or(map[Reason]string{
		NotAllowed: "refused by allow", WouldRefuse: "would be refused by allow, in a dry run", OverLimit: "refused by rate-limit",
	}[r], string(r))
}

// Refusal counts calls that an app's inbound sidecars have turned away, or would have, since the nodes started.
type Refusal struct {
	refusalKey
	Calls uint64    `json:"calls"`
	Last  time.Time `json:"last"`
}

type refusalKey struct {
	// App is the one that was called. Caller is as its certificate names it.
	App    string `json:"app"`
	Caller string `json:"caller"`
	Reason Reason `json:"reason"`
}

// refusals holds those that were reported to this node.
type refusals struct {
	mu     sync.Mutex
	counts map[refusalKey]Refusal
	room   allowance
	// payers holds the credential that each count is charged to.
	payers map[refusalKey]string
	ask    cluster.Question[[]Refusal]
}

func (t *Traffic) countRefusals() {
	r := &t.refusals
	r.counts, r.payers, r.room = map[refusalKey]Refusal{}, map[refusalKey]string{}, newAllowance(maxRefusals)
	r.ask = cluster.Share(t.opts.Cluster, "traffic-refusals", t.localRefusals)
	t.OnCounter(snapshot.RefusalStat, r.add)
}

func (r *refusals) add(from Sender, fields []string, calls uint64) {
	reported := snapshot.ParseRefusal(fields)
	key := refusalKey{App: from.Caller, Caller: clip(reported.Caller)}
	switch {
	case key.Caller == "":
		return
	case reported.Denied:
		key.Reason = NotAllowed
	case reported.Limited:
		key.Reason = OverLimit
	case reported.WouldDeny:
		key.Reason = WouldRefuse
	default: // the application's own refusal
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.counts[key]; !known {
		if !r.room.hasRoom(from.Credential) {
			return
		}
		r.room.take(from.Credential)
		r.payers[key] = from.Credential
	}
	r.counts[key] = Refusal{key, r.counts[key].Calls + calls, time.Now()}
}

func (r *refusals) forgetIdle(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, count := range r.counts {
		if now.Sub(count.Last) > Retention {
			r.room.giveBack(r.payers[key])
			delete(r.counts, key)
			delete(r.payers, key)
		}
	}
}

func (t *Traffic) localRefusals(_ context.Context, query url.Values) (own []Refusal, _ error) {
	service := query.Get("service")
	apps := t.opts.Mesh.InboundApps(service)
	t.refusals.mu.Lock()
	defer t.refusals.mu.Unlock()
	for key, count := range t.refusals.counts {
		if service == "" || key.App == service || slices.Contains(apps, key.App) {
			own = append(own, count)
		}
	}
	return own, nil
}

// latestRefusals lists those that a query covers, and that were added to in about the last minute.
func (t *Traffic) latestRefusals(ctx context.Context, q Query) []Refusal {
	all, _ := t.Refusals(ctx, q.Service) // the table names the nodes that do not answer
	return slices.DeleteFunc(all, func(r Refusal) bool {
		return time.Since(r.Last) > 2*slotLength || q.Caller != "" && r.Caller != q.Caller
	})
}

// Refusals lists those of a service's apps, or with no service those of all, latest first.
func (t *Traffic) Refusals(ctx context.Context, service string) ([]Refusal, []cluster.Unanswered) {
	nodes, unanswered, _ := t.refusals.ask(ctx, url.Values{"service": {service}}) // this node's own answer cannot fail
	sums := map[refusalKey]Refusal{}
	for _, count := range slices.Concat(nodes...) {
		sum := sums[count.refusalKey]
		if count.Calls += sum.Calls; sum.Last.After(count.Last) {
			count.Last = sum.Last
		}
		sums[count.refusalKey] = count
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b Refusal) int { return b.Last.Compare(a.Last) }), unanswered
}
