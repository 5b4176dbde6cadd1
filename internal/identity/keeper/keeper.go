// Package keeper keeps an app's key, certificate and roots in files on its own host, and tells Rollcall what is loaded.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/identity/inbound"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/wait"
)

const (
	// callTimeout is for each server, and pollTimeout for a report that the server holds until it has news.
	callTimeout = 8 * time.Second
	pollTimeout = 20 * time.Second
	// stopTimeout delays the exit only while a server is out of reach.
	stopTimeout = time.Second
	// retryPause is short, since a node that has just started waits only a few seconds to hear from every sidecar.
	retryPause   = 500 * time.Millisecond
	refusedPause = 5 * time.Second
	// Trouble is logged once it has lasted for complaintDelay, and then at each complaintInterval.
	complaintDelay    = 3 * time.Second
	complaintInterval = time.Minute
)

// Options configure a Keeper.
type Options struct {
	// Name tells this process from the app's others, and is the same after a restart.
	App, Name string
	Directory *Directory
	Servers   jsonapi.Servers
	// Supplied, if set, stand in for a certificate from Rollcall.
	Supplied SuppliedFiles
	// AwaitCredential has Start wait while the servers do not know the credential, where it would give up.
	AwaitCredential bool
	// Loaded returns nil once the files' readers have what was last written.
	Loaded func(context.Context) error
	Log    *zap.Logger
}

// ErrNoIssuer is in the Refusal for servers that all answer 404, as Java Eureka and the first release do.
var ErrNoIssuer = errors.New("the server is not a Rollcall that issues certificates")

// Refusal says that asking again would not help.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }

// source is where an identity comes from. One goroutine at a time uses it.
type source interface {
	// refresh brings the identity up to date, if it is due. After an error, the last good one stays.
	refresh(context.Context) error
	// current is the zero value until the first refresh that succeeds.
	current() (files, identity.Holder)
	// poll sends a report, and waits for news if asked to.
	poll(ctx context.Context, report url.Values, waits bool) error
}

// Keeper is one app's identity on one host. Call Start, and then Run.
type Keeper struct {
	opts    Options
	source  source
	written files
	// unloaded says that readers may not have the written files yet.
	unloaded bool

	mu sync.Mutex
	// loaded is what readers are known to have, and listener is set once there is one to declare.
	loaded   identity.Holder
	listener func() inbound.Sidecar
}

// New returns a Keeper that has written nothing.
func New(opts Options) *Keeper {
	opts.App = strings.ToLower(opts.App)
	k := &Keeper{opts: opts}
	if opts.Supplied != (SuppliedFiles{}) {
		k.loaded.Kind, k.source = identity.Supplied, newSupplied(opts)
	} else {
		k.loaded.Kind, k.source = identity.Issued, &issued{servers: slices.Clone(opts.Servers), report: func() url.Values { return k.report(false) }, log: opts.Log}
	}
	return k
}

// Start returns once the files are written, however long that takes, unless ctx ends or there is a Refusal.
func (k *Keeper) Start(ctx context.Context) error {
	if err := identity.CheckApp(k.opts.App); err != nil {
		return Refusal{err}
	}
	if err := k.insist(ctx, "still waiting for a certificate", k.source.refresh); err != nil {
		return err
	}
	k.written, k.loaded = k.source.current()
	return k.opts.Directory.write(k.written)
}

// Declare records an inbound listener, and has every later report repeat it. It may run beside Run.
func (k *Keeper) Declare(ctx context.Context, listener func() inbound.Sidecar) error {
	k.mu.Lock()
	k.listener = listener
	k.mu.Unlock()
	servers := slices.Clone(k.opts.Servers)
	return k.insist(ctx, "still waiting to declare the inbound port", func(ctx context.Context) error {
		_, err := call[identity.Trust](ctx, servers, callTimeout, identity.ReportRoute, k.report(false))
		return err
	})
}

func (k *Keeper) insist(ctx context.Context, complaint string, try func(context.Context) error) error {
	trouble := trouble{log: k.opts.Log, complaint: complaint}
	for {
		err := try(ctx)
		unknown := statusOf(err) == http.StatusUnauthorized
		if _, final := errors.AsType[Refusal](err); err == nil || final && (!unknown || !k.opts.AwaitCredential) {
			return err
		}
		if !trouble.pause(ctx, err) {
			return ctx.Err()
		}
	}
}

// Run keeps the files current until ctx is done, and then tells Rollcall that they are no longer in use.
func (k *Keeper) Run(ctx context.Context) {
	trouble := trouble{log: k.opts.Log, complaint: "cannot keep the identity up to date; the present certificate stays in use"}
	for ctx.Err() == nil {
		// New roots are loaded though no node can sign yet, since it may be waiting for just that.
		err := errors.Join(k.source.refresh(ctx), k.install(ctx))
		if err = errors.Join(err, k.source.poll(ctx, k.report(false), err == nil)); err != nil {
			trouble.pause(ctx, err, zap.Time("expires", k.loaded.Expires))
		} else {
			trouble.end()
		}
	}
	_, _ = call[identity.Trust](context.WithoutCancel(ctx), slices.Clone(k.opts.Servers), stopTimeout, identity.ReportRoute, k.report(true)) // it is then listed as silent
}

func (k *Keeper) install(ctx context.Context) error {
	next, holder := k.source.current()
	if next != k.written {
		if err := k.opts.Directory.write(next); err != nil {
			return err
		}
		k.written, k.unloaded = next, true
	}
	if k.unloaded {
		if err := k.opts.Loaded(ctx); err != nil {
			return fmt.Errorf("the new files may not be loaded: %w", err)
		}
		k.unloaded = false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.loaded = holder
	return nil
}

func (k *Keeper) report(stopped bool) url.Values {
	k.mu.Lock()
	defer k.mu.Unlock()
	holder := k.loaded
	holder.App, holder.Name, holder.Stopped = k.opts.App, k.opts.Name, stopped
	if k.listener != nil {
		holder.Inbound = new(k.listener())
	}
	return identity.Argument("sidecar", holder)
}

// call gives a Refusal if a server refuses, or if none of them issues certificates.
func call[T any](ctx context.Context, servers jsonapi.Servers, timeout time.Duration, route string, query url.Values) (T, error) {
	var passing error
	reply, err := jsonapi.Try(ctx, servers, func(server *jsonapi.Client) (T, error) {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		reply, err := jsonapi.Call[T](attempt, server, http.MethodPost, route, query)
		if err != nil && !errors.Is(err, jsonapi.ErrNoAPI) {
			passing = err
		}
		return reply, err
	})
	switch {
	case err == nil:
		return reply, nil
	case jsonapi.IsFinal(err):
		return reply, Refusal{err}
	case passing == nil:
		return reply, Refusal{ErrNoIssuer}
	default:
		return reply, passing
	}
}

// statusOf is 0 for an error that is no server's refusal.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*jsonapi.Error](err); ok {
		return refusal.Status
	}
	return 0
}

// trouble spaces the tries after a failure, and the lines about it.
type trouble struct {
	log       *zap.Logger
	complaint string
	// due is when the next line is. It is zero while all is well.
	due    time.Time
	logged bool
}

// pause reports whether it ended before ctx did.
func (t *trouble) pause(ctx context.Context, err error, fields ...zap.Field) bool {
	if t.due.IsZero() {
		t.due = time.Now().Add(complaintDelay)
	} else if time.Now().After(t.due) && ctx.Err() == nil {
		t.log.Warn(t.complaint, append(fields, zap.Error(err))...)
		t.due, t.logged = time.Now().Add(complaintInterval), true
	}
	pause := retryPause
	if _, refused := errors.AsType[Refusal](err); refused {
		pause = refusedPause
	}
	return wait.For(ctx, pause/2+rand.N(pause))
}

func (t *trouble) end() {
	if t.logged {
		t.log.Info("the identity is up to date again")
	}
	t.due, t.logged = time.Time{}, false
}
