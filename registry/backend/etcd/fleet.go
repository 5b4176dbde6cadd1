// Package etcd keeps a registry in etcd, so that any number of nodes serve it as one.
//
// Each instance is a key. A node merges its changes into those keys by compare-and-swap, many to a transaction,
// and applies everyone's from one watch. Heartbeats are not stored: twice a second each node overwrites one key
// of its own with those that it has taken, and a lease expires only when every node has reported past its deadline.
// Each node decides that for itself. It leaves a note beside the record for nodes that start later (stored.go).
//
// # States
//
// A node is loading until it has read the prefix, then loaded, and complete once the prefix is marked as holding a
// whole registry. It never goes back. Apart from that it is in sync while it has a session whose reports come back
// through the watch, and otherwise out of sync: it then expires nothing, refuses overrides and edits, and queues the
// keys of other writes. Any fault ends the session, and the next one loads everything again.
//
// Another member is reporting, or overdue and asked directly, or lost when it does not answer either, and then
// forgotten. A lost member delays every expiry by one lease duration.
//
// # Lock order
//
// The registry's lock comes first: under it the feed and MayExpire take heard.mu, rows.mu, backlog.mu and roster.mu,
// one at a time. No lock of this package is held while calling the registry or etcd, or while taking another.
package etcd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Defaults for Options.
const (
	DefaultPrefix    = "/rollcall"
	DefaultHistory   = 5 * time.Minute
	defaultRetention = 5 * time.Minute
)

// outageMemory is how long a node that has lost etcd remembers a cancel that it has yet to store.
const outageMemory = time.Hour

// Options configure a Fleet.
type Options struct {
	Connection
	Prefix string
	// Name and URL tell other nodes who this one is, and where ServeHeartbeats is. Transport reaches theirs.
	Name, URL string
	Transport http.RoundTripper
	// History is the least that compaction leaves of etcd's revisions. With 0, etcd is not compacted.
	History time.Duration
	// Retention is how long an ended lease is kept, unless it has had an override. It should outlast deltas. The default is 5 minutes.
	Retention time.Duration
	// OnReload, if set, is called each time the node has started over with etcd, which may have lost what a Slot held.
	OnReload func()
	Log      *zap.Logger
}

// Fleet is one node's part in a fleet. It is safe for concurrent use.
type Fleet struct {
	opts     Options
	log      *zap.Logger
	keys     layout
	id       string
	self     Identity
	registry *registry.Registry

	rows    *rows
	heard   *heard
	roster  *roster
	backlog *backlog

	refusals registry.Refusals

	// confirmed is reached when another node is seen to be serving this prefix.
	loaded, complete, confirmed wait.Milestone
	// trusted is set once this node's view is known to be whole.
	trusted atomic.Bool
	// session is nil between connections. previous, which only Run uses, is the last that loaded.
	session  atomic.Pointer[session]
	previous *session

	mu    sync.Mutex
	fault string
}

// New checks the connection's files and dials nothing. Call Configure, Attach and Run, in that order.
func New(opts Options) (*Fleet, error) {
	opts.Retention = cmp.Or(opts.Retention, defaultRetention)
	if _, err := opts.config(); err != nil {
		return nil, err
	}
	return &Fleet{
		opts: opts, log: cmp.Or(opts.Log, zap.NewNop()), keys: newLayout(cmp.Or(opts.Prefix, DefaultPrefix)),
		id: rand.Text(), self: Identity{Name: opts.Name, URL: opts.URL, Key: rand.Text()},
		rows: newRows(), heard: newHeard(), roster: newRoster(), backlog: newBacklog(),
		loaded: wait.NewMilestone(), complete: wait.NewMilestone(), confirmed: wait.NewMilestone(),
	}, nil
}

// Configure makes a registry commit to the fleet, and expire only what the fleet has not heard.
func (f *Fleet) Configure(options *registry.Options) {
	options.Committer, options.MayExpire, options.Shared = f, f.roster.mayExpire, true
	options.CommitDecisions = f.commitDecisions
	options.TombstoneTTL = max(options.TombstoneTTL, outageMemory)
}

// Attach follows the registry for as long as it lives.
func (f *Fleet) Attach(reg *registry.Registry) {
	f.registry, f.refusals.Log = reg, f.log
	reg.ObserveHeartbeats(func(entry *registry.Entry, _ registry.Origin) {
		if f.heard.heartbeat(entry.Key); f.rows.isEnded(entry.Key) {
			f.backlog.add(entry.Key) // to remove another node's note
		}
	})
	reg.FollowRecords(nil, f.follow)
}

func (f *Fleet) follow(event registry.Event) {
	key, source := event.Key, event.Origin.Source
	if event.After == nil {
		f.heard.forget(key)
	}
	if !event.ChangesRecord() || source == registry.FromEtcd || source == registry.FromStore {
		return
	}
	if event.Kind == registry.Registered {
		f.heard.registration(key)
	}
	f.backlog.add(key)
}

// Run keeps the registry and etcd in step until ctx is done, then stores what is left and leaves the fleet.
// It outlasts any outage. Its only errors are saved.ErrNewerFormat and ErrOldEtcd, before anything has been loaded.
func (f *Fleet) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer stop()
	asking.Go(func() { f.pollStaleMembers(ctx) })
	for {
		err := f.runSession(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if (errors.Is(err, saved.ErrNewerFormat) || errors.Is(err, ErrOldEtcd)) && f.previous == nil {
			return err
		}
		f.noteFault(err)
		if errors.Is(err, errReplaced) {
			wait.For(ctx, reportInterval/10) // a node that is starting waits only noticeTime for this one
		} else {
			wait.For(ctx, reportInterval)
		}
	}
}

// Key is what this node has published for other nodes to call it with.
func (f *Fleet) Key() string { return f.self.Key }

// Loaded is closed once the registry has first been filled from etcd.
func (f *Fleet) Loaded() <-chan struct{} { return f.loaded.Reached }

// Complete is closed once what has been loaded is a whole view. On a new prefix some node must call MarkComplete.
func (f *Fleet) Complete() <-chan struct{} { return f.complete.Reached }

// MarkComplete records that this node has the whole registry, as it does after a warm-up.
func (f *Fleet) MarkComplete() {
	f.trusted.Store(true)
	wait.Wake(f.backlog.wake)
}

// Status is a node's view of the fleet at one moment.
type Status struct {
	// Problem is empty while the node is in step with etcd, which it last was at SyncedAt.
	Problem  string
	SyncedAt time.Time
	Members  []Member
}

// Status asks nothing of the network.
func (f *Fleet) Status() Status {
	status := Status{SyncedAt: f.roster.syncedAt(), Members: f.roster.list(f.self.URL), Problem: f.refusals.Problem()}
	for i, m := range status.Members {
		status.Members[i].Problem = cmp.Or(m.Problem, f.registry.ClockProblem(m.URL))
	}
	if f.syncedSession() == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		status.Problem = "out of step with etcd: " + cmp.Or(f.fault, "it does not answer")
	}
	return status
}

// syncedSession returns the session, unless etcd is not worth waiting for: it has long gone unheard, or refuses connections.
func (f *Fleet) syncedSession() *session {
	s := f.session.Load()
	if s == nil || time.Since(f.roster.syncedAt()) > maxSilence || s.client.refused() {
		return nil
	}
	return s
}

// noteFault logs a fault once, however often it repeats.
func (f *Fleet) noteFault(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fault != err.Error() {
		f.fault = err.Error()
		f.log.Warn("cannot use etcd; trying again", zap.Error(err))
	}
}

func (f *Fleet) noteRecovery() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fault != "" {
		f.fault = ""
		f.log.Info("in step with etcd again")
	}
}
