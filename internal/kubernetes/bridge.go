package kubernetes

import (
	"context"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Options configure a Bridge. All are required.
type Options struct {
	Client   *Client
	Registry *registry.Registry
	// OnImport is called after imported instances have changed.
	OnImport func()

	// Endpoints returns a service's, in a slice that is replaced by each change.
	Endpoints func(service string) ([]snapshot.Endpoint, bool)
	// Ready reports whether the node knows the whole fleet. It publishes nothing otherwise.
	Ready func() bool
	// Owner names the fleet on the objects that it publishes, and Node names this node in the Lease.
	Owner, Node string

	Log *zap.Logger
}

// Bridge imports from and publishes to a set of namespaces.
type Bridge struct {
	opts         Options
	reconfigured chan struct{}

	mu         sync.Mutex
	namespaces map[string]*namespace
	removed    []*namespace
}

// New returns a Bridge that does nothing until Run is called.
func New(opts Options, namespaces config.Namespaces) *Bridge {
	b := &Bridge{opts: opts, reconfigured: make(chan struct{}, 1), namespaces: map[string]*namespace{}}
	b.Configure(namespaces)
	return b
}

// Configure changes the namespaces. With none, the client's own may serve any name.
func (b *Bridge) Configure(namespaces config.Namespaces) {
	if namespaces == nil {
		namespaces = config.Namespaces{b.opts.Client.Namespace: {Names: []string{"*"}}}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, rules := range namespaces {
		if b.namespaces[name] == nil {
			b.namespaces[name] = newNamespace(&b.opts, name)
		}
		b.namespaces[name].configure(rules)
	}
	for name, n := range b.namespaces {
		if _, stays := namespaces[name]; !stays {
			b.removed = append(b.removed, n)
			delete(b.namespaces, name)
		}
	}
	wait.Wake(b.reconfigured)
}

// Run works until ctx is done. What is imported stays in the registry, and what is published stays in the cluster.
func (b *Bridge) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	stops := map[*namespace]func(){}
	for wait.Until(ctx, b.reconfigured) {
		b.mu.Lock()
		removed, current := b.removed, slices.Collect(maps.Values(b.namespaces))
		b.removed = nil
		b.mu.Unlock()
		for _, n := range removed {
			if stop := stops[n]; stop != nil {
				stop()
			}
			delete(stops, n)
			n.unlist()
		}
		for _, n := range current {
			if stops[n] != nil {
				continue
			}
			working, cancel := context.WithCancel(ctx)
			stopped := make(chan struct{})
			stops[n] = func() {
				cancel()
				<-stopped
			}
			running.Go(func() {
				defer close(stopped)
				n.run(working)
			})
		}
	}
}

// AwaitLoad reports whether every namespace that may serve a name was imported before ctx was done.
func (b *Bridge) AwaitLoad(ctx context.Context) bool {
	return !slices.ContainsFunc(b.sorted(), func(n *namespace) bool {
		return len(n.currentRules().Names) > 0 && !wait.Closed(n.loaded.Reached) && !wait.Until(ctx, n.loaded.Reached)
	})
}

func (b *Bridge) sorted() (all []*namespace) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(b.namespaces)) {
		all = append(all, b.namespaces[name])
	}
	return all
}
