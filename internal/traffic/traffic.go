package traffic

import (
	"context"
	"crypto/rand"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// Mesh is the catalog, as traffic uses it.
type Mesh interface {
	Reported(snapshot.Outcome) (catalog.Reported, bool)
	Suspect(catalog.Evidence) bool
	Suspects() []catalog.Reported
	InboundApps(service string) []string
}

// Options configure Traffic. All are required.
type Options struct {
	Mesh    Mesh
	Cluster *cluster.Cluster
	// Coverage counts this node's proxies.
	Coverage func() Coverage
	Log      *zap.Logger
}

// Traffic holds the reports that came to this node. A proxy sends each to any one node, so every answer and every
// verdict adds up what all nodes hold. It is safe for concurrent use, and calls the Mesh under its own lock.
type Traffic struct {
	opts Options
	// run names the counts of this process.
	run      string
	counters map[string]func(Sender, []string, uint64)
	history  *history
	refusals refusals
	// troubled holds the verdicts of the last survey, for the services that are not OK.
	troubled atomic.Pointer[map[string]verdict]

	askTable    cluster.Question[nodeTable]
	askTotals   cluster.Question[nodeTotals]
	askCallers  cluster.Question[nodeCallers]
	askNews     cluster.Question[news]
	askFindings cluster.Question[map[string]findings]

	mu       sync.Mutex
	services map[string]*service
	edges    allowance
	// checks are the suspicions that single calls have lately raised here, which the other nodes have yet to hear of.
	checks           []check
	reports, ignored uint64
	// scratch is reused for the testimonies of each report.
	scratch []said
}

// service is what has been reported of calls to one name.
type service struct {
	edges     map[edgeKey]*edge
	instances map[netip.AddrPort]*instance
	versions  map[string]*total
	viewPorts map[uint16]*total
}

type edgeKey struct{ caller, version string }

type edge struct {
	window
	// These only grow.
	succeeded  uint64
	failed     Failures
	credential string
}

type instance struct {
	window
	catalog.Reported
	// found is when the catalog was last asked about it.
	found     time.Time
	witnesses []witness
	signs
	// report gathers the samples of the report that is being taken in.
	report *testimony
}

// total only grows, until it has been idle for so long that it is dropped.
type total struct {
	Counts
	// latency is the sum of the times in Counts.Latency.
	latency time.Duration
	last    time.Time
}

// New also serves this node's part of each answer to the other nodes.
func New(opts Options) *Traffic {
	t := &Traffic{
		opts: opts, run: opts.Cluster.Name() + "/" + rand.Text(), services: map[string]*service{},
		counters: map[string]func(Sender, []string, uint64){}, edges: newAllowance(maxEdges), history: newHistory(),
	}
	t.troubled.Store(&map[string]verdict{})
	t.askTable = cluster.Share(opts.Cluster, "traffic", t.localTable)
	t.askTotals = cluster.Share(opts.Cluster, "traffic-totals", t.localTotals)
	t.askCallers = cluster.Share(opts.Cluster, "traffic-callers", t.localCallers)
	t.askNews = cluster.Share(opts.Cluster, "traffic-news", t.localNews)
	t.askFindings = cluster.Share(opts.Cluster, "traffic-findings", t.localFindings)
	t.countRefusals()
	return t
}

// Run surveys the cluster for trouble until ctx is done.
func (t *Traffic) Run(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { t.followHistory(ctx) })
	for wait.For(ctx, surveyInterval) {
		t.forgetIdle(time.Now())
		t.refusals.forgetIdle(time.Now())
		t.survey(ctx)
	}
}

// Counts outlast their windows, so that a scrape or a reader of Totals sees their last values.
const (
	edgeLife     = 10 * time.Minute
	totalLife    = time.Hour
	instanceLife = 2 * slotLength
)

func (t *Traffic) forgetIdle(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, s := range t.services {
		for key, e := range s.edges {
			if now.Sub(e.last()) > edgeLife {
				delete(s.edges, key)
				t.edges.giveBack(e.credential)
			}
		}
		for addr, i := range s.instances {
			if now.Sub(i.last()) > instanceLife {
				delete(s.instances, addr)
			}
		}
		forgetTotals(s.versions, now)
		if forgetTotals(s.viewPorts, now); len(s.versions) == 0 {
			delete(t.services, name)
		}
	}
}

func forgetTotals[K comparable](totals map[K]*total, now time.Time) {
	for key, sum := range totals {
		if now.Sub(sum.last) > totalLife {
			delete(totals, key)
		}
	}
}

type nodeTotals struct {
	Run string `json:"run"`
	Split
}

func (t *Traffic) localTotals(_ context.Context, query url.Values) (nodeTotals, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	totals := nodeTotals{Run: t.run}
	if s := t.services[query.Get("service")]; s != nil {
		totals.Split = Split{countsOf(s.versions), countsOf(s.viewPorts)}
	}
	return totals, nil
}

func countsOf[K comparable](totals map[K]*total) map[K]Counts {
	counts := make(map[K]Counts, len(totals))
	for key, sum := range totals {
		counts[key] = sum.Counts
	}
	return counts
}

// Totals implements Reader.
func (t *Traffic) Totals(ctx context.Context, service string) (Totals, error) {
	nodes, unanswered, err := t.askTotals(ctx, url.Values{"service": {service}})
	totals := Totals{Runs: map[string]Split{}, Unanswered: unanswered}
	for _, node := range nodes {
		totals.Runs[node.Run] = node.Split
	}
	return totals, err
}
