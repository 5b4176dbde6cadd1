package kubernetes

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// probeInterval is how often the API server is asked something. A watch that has stalled looks like one with no news.
const probeInterval = 5 * time.Second

// namespace is the work in one Kubernetes namespace.
type namespace struct {
	*Options
	name string
	// loaded is reached once the registry has what the API server listed.
	loaded wait.Milestone
	// changed wakes the importer, and reconfigured the loop that starts the pods' follower.
	changed, reconfigured chan struct{}
	// faults are in reading from the API server, and mistakes are all else that an operator should hear of.
	faults, mistakes *problems

	// listing is held from working out imports until they are in the registry. It comes before mu.
	listing sync.Mutex

	mu    sync.Mutex
	rules config.Namespace
	objectCopy
	// unlisted has the resources that are followed and have yet to be listed.
	unlisted map[resource]bool
	// plans and imported are by Service. imported changes only under both locks.
	plans    map[string]plan
	imported map[string]imported
	// Until distrustUntil, a Service that would have no instance UP keeps its last ones, and is then in kept.
	distrustUntil time.Time
	kept          map[string]bool
	// publishingNode is the node that holds the namespace's Lease, as last seen.
	publishingNode string
}

func newNamespace(opts *Options, name string) *namespace {
	log := opts.Log.With(zap.String("namespace", name))
	return &namespace{
		Options: opts, name: name, loaded: wait.NewMilestone(), changed: make(chan struct{}, 1), reconfigured: make(chan struct{}, 1),
		faults: &problems{log: log}, mistakes: &problems{log: log},
		objectCopy: newObjectCopy(), unlisted: map[resource]bool{services: true, endpointSlices: true},
		plans: map[string]plan{}, imported: map[string]imported{}, kept: map[string]bool{},
	}
}

func (n *namespace) configure(rules config.Namespace) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(rules.Names) == 0 {
		delete(n.unlisted, pods)
	} else if len(n.rules.Names) == 0 {
		n.unlisted[pods] = true
	}
	if (len(rules.Names) == 0) != (len(n.rules.Names) == 0) {
		wait.Wake(n.reconfigured)
	}
	n.rules = rules
	n.touchAll()
	wait.Wake(n.changed)
}

func (n *namespace) currentRules() config.Namespace {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.rules
}

func (n *namespace) run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	for _, task := range []func(context.Context){
		(&follower[*service]{
			namespace: n, resource: services, empty: func() *service { return &service{} },
			put: n.putService, remove: n.removeService, names: namesIn(n.services),
		}).run,
		(&follower[*endpointSlice]{
			namespace: n, resource: endpointSlices, empty: func() *endpointSlice { return &endpointSlice{} },
			put: n.putSlice, remove: n.removeSlice, names: namesIn(n.slices),
		}).run,
		n.followPods, n.probe, n.runImporter, n.runPublisher,
	} {
		all.Go(func() { task(ctx) })
	}
}

func namesIn[V any](objects map[string]V) func() []string {
	return func() []string { return slices.Collect(maps.Keys(objects)) }
}

// followPods follows them only while the namespace may serve a name, so that publishing needs no right to read them.
func (n *namespace) followPods(ctx context.Context) {
	f := &follower[*pod]{
		namespace: n, resource: pods, empty: func() *pod { return &pod{} }, put: n.putPod, remove: n.removePod, names: namesIn(n.pods),
	}
	for changed := wait.Until(ctx, n.reconfigured); changed; {
		following, stop := context.WithCancel(ctx)
		var follower sync.WaitGroup
		if len(n.currentRules().Names) > 0 {
			follower.Go(func() { f.run(following) })
		}
		changed = wait.Until(ctx, n.reconfigured)
		stop()
		follower.Wait()
		n.faults.set(pods.name, nil)
	}
}

func (n *namespace) probe(ctx context.Context) {
	for ctx.Err() == nil {
		one := request{method: http.MethodGet, resource: services, namespace: n.name, query: url.Values{"limit": {"1"}}}
		if err := n.Client.call(ctx, requestTimeout, one, nil); ctx.Err() == nil {
			n.faults.set("probe", err)
		}
		wait.For(ctx, probeInterval)
	}
}
