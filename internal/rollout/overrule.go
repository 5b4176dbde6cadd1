package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// Overrule carries out an operator's action on a version, or on the one last tried if that is nil. Doing it twice
// changes nothing more.
func (c *Controller) Overrule(ctx context.Context, service string, action Action, version *string, actor string) (Status, error) {
	if err := c.opts.Ready(); err != nil {
		return Status{}, err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	service = strings.ToLower(service)
	name, next, err := c.overruled(service, action, version, actor)
	if err != nil {
		return Status{}, err
	}
	err = c.opts.Decisions.Decide(ctx, next.decision(name))
	if c.republish(); err != nil {
		return Status{}, fmt.Errorf("%s of %s: %w", action, service, err)
	}
	return c.Status(service)
}

func (c *Controller) overruled(service string, action Action, version *string, actor string) (name string, next record, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, err := c.watchOf(service)
	if err != nil {
		return "", next, err
	}
	r, err := c.read(service, w)
	if err != nil {
		return "", next, jsonapi.Conflict("%v", err)
	}
	fleet, now := c.opts.Catalog.Fleet(service), c.opts.Now()
	if r = r.withArrivals(fleet, now); r.State == InProgress {
		r.Evidence = w.trialOf(r).judge.evidence()
	}
	if version == nil {
		if version = &r.Version; r.State == Steady {
			return "", next, jsonapi.Conflict("%s has no new version to %s", service, action)
		}
	}
	if next, err = r.overruled(action, *version, fleet, actor, now); err == nil {
		c.logChange(service, r, next)
	}
	return decisionName(service, w.policy.By), next, err
}

func (r record) overruled(action Action, version string, fleet catalog.Fleet, actor string, now time.Time) (record, error) {
	latest, stable := r.State != Steady && version == r.Version, slices.Contains(r.Stable, version)
	switch {
	case action == Abort && latest && r.State == RolledBack, action == Promote && latest && r.State == Promoted,
		action == Retry && latest && r.State == InProgress:
		return r, nil
	case action == Abort && !latest:
		return r, jsonapi.Conflict("%.200q is not the version that was last tried", version)
	case action == Abort && stable && weightOf(fleet, r.From...) == 0:
		return r, jsonapi.Conflict("no instance of %s is UP to go back to; deploy it again", names(r.From))
	case action == Abort:
		r.Overruled = true
		return r.rollBack(now, fmt.Sprintf("Aborted by %s.", actor)), nil
	case weightOf(fleet, version) == 0 && (action == Promote || !slices.Contains(r.RolledBack, version)):
		return r, jsonapi.Conflict("no instance that is UP has the version %.200q", version)
	case action == Promote && latest && r.State == Unjudged:
		r.State, r.Since, r.Reason, r.Overruled = Promoted, now, fmt.Sprintf("Promoted by %s.", actor), true
		return r, nil
	case stable:
		return r, jsonapi.Conflict("%s is the stable version already", Name(version))
	case action == Retry:
		return r.try(version, now), nil
	}
	// A promotion stays in the trial's round, so that a rollback which this node has yet to hear of still wins.
	if !latest || r.State != InProgress {
		r = r.try(version, now)
	}
	r.Overruled = true
	return r.accept(Promoted, now, fmt.Sprintf("Promoted by %s.", actor)), nil
}
