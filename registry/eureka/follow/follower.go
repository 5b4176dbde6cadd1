// Package follow keeps a registry equal to another Eureka server's, which needs no change to be followed. Mirrors and
// remote regions use it.
//
// An instance is listed while the server lists it. It is kept when it vanishes with many others and no cancel,
// until it is listed again, is cancelled, or has been kept for long enough. Otherwise it is removed.
// The last copy outlasts any outage.
//
// Lock order: replica.mu, the Owner's lock, the registry's. Follower.mu is held with none of them.
package follow

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

// Defaults for Options.
const (
	DefaultInterval          = time.Second
	DefaultReconcileInterval = time.Minute
)

const (
	// cursorInterval is the time between deltas that hold only what is new, and so cost next to nothing.
	cursorInterval = 250 * time.Millisecond
	deltaTimeout   = 10 * time.Second
	fullTimeout    = time.Minute
)

// Options configure a Follower.
type Options struct {
	// Servers are nodes of one cluster. One is followed until it fails, since each has a history of its own.
	Servers []*client.Client
	// Subject is what the log calls them, such as "the mirrored server".
	Subject string
	// Interval is the time between deltas, and ReconcileInterval the longest between full fetches.
	Interval, ReconcileInterval time.Duration
	// UseCursor asks a Rollcall server for only the changes since the last poll. Other servers take no notice.
	UseCursor bool
	// Check, if set, can refuse a server by the headers of its reply.
	Check func(http.Header) error
	Owner Owner
	Log   *zap.Logger
}

// Owner has the hooks of whoever runs a Follower. Each is optional.
type Owner struct {
	// Amend corrects the override and the origin of a listed instance. returning says that it was being kept.
	Amend func(key registry.Key, override registry.Status, origin registry.Origin, returning bool) (registry.Status, registry.Origin)
	// Removed is told of each instance that leaves the copy.
	Removed func(registry.Key)
	// Copied follows each full fetch. afterDelta is false for the first, and for a server that has no deltas.
	Copied func(instances int, afterDelta bool)
	// Polled follows each round of polls, with the last server's error if all have failed.
	Polled func(context.Context, error)
}

// Follower is safe for concurrent use.
type Follower struct {
	opts Options
	copy *replica
	wake chan struct{}

	// Only Run uses these.
	copied    bool
	lastDelta []byte
	nextFull  time.Time
	// position is where the last reply left off. It is zero for a server that gives no cursors.
	position lists.Position
	// exact is set while the copy has had every change since its last full fetch, and so needs no other.
	exact bool
	// renewals holds the timestamp last seen of each displaced instance.
	renewals map[registry.Key]time.Time
	// hashUseless is set while the server lists instances that cannot be read, since its hash counts them.
	hashUseless bool

	mu       sync.Mutex
	current  int
	health   []client.Health
	syncedAt time.Time
	from     string
}

// New returns a follower that has asked nothing yet. The registry must have NoLeases.
func New(into *registry.Registry, opts Options) *Follower {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	opts.Interval = cmp.Or(opts.Interval, DefaultInterval)
	opts.ReconcileInterval = cmp.Or(opts.ReconcileInterval, DefaultReconcileInterval)
	f := &Follower{opts: opts, copy: newReplica(into, opts), wake: make(chan struct{}, 1)}
	for _, server := range opts.Servers {
		f.health = append(f.health, client.Health{Server: server})
	}
	return f
}

// Run follows the server until ctx is done.
func (f *Follower) Run(ctx context.Context) {
	for {
		err := f.pollAny(ctx)
		if ctx.Err() != nil {
			return
		}
		if f.opts.Owner.Polled != nil {
			f.opts.Owner.Polled(ctx, err)
		}
		interval := f.opts.Interval
		if err == nil && (f.exact || f.position.Continues) {
			interval = min(interval, cursorInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-time.After(interval):
		}
	}
}

// Seed fills the copy with a list that a server gave earlier, unless one has been fetched.
func (f *Follower) Seed(list codec.List, from string, syncedAt time.Time) {
	if !f.copy.seed(list, registry.Origin{Source: registry.FromMirror, Addr: from}) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.syncedAt = wait.Later(f.syncedAt, syncedAt)
}

// Wake brings the next poll forward.
func (f *Follower) Wake() { wait.Wake(f.wake) }

func (f *Follower) pollAny(ctx context.Context) (err error) {
	for range f.opts.Servers {
		server := f.opts.Servers[f.Status().Current]
		if err = f.poll(ctx, server); ctx.Err() != nil {
			return err
		}
		if f.note(err); err == nil {
			f.copy.review(f.position.Complete)
			f.pollChallenged(ctx, server)
			return nil
		}
		f.nextFull = time.Time{}
	}
	return err
}

func (f *Follower) poll(ctx context.Context, server *client.Client) error {
	ctx, serverIP := client.TraceIP(ctx)
	body, position, err := f.fetchDelta(ctx, server)
	if err != nil {
		return err
	}
	f.exact = f.exact && position.Continues
	fullIsDue := body == nil || !f.exact && !time.Now().Before(f.nextFull)
	if !fullIsDue && bytes.Equal(body, f.lastDelta) {
		f.position = position
		return nil
	}
	var delta codec.List
	if body != nil {
		if delta, err = codec.DecodeList(body); err != nil {
			return fmt.Errorf("the delta of %s: %w", server, err)
		}
	}
	if !fullIsDue && f.copy.advance(delta, f.hashUseless, originOf(server, serverIP())) {
		f.position = position
	} else if err := f.reconcile(ctx, server, delta, body != nil); err != nil {
		return err
	}
	f.lastDelta = body
	return nil
}

// originOf needs the address that answered, since with none the server's loopback would pass for this host's.
func originOf(server *client.Client, ip string) registry.Origin {
	return registry.Origin{Source: registry.FromMirror, Actor: server.Root(), Addr: ip}
}

// fetchDelta returns no body if there is no copy to apply one to, or the server has deltas switched off.
func (f *Follower) fetchDelta(ctx context.Context, server *client.Client) ([]byte, lists.Position, error) {
	if !f.copied {
		return nil, lists.Position{}, nil
	}
	body, position, err := f.fetch(ctx, server, "apps/delta", deltaTimeout)
	if client.HasStatus(err, http.StatusForbidden, http.StatusNotFound) {
		return nil, position, nil
	}
	return body, position, err
}

func (f *Follower) fetch(ctx context.Context, server *client.Client, route string, timeout time.Duration) ([]byte, lists.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var asked http.Header
	if f.opts.UseCursor {
		asked = f.position.Ask()
	}
	body, header, err := server.List(ctx, route, asked)
	if err == nil && f.opts.Check != nil {
		err = f.opts.Check(header)
	}
	return body, lists.PositionIn(header), err
}

func (f *Follower) reconcile(ctx context.Context, server *client.Client, delta codec.List, afterDelta bool) error {
	f.exact = false
	ctx, serverIP := client.TraceIP(ctx)
	body, position, err := f.fetch(ctx, server, "apps/", fullTimeout)
	if err != nil {
		return err
	}
	full, err := codec.DecodeList(body)
	if err != nil {
		return fmt.Errorf("GET %sapps/: %w", server, err)
	}
	if len(full.Rejected) > 0 && !f.hashUseless {
		f.opts.Log.Warn(f.opts.Subject+" lists instances that cannot be read, which are left out",
			zap.Int("instances", len(full.Rejected)), zap.NamedError("first", full.Rejected[0]))
	}
	if position.Cursor != "" {
		delta = codec.List{} // Rollcall caches nothing, so its list is the later of the two
	}
	f.hashUseless, f.nextFull = len(full.Rejected) > 0, time.Now().Add(f.opts.ReconcileInterval)
	f.position, f.exact = position, position.Cursor != "" && !f.hashUseless
	f.copy.reset(full, delta, position.Complete, originOf(server, serverIP()))
	if !f.copied {
		noteSharedPorts(f.copy.registry, full.Instances)
	}
	f.copied = true
	f.mu.Lock()
	f.from = serverIP()
	f.mu.Unlock()
	if f.opts.Owner.Copied != nil {
		f.opts.Owner.Copied(len(full.Instances), afterDelta)
	}
	return nil
}

// note records a poll's outcome, and moves to the next server after a failure.
func (f *Follower) note(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	health := &f.health[f.current]
	server := zap.Stringer("server", health.Server)
	if err != nil {
		if health.Problem == "" {
			f.opts.Log.Warn("cannot follow "+f.opts.Subject+"; keeping the last view", server, zap.Error(err))
		}
		health.Problem, f.current = err.Error(), (f.current+1)%len(f.health)
		return
	}
	if health.Problem != "" || health.LastContact.IsZero() {
		f.opts.Log.Info("following "+f.opts.Subject, server)
	}
	f.syncedAt = time.Now()
	health.Problem, health.LastContact = "", f.syncedAt
}

// Status is a follower at one moment.
type Status struct {
	Servers []client.Health
	// Current is the index of the server that is followed, or is tried next.
	Current int
	// SyncedAt is when the copy last matched the server. It is zero until there is a copy.
	SyncedAt time.Time
	// From is the IP address that sent the last full list. It is empty until one has been fetched.
	From string
	// Kept counts the instances that have vanished from the server and are still in the copy.
	Kept int
}

// Problem is why the last poll failed, or is empty.
func (s Status) Problem() string { return s.Servers[s.Current].Problem }

// Status waits on nothing.
func (f *Follower) Status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	return Status{Servers: slices.Clone(f.health), Current: f.current, SyncedAt: f.syncedAt, From: f.from, Kept: int(f.copy.keptCount.Load())}
}
