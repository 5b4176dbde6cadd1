package admin

import (
	"cmp"
	"context"
	"errors"
	"net/url"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Change is the outcome of a drain, an undrain or an eviction.
type Change struct {
	registry.Key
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
			return Change{Key: key, Unserved: []string{}, Progress: t.query().Encode()}, nil
		}
	}
	return a.change(ctx, query, func(ctx context.Context, key registry.Key, origin registry.Origin) error {
		return a.opts.Writer.SetOverride(ctx, key, registry.OutOfService, origin)
	})
}

func (a *API) undrain(ctx context.Context, query url.Values) (Change, error) {
	return a.change(ctx, query, a.opts.Writer.RemoveOverride)
}

func (a *API) evict(ctx context.Context, query url.Values) (Change, error) {
	return a.change(ctx, query, a.opts.Writer.Cancel)
}

func (a *API) change(ctx context.Context, query url.Values, write func(context.Context, registry.Key, registry.Origin) error) (Change, error) {
	key, err := keyOf(query)
	if err != nil {
		return Change{}, err
	}
	t, known := a.targetNamed(key)
	if !known || !a.opts.Registry.Amendable(key) {
		return Change{}, a.noSuchInstance(key)
	}
	before := a.opts.Registry.Get(key)
	change := Change{Key: key, Unserved: []string{}, Progress: t.query().Encode()}
	if err := write(ctx, key, originOf(ctx)); errors.Is(err, registry.ErrNotFound) {
		return Change{}, a.noSuchInstance(key)
	} else if err != nil {
		return Change{}, err
	}
	if after := a.opts.Registry.Get(key); after != nil {
		change.Status, change.Override = after.Status, after.Override
	} else if lapsed, found := a.opts.Registry.LapsedOverride(key); found {
		change.Override = lapsed.Override.Status
	}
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
