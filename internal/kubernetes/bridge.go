package kubernetes

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// withdrawFor is how long a namespace that has left the config is followed, to delete what was published there.
const withdrawFor = 2 * overdueAfter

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
	// leaving has the namespaces that the config no longer lists, each with the time at which it is given up.
	leaving map[string]time.Time
}

// New returns a Bridge that does nothing until Run is called.
func New(opts Options, namespaces config.Namespaces) *Bridge {
	b := &Bridge{opts: opts, reconfigured: make(chan struct{}, 1), namespaces: map[string]*namespace{}, leaving: map[string]time.Time{}}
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
		delete(b.leaving, name)
	}
	for name, n := range b.namespaces {
		if !hasKey(namespaces, name) && !hasKey(b.leaving, name) {
			n.configure(config.Namespace{})
			b.leaving[name] = time.Now().Add(withdrawFor)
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
		for _, n := range b.dropWithdrawn() {
			if stop := stops[n]; stop != nil {
				stop()
			}
			delete(stops, n)
			n.unlist()
		}
		for _, n := range b.sorted() {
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

// dropWithdrawn forgets, and returns, the leaving namespaces in which nothing more is published or can be deleted.
func (b *Bridge) dropWithdrawn() (dropped []*namespace) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, deadline := range b.leaving {
		n := b.namespaces[name]
		if left := n.published(); len(left) > 0 && time.Now().Before(deadline) {
			continue
		} else if len(left) > 0 {
			b.opts.Log.Warn("cannot delete the Services published in a namespace that has left the config; their addresses will go out of date",
				zap.String("namespace", name), zap.Strings("services", left))
		}
		dropped = append(dropped, n)
		delete(b.namespaces, name)
		delete(b.leaving, name)
	}
	if len(b.leaving) > 0 {
		time.AfterFunc(publishInterval, func() { wait.Wake(b.reconfigured) })
	}
	return dropped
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
