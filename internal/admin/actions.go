package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Change is the outcome of a drain, an undrain or an eviction.
type Change struct {
	registry.Key
	// Result says in a sentence what has happened.
	Result string `json:"result"`
	// Status is the instance's now. It is empty once the instance is gone, and lags on a mirror.
	Status registry.Status `json:"status,omitempty"`
	// Override is the one in force now. It may outlast the lease.
	Override registry.Status `json:"override,omitempty"`
	// Unserved lists the instance's services that now have no endpoint.
	Unserved []string `json:"unserved"`
	// Progress is the query for the progress route, which says whether anything still sends to the instance.
	Progress string `json:"progress"`
}

func originOf(ctx context.Context) registry.Origin {
	caller := auth.CallerOf(ctx)
	return registry.Origin{Source: registry.FromOperator, Actor: caller.Actor(), Addr: caller.Addr().String()}
}

func (a *API) drain(ctx context.Context, query url.Values) (Change, error) {
	// A deploy script may come here after the instance has cancelled, and still has to wait for the proxies.
	if key, err := keyOf(query); err == nil && !a.opts.Registry.Amendable(key) {
		if t, known := a.targetNamed(key); known {
			return Change{Key: key, Unserved: []string{}, Progress: t.query().Encode()}.described(drainResult), nil
		}
	}
	return a.change(ctx, query, drainResult, func(ctx context.Context, key registry.Key, origin registry.Origin) error {
		return a.opts.Writer.SetOverride(ctx, key, registry.OutOfService, origin)
	})
}

func (a *API) undrain(ctx context.Context, query url.Values) (Change, error) {
	return a.change(ctx, query, undrainResult, a.opts.Writer.RemoveOverride)
}

func (a *API) evict(ctx context.Context, query url.Values) (Change, error) {
	return a.change(ctx, query, evictResult, a.opts.Writer.Cancel)
}

func drainResult(c Change) string {
	switch {
	case c.Status != "":
		return fmt.Sprintf("Drained %s.", c.Key)
	case c.Override != "":
		return fmt.Sprintf("%s is no longer registered, and stays drained if it registers again.", c.Key)
	}
	return fmt.Sprintf("%s is no longer registered. If it is alive it will register again, undrained.", c.Key)
}

func undrainResult(c Change) string {
	switch c.Status {
	case registry.Up, registry.OutOfService:
		return fmt.Sprintf("Undrained %s.", c.Key)
	case "":
		return fmt.Sprintf("Undrained %s, which is no longer registered.", c.Key)
	}
	return fmt.Sprintf("Undrained %s, but it reports itself %s.", c.Key, c.Status)
}

func evictResult(c Change) string {
	return fmt.Sprintf("Evicted %s. If it is alive it will register again, undrained, at its next heartbeat.", c.Key)
}

func (c Change) described(result func(Change) string) Change {
	c.Result = result(c)
	return c
}

// inTime refuses a change that arrives after the time in before, by when its caller has reported a failure.
func inTime[T any](handler jsonapi.Handler[T]) jsonapi.Handler[T] {
	return func(ctx context.Context, query url.Values) (none T, err error) {
		if query.Has("before") {
			before, err := time.Parse(time.RFC3339Nano, query.Get("before"))
			if err != nil {
				return none, jsonapi.BadRequest("before must be a time in RFC 3339 form")
			} else if time.Now().After(before) {
				return none, jsonapi.Conflict("the request arrived too late, so nothing was changed")
			}
		}
		return handler(ctx, query)
	}
}

// conflict is the error for a change whose condition does not hold.
func (a *API) change(ctx context.Context, query url.Values, result func(Change) string, write func(context.Context, registry.Key, registry.Origin) error) (Change, error) {
	key, err := keyOf(query)
	if err != nil {
		return Change{}, err
	}
	t, known := a.targetNamed(key)
	if !known || !a.opts.Registry.Amendable(key) {
		return Change{}, a.noSuchInstance(key)
	}
	before := a.opts.Registry.Get(key)
	if before != nil && query.Get("keepLast") == "true" {
		if lastIn := a.describe(before, a.newPlacer()).LastIn; len(lastIn) > 0 {
			return Change{}, jsonapi.Conflict("%s is now the last endpoint of %s, so nothing was changed", key, strings.Join(lastIn, ", "))
		}
	}
	change := Change{Key: key, Unserved: []string{}, Progress: t.query().Encode()}
	if err := write(ctx, key, originOf(ctx)); errors.Is(err, registry.ErrNotFound) {
		return Change{}, a.noSuchInstance(key)
	} else if errors.Is(err, registry.ErrImported) {
		return Change{}, jsonapi.BadRequest("%v", err)
	} else if err != nil {
		return Change{}, err
	}
	if after := a.opts.Registry.Get(key); after != nil {
		change.Status, change.Override = after.Status, after.Override
	} else if lapsed, found := a.opts.Registry.LapsedOverride(key); found {
		change.Override = lapsed.Override.Status
	}
	change = change.described(result)
	if before == nil {
		return change, nil
	}
	for _, count := range a.opts.Catalog.Census(before.Services...) {
		if count.Endpoints == 0 {
			change.Unserved = append(change.Unserved, count.Name)
		}
	}
	return change, nil
}

// noSuchInstance is no 404 from a node that does not know every instance yet.
func (a *API) noSuchInstance(key registry.Key) error {
	return cmp.Or(a.opts.Gate.Err(), jsonapi.NotFound("%s is not registered", key))
}
