// Package catalog is the live snapshot.Source: it follows workloads and a policy, builds resources when they are
// asked for, and tells each proxy's view which of them may have changed.
//
// A service exists from its first workload, or from when policy or a view names it. It is emptied when its last
// workload goes, and dropped after the grace unless it is still named. Each of its resources is unbuilt until a view
// asks, then cached until a batch of changes makes it stale.
//
// Locks are taken in this order: reconfigMu, mu, viewsMu, a group's mu, a service's mu, the queue of silences,
// and last the locks of the watches, the resolver and the sources. Sources and the resolver call in under their own
// locks, so they take only the inbox's.
package catalog

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// DefaultGrace outlasts a redeployment that stops every instance first.
const DefaultGrace = 10 * time.Minute

// maxEmptied bounds the clusters that proxies hold for services that have gone, whatever names come and go.
const maxEmptied = 10_000

// upkeepInterval is how often emptied services are dropped and host names are looked at again.
const upkeepInterval = 5 * time.Second

// Options configure a Catalog. All are optional.
type Options struct {
	Policy *policy.Policy
	// TrustDomain is that of the proxies' certificates.
	TrustDomain string
	// Grace is how long a service with no instance keeps its cluster.
	Grace time.Duration
	// Lookup resolves a host name. The default is the system's resolver.
	Lookup func(ctx context.Context, name string) ([]netip.Addr, error)
	// Called returns the services that an app has been seen calling, which its on-demand sidecars hold from the start.
	Called func(app string) []string
	Log    *zap.Logger
}

// Catalog is safe for concurrent use. Views hear of changes only while Run is running.
type Catalog struct {
	opts        Options
	inbox       inbox
	sources     []workload.Source
	stopWatches []func()
	resolver    *resolver
	watches     watches
	silences    silences
	reconfigMu  sync.Mutex

	// mu is held for writing to take changes in, and for reading to build resources.
	mu         sync.RWMutex
	config     config
	candidates map[workload.Key]*snapshot.Candidate
	claims     claims
	doubts     map[workload.Key]doubt
	services   map[string]*service
	emptied    map[string]time.Time
	securing   map[string]time.Time
	// leftBy holds, for a workload that was displaced, the rival that has gone since.
	leftBy map[workload.Key]departure
	plans  map[string]*snapshot.RolloutPlan
	// ownInstances counts the candidates of this region.
	ownInstances int
	apps         map[string]*app

	// viewsMu lets readers of the catalog open and close views.
	viewsMu sync.Mutex
	groups  map[snapshot.Class]*group
	views   map[*view]struct{}
	// inboundViews holds the inbound sidecars of each app.
	inboundViews index[string, *view]
}

// New starts following the sources, which lasts until Run returns.
func New(opts Options, sources ...workload.Source) *Catalog {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	opts.Grace = cmp.Or(opts.Grace, DefaultGrace)
	opts.TrustDomain = cmp.Or(opts.TrustDomain, workload.DefaultTrustDomain)
	if opts.Lookup == nil {
		opts.Lookup = func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		}
	}
	if opts.Called == nil {
		opts.Called = func(string) []string { return nil }
	}
	c := &Catalog{
		opts:       opts,
		inbox:      inbox{filled: make(chan struct{}, 1)},
		watches:    watches{topics: map[snapshot.Ref]*topic{}, assignments: index[string, *topic]{}},
		silences:   silences{filled: make(chan struct{}, 1), since: map[string]time.Time{}},
		candidates: map[workload.Key]*snapshot.Candidate{},
		claims:     claims{},
		doubts:     map[workload.Key]doubt{},
		sources:    sources,
		services:   map[string]*service{},
		emptied:    map[string]time.Time{},
		securing:   map[string]time.Time{},
		leftBy:     map[workload.Key]departure{},
		groups:     map[snapshot.Class]*group{},
		views:      map[*view]struct{}{},
	}
	c.apps, c.inboundViews = map[string]*app{}, index[string, *view]{}
	c.resolver = newResolver(opts.Lookup, opts.Log, c.inbox.addResolved)
	c.configure(newConfig(cmp.Or(opts.Policy, policy.Default()), nil))
	for _, source := range sources {
		c.stopWatches = append(c.stopWatches, source.Watch(c.inbox.addWorkload))
	}
	return c
}

// Run passes changes on to views until ctx is done.
func (c *Catalog) Run(ctx context.Context) {
	defer c.resolver.close()
	for _, stop := range c.stopWatches {
		defer stop()
	}
	var announcing sync.WaitGroup
	defer announcing.Wait()
	announcing.Go(func() { c.silences.run(ctx, &c.watches) })
	upkeep := time.NewTicker(min(upkeepInterval, c.opts.Grace))
	defer upkeep.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.inbox.filled:
			c.catchUp()
		case <-upkeep.C:
			c.dropEmptied()
			c.endDoubts()
			c.endSecuring()
			c.forgetDepartures()
			c.refreshHosts()
		}
	}
}

func (c *Catalog) dropEmptied() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range c.apps {
		c.forgetIdle(name)
	}
	b := c.newBatch()
	for name, since := range c.emptied {
		if time.Since(since) >= c.opts.Grace && !c.config.referenced[name] {
			b.touch(name, time.Now())
			delete(c.services, name)
			delete(c.emptied, name)
		}
	}
	b.publish()
}

func (c *Catalog) refreshHosts() {
	// A change of policy looks names up before any service uses them.
	if !c.reconfigMu.TryLock() {
		return
	}
	defer c.reconfigMu.Unlock()
	c.mu.RLock()
	defer c.mu.RUnlock()
	c.resolver.refresh(func() {
		for _, s := range c.services {
			c.wantHosts(s.Name, s.Policy, s.candidates()...)
		}
	})
}
