// Package rollout tries each new version of a service on a share of its calls, compares it with the old version, and
// steps it up or rolls it back.
//
// Every node judges the calls that all nodes have counted, and writes what it concludes as a registry.Decision. None
// leads: where two conclude differently, the ranks of their decisions make the rollback win. The catalog turns the
// decision into shares, and gives a version that it has not heard of the first step's.
//
// Lock order: Controller.writing, Controller.mu, then the catalog's and the decisions'.
package rollout

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

const roundInterval = time.Second

// Catalog is the part of a catalog.Catalog that rollouts use.
type Catalog interface {
	SetRolloutPlans(map[string]*snapshot.RolloutPlan)
	Fleet(service string) catalog.Fleet
}

// Options configure a Controller.
type Options struct {
	Policy    *policy.Policy
	Catalog   Catalog
	Decisions *registry.Decisions
	Totals    func(ctx context.Context, service string) (traffic.Totals, error)
	// Ready returns nil while the registry is whole. Until then an old version may only seem to have gone.
	Ready func() error
	// Now is the cluster's clock.
	Now func() time.Time
	Log *zap.Logger
}

// Controller carries out the rollouts of every service that has one. It is safe for concurrent use.
type Controller struct {
	opts Options
	// writing makes reading a record and deciding on the next one step.
	writing sync.Mutex

	mu      sync.Mutex
	watches map[string]*watch
}

// New gives the catalog the plans that have been decided so far.
func New(opts Options) *Controller {
	c := &Controller{opts: opts}
	c.SetPolicy(opts.Policy)
	return c
}

// SetPolicy replaces the policy.
func (c *Controller) SetPolicy(p *policy.Policy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	watches := map[string]*watch{}
	for _, service := range p.Names() {
		rollout := p.Service(service).Rollout
		if rollout == nil {
			continue
		}
		w := c.watches[service]
		if w == nil || w.policy.By != rollout.By {
			w = &watch{began: c.opts.Now(), seen: map[string]time.Time{}}
		}
		w.policy, watches[service] = rollout, w
	}
	c.watches = watches
	c.publish()
}

// BeforeServing must be called when the registry becomes whole, and before any proxy is answered.
func (c *Controller) BeforeServing() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.watches {
		w.began = c.opts.Now()
		clear(w.seen)
	}
	c.publish()
}

// Run judges until ctx is done.
func (c *Controller) Run(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	// Another node's rollback must not wait for a round, which a node that does not answer can hold up.
	following.Go(func() {
		for {
			changed := c.opts.Decisions.Changed()
			if c.republish(); !wait.Until(ctx, changed) {
				return
			}
		}
	})
	for wait.For(ctx, roundInterval) {
		if c.opts.Ready() == nil {
			c.gather(ctx)
			c.decide(ctx)
		}
	}
}

func (c *Controller) republish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.watches) > 0 {
		c.publish()
	}
}

// publish gives the catalog every plan. The caller holds c.mu.
func (c *Controller) publish() {
	plans := make(map[string]*snapshot.RolloutPlan, len(c.watches))
	for service, w := range c.watches {
		if r, _ := c.read(service, w); r.Stable != nil {
			plans[service] = r.plan()
		} else {
			plans[service] = &snapshot.RolloutPlan{Began: w.began.UnixNano()}
		}
	}
	c.opts.Catalog.SetRolloutPlans(plans)
}

// read returns the zero record if nothing has been decided.
func (c *Controller) read(service string, w *watch) (record, error) {
	decision, found := c.opts.Decisions.Get(decisionName(service, w.policy.By))
	if !found {
		return record{}, nil
	}
	if decision.Version != w.decoded.version {
		w.decoded.record, w.decoded.err = decode(decision)
		w.decoded.version = decision.Version
	}
	return w.decoded.record, w.decoded.err
}

func (c *Controller) services() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.watches))
}

// visit calls f under the lock, if the service has a rollout whose record can be read.
func (c *Controller) visit(service string, f func(*watch, record)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.watches[service]; w != nil {
		if r, err := c.read(service, w); err == nil {
			f(w, r)
		}
	}
}

// gather reads the calls to each service that has a version on trial.
func (c *Controller) gather(ctx context.Context) {
	var onTrial []string
	for _, service := range c.services() {
		c.visit(service, func(_ *watch, r record) {
			if r.State == InProgress {
				onTrial = append(onTrial, service)
			}
		})
	}
	read, err := traffic.ReadEach(ctx, c.opts.Totals, onTrial)
	if err != nil && ctx.Err() == nil {
		c.opts.Log.Warn("cannot read the calls that a rollout is judged by", zap.Error(err))
	}
	for service, totals := range read {
		c.visit(service, func(w *watch, r record) { w.observe(r, totals, c.opts.Now()) })
	}
}

func (c *Controller) decide(ctx context.Context) {
	c.writing.Lock()
	defer c.writing.Unlock()
	var decisions []registry.Decision
	wanted := map[string]registry.Decision{}
	for _, service := range c.services() {
		c.visit(service, func(w *watch, r record) {
			next, name := w.next(r, c.opts.Catalog.Fleet(service), c.opts.Now()), decisionName(service, w.policy.By)
			if decision := next.decision(name); next.Stable != nil && !bytes.Equal(decision.Value, r.decision(name).Value) {
				if decisions, wanted[service] = append(decisions, decision), decision; w.refused == nil {
					c.logChange(service, r, next)
				}
			} else {
				w.refused = nil
			}
		})
	}
	if len(decisions) == 0 {
		return
	}
	err := c.opts.Decisions.Decide(ctx, decisions...)
	if err != nil && ctx.Err() == nil {
		c.opts.Log.Warn("cannot store the state of a rollout", zap.Error(err))
	}
	for service, decision := range wanted {
		held, found := c.opts.Decisions.Get(decision.Name)
		c.visit(service, func(w *watch, _ record) {
			if w.refused = nil; !found || held.Rank < decision.Rank {
				w.refused = err
			}
		})
	}
}

func (c *Controller) logChange(service string, before, after record) {
	if after.State == Steady || after.Round == before.Round && after.State == before.State && after.Step == before.Step {
		return
	}
	level := zap.InfoLevel
	if after.State == RolledBack || after.State == Unjudged {
		level = zap.WarnLevel
	}
	c.opts.Log.Log(level, "rollout changed", zap.String("service", service), zap.String("version", after.Version),
		zap.String("state", string(after.State)), zap.Int("step", after.Step), zap.String("reason", after.Reason))
}
