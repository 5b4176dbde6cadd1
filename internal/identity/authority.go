// Package identity issues the certificates with which sidecars prove which app they serve.
//
// Each node signs with a key that never leaves it: one that it made, or the user's own. Nodes share only the public
// roots, as decisions of the registry, and sidecars trust them all. A root goes through these states:
//
//	published   in the bundle, and signing nothing until the sidecars report that they hold it
//	held        its node signs with it, and keeps moving its Until on
//	lapsed      Until has passed, and with it the last certificate under it
//	retired     a rotation has replaced it
//
// Package keeper is the sidecar's side, and package inbound records its port on the application's lease.
package identity

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/identity/inbound"
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/watch"
	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	// busyInterval is between looks while a root waits to be held, and quietInterval otherwise.
	busyInterval  = 250 * time.Millisecond
	quietInterval = time.Second
	// longestSilence is how long a sidecar may go unheard before it counts as cut off or gone.
	longestSilence = 30 * time.Second
)

// Options configure an Authority.
type Options struct {
	TrustDomain string
	Lifetime    time.Duration
	// IssuerCert and IssuerKey are the files of the user's own authority. Without them the node makes a key, and
	// keeps it in KeyFile if that is set.
	IssuerCert, IssuerKey string
	KeyFile               string

	Decisions *registry.Decisions
	Gate      *readiness.Gate
	Cluster   *cluster.Cluster
	Ports     *inbound.Ports
	// OnChange is called when Remembered has something new. It must be quick.
	OnChange func()
	Log      *zap.Logger
}

// Authority is one node's part in issuing certificates. It is safe for concurrent use.
type Authority struct {
	opts    Options
	started time.Time
	holders holders
	// wanted is set by the first sidecar that needs a certificate. A cluster that has none makes no key.
	wanted        atomic.Bool
	wake, stopped chan struct{}

	askNodes  cluster.Question[nodeReport]
	tellNodes cluster.Question[struct{}]

	// regionFaults has an error for each region whose roots cannot be fetched.
	regionFaults sync.Map

	// signing belongs to Run.
	signing signing

	mu      sync.Mutex
	state   state
	changed wait.Broadcast
	regions []string
	// supplied is the last good content of the user's files, and suppliedErr what is wrong with them now.
	supplied    *issuer
	suppliedErr error
}

// state is what Run last worked out.
type state struct {
	records
	// digest is that of bundle. It is empty until the records have been loaded.
	bundle Bundle
	digest string
	// signer signs now. newest is the same, or waits for its root to be held. Either may be nil.
	signer, newest *issuer
	problem        error
}

// New fails if the node's key or the user's files cannot be used.
func New(opts Options) (a *Authority, err error) {
	a = &Authority{opts: opts, started: time.Now(), wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	a.holders = holders{byID: map[string]Holder{}, silence: min(longestSilence, opts.Lifetime/4), ports: opts.Ports, changed: opts.OnChange}
	if opts.IssuerCert != "" {
		a.supplied, err = loadIssuer(opts.IssuerCert, opts.IssuerKey, opts.TrustDomain)
	} else {
		a.signing.issuers, err = keyFile(opts.KeyFile).read()
	}
	a.askNodes = cluster.Share(opts.Cluster, "identity", a.localReport)
	a.tellNodes = cluster.ShareChange(opts.Cluster, "inbound-ports", func(_ context.Context, query url.Values) (struct{}, error) {
		declarations, err := argument[[]inbound.Declaration](query, "declarations")
		opts.Ports.Adopt(declarations)
		return struct{}{}, err
	})
	return a, err
}

// Run keeps the node's root published and the bundle current. When ctx is done it ends the requests that wait for
// a change, so it should stop together with the HTTP server.
func (a *Authority) Run(ctx context.Context) {
	defer close(a.stopped)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	if a.opts.IssuerCert != "" {
		tasks.Go(func() {
			watch.Paths(ctx, a.opts.Log, func() []string { return []string{a.opts.IssuerCert, a.opts.IssuerKey} }, a.reloadSupplied)
		})
	}
	tasks.Go(func() { a.followNodes(ctx) })
	if !a.opts.Gate.AwaitRegistry(ctx) {
		return
	}
	for ctx.Err() == nil {
		decided := a.opts.Decisions.Changed()
		a.show(a.signing.problem)
		a.show(a.tendIssuers(ctx))
		var due <-chan time.Time
		if now, _ := a.current(); now.newest != now.signer {
			due = time.After(busyInterval)
		} else if now.newest != nil || now.problem != nil {
			due = time.After(quietInterval)
		}
		select {
		case <-ctx.Done():
		case <-decided:
		case <-a.wake:
		case <-due:
		}
	}
}

func (a *Authority) reloadSupplied() {
	loaded, err := loadIssuer(a.opts.IssuerCert, a.opts.IssuerKey, a.opts.TrustDomain)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.suppliedErr = err; err != nil {
		a.opts.Log.Error("cannot reload the issuer, so the last good one stays in use", zap.Error(err))
		return
	}
	a.supplied = loaded
	wait.Wake(a.wake)
}

// show makes the records and this node's issuers the state, and wakes the requests that wait if it has changed.
func (a *Authority) show(problem error) {
	if problem != nil && a.signing.problem == nil && !errors.Is(problem, context.Canceled) {
		a.opts.Log.Error("cannot keep this node's signing key in order, and will keep trying", zap.Error(problem))
	}
	a.signing.problem = problem
	next := state{records: readRecords(a.opts.Decisions), problem: problem}
	next.signer, next.newest = a.signing.signer(next.records), a.signing.newest()
	next.bundle = next.records.bundle(a.opts.TrustDomain)

	a.mu.Lock()
	defer a.mu.Unlock()
	for _, region := range a.regions {
		for _, root := range a.regionBundle(region).Roots {
			root.Region = region
			next.bundle.Roots = append(next.bundle.Roots, root)
		}
	}
	next.bundle.Roots = distinct(next.bundle.Roots)
	next.digest = next.bundle.digest()
	if next.digest != a.state.digest || next.signer != a.state.signer {
		a.changed.Send()
	}
	a.state = next
}

func (a *Authority) current() (state, <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state, a.changed.Next()
}

// await returns the first state that passes a test, or else the one in force after a time.
func (a *Authority) await(ctx context.Context, limit time.Duration, reached func(state) bool) state {
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	for {
		now, changed := a.current()
		if reached(now) {
			return now
		}
		select {
		case <-changed:
			continue
		case <-timeout.C:
		case <-ctx.Done():
		case <-a.stopped:
		}
		return now
	}
}

func (a *Authority) want() {
	if !a.wanted.Swap(true) {
		wait.Wake(a.wake)
	}
}
