// Package peer replicates a registry with other Eureka servers.
//
// Each node sends its own clients' writes and heartbeats to every peer, and passes on nothing that it was sent.
// Java peers get Eureka's batches (java_*.go). Rollcall peers get versioned records, each with the time since its
// instance was last heard, and also compare checksums and pull whatever differs, so that they converge whatever was
// lost (native_*.go). No expiry is sent: each node ends a lease by its own clock, and starts it again if a peer
// has heard the instance since.
//
// # States
//
// A link's peer is unknown until it answers, and is then this node itself, native or java. A link that fails asks
// again, since another kind of server may have taken the address. Its queue keeps filling meanwhile.
//
// A node is syncing until it has copied a peer that is serving instances, when it is synced. If every peer has
// answered and none is serving, or Options.Wait has passed, it is unconfirmed, and the gate decides (startup.go).
//
// # Lock order
//
// The registry's lock comes first: under it the feed takes index.mu, queue.mu and sentDrains.mu, one at a time.
// Cluster.cutOffMu comes before link.mu and queue.mu. None is held while waiting for the registry or the network.
package peer

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

const (
	// DefaultWait is Options.Wait if that is zero.
	DefaultWait = 10 * time.Second
	// TombstoneTTL outlasts the longest stop after which a store still restores a lease of the usual length.
	TombstoneTTL = time.Hour
	// firstCopyWait is about what copying 100,000 instances takes. It counts from the start.
	firstCopyWait = 4 * time.Second
	// maxBody is far above a full batch of Spring registrations, which is 300 KiB.
	maxBody = 64 << 20
	// maxItems is twice what a comparison lists in a registry of a million.
	maxItems = 150_000
)

// Options configure a Cluster.
type Options struct {
	// Peers may include this node.
	Peers []*client.Client
	// Wait is how long a starting node withholds reads for peers that do not answer.
	Wait time.Duration
	// Unregistered, if set, recognises an instance that this cluster lists and that never registered with it, such as a pod.
	Unregistered func(*registry.Instance) bool
	Log          *zap.Logger
}

// Local is the node that a Cluster replicates.
type Local struct {
	// Registry must be Shared.
	Registry *registry.Registry
	Gate     *readiness.Gate
	// Downtime, if not zero, says that the registry holds what was stored that long ago.
	Downtime time.Duration
	// Loaded, if set, is closed once the registry has been filled from its own source. Peers are not asked before.
	Loaded <-chan struct{}
}

// Cluster is a node's dealings with its peers. It is safe for concurrent use.
type Cluster struct {
	Local
	log *zap.Logger
	// isUnregistered is Options.Unregistered.
	isUnregistered func(*registry.Instance) bool
	// id tells this process from its peers, under whatever address it is listed.
	id        string
	links     []*link
	index     *index
	startedAt time.Time
	refusals  registry.Refusals
	start     *startup
	unfollow  []func()
	// cutOffMu keeps a link that has just failed from overruling one that has just recovered.
	cutOffMu sync.Mutex
}

// New returns a cluster, which needs Attach and then Run.
func New(opts Options) *Cluster {
	c := &Cluster{log: cmp.Or(opts.Log, zap.NewNop()), isUnregistered: opts.Unregistered, id: rand.Text()[:12], index: newIndex()}
	c.refusals.Log = c.log
	c.start = newStartup(len(opts.Peers), cmp.Or(opts.Wait, DefaultWait))
	for _, server := range opts.Peers {
		c.links = append(c.links, newLink(c, server))
	}
	return c
}

// Attach follows a registry, and holds its gate until the peers have been heard. Call it before anything can write.
func (c *Cluster) Attach(local Local) {
	c.Local = local
	c.start.source = local.Gate.AddSource("syncing with peers")
	c.startedAt = time.Now()
	reg := local.Registry
	for _, state := range reg.States() {
		c.index.set(state.Key, sumOf(state))
	}
	c.unfollow = []func(){
		reg.FollowRecords(nil, c.follow), reg.ObserveHeartbeats(c.observe),
		reg.ObserveForgetting(func(key registry.Key) { c.index.set(key, 0) }),
	}
}

// Synced is closed once the registry has been copied from a peer that is serving instances.
func (c *Cluster) Synced() <-chan struct{} { return c.start.synced.Reached }

// AwaitFirstCopy waits a little for a starting node to have heard from its peers.
func (c *Cluster) AwaitFirstCopy(ctx context.Context) {
	if !wait.Closed(c.start.ended.Reached) {
		ctx, cancel := context.WithDeadline(ctx, c.startedAt.Add(firstCopyWait))
		defer cancel()
		wait.Until(ctx, c.start.ended.Reached)
	}
}

// Run replicates until ctx is done, then sends what is still queued.
func (c *Cluster) Run(ctx context.Context) {
	for _, stop := range c.unfollow {
		defer stop()
	}
	if c.Loaded != nil && !wait.Until(ctx, c.Loaded) {
		return
	}
	var running sync.WaitGroup
	for _, l := range c.links {
		running.Go(func() { l.run(ctx) })
	}
	c.start.run(ctx, c.log)
	<-ctx.Done() // even a node that lists only itself answers others
	running.Wait()
}

func (c *Cluster) follow(event registry.Event) {
	key := event.Key
	if event.Kind == registry.FellSilent {
		// Its heartbeats may be going to a node that only another peer can hear.
		c.broadcast(task{key: key, what: sendDoubt})
	}
	if !event.ChangesRecord() {
		return
	}
	c.index.set(key, sumOf(event.State))
	// An expiry is this node's opinion, even when an operator hastens it.
	if event.Origin.Source.Local() && event.Kind != registry.Expired {
		c.broadcast(task{key: key, what: workFor(event), size: sizeOf(event.Record)})
	} else if event.Before != nil && event.After != nil && event.Before.Override != event.After.Override {
		c.uncross(key)
	}
}

func workFor(event registry.Event) work {
	switch event.Kind {
	case registry.Cancelled:
		return sendCancel
	case registry.Overridden, registry.OverrideRemoved:
		return sendOverride
	default:
		return sendRegistration
	}
}

func (c *Cluster) observe(entry *registry.Entry, origin registry.Origin) {
	if origin.Source.Local() {
		c.broadcast(task{key: entry.Key, what: sendHeartbeat})
	}
}

func (c *Cluster) broadcast(t task) {
	for _, l := range c.links {
		l.enqueue(t)
	}
}

// Serve is the eureka.Delegate for the routes under peerreplication/.
func (c *Cluster) Serve(w http.ResponseWriter, r *http.Request, path string, origin registry.Origin) error {
	switch routePrefix + path {
	case batchRoute:
		return serve(w, r, origin, c.takeBatch)
	case pushRoute:
		return serve(w, r, origin, c.takePush)
	case compareRoute:
		return serve(w, r, origin, c.compare)
	case decisionsRoute:
		return serve(w, r, origin, c.takeDecisions)
	default:
		return &eureka.Refusal{Status: http.StatusNotFound, Message: "no such replication route"}
	}
}

func serve[Request, Reply any](w http.ResponseWriter, r *http.Request, origin registry.Origin, answer func(Request, registry.Origin) Reply) error {
	if r.Method != http.MethodPost {
		return &eureka.Refusal{Status: http.StatusMethodNotAllowed, Message: "replication routes take POST"}
	}
	var request Request
	if err := eureka.ReadJSON(r, maxBody, maxItems, &request); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer(request, origin)) // fails only if the peer has gone, and it sends again
	return nil
}

// Status is a peer at one moment.
type Status struct {
	client.Health
	// Java is set for a peer that speaks only Eureka's protocol.
	Java bool
}

// Peers describes every peer but this node itself.
func (c *Cluster) Peers() []Status {
	var peers []Status
	for _, l := range c.links {
		if l.currentKind() != self {
			peers = append(peers, l.status())
		}
	}
	return peers
}

// cutOff reports whether this node has peers and can reach none of them.
func cutOff(peers []Status) bool {
	return len(peers) > 0 && !slices.ContainsFunc(peers, func(p Status) bool { return p.Problem == "" })
}

func (c *Cluster) updateCutOff() {
	c.cutOffMu.Lock()
	defer c.cutOffMu.Unlock()
	c.Registry.SetCutOff(cutOff(c.Peers()))
}
