package identity

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/pemfile"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

const (
	regionInterval = time.Second
	maxFollowers   = 100
)

// Roots answers RootsRoute with this region's own roots, so trust does not pass on to a third region. A follower
// says which of them its sidecars hold, and rotations then wait for it.
func (a *Authority) Roots(_ context.Context, query url.Values) (Bundle, error) {
	now, _ := a.current()
	if now.digest == "" {
		return Bundle{}, a.whyNotSigning(now)
	}
	if query.Has("follower") {
		sent, err := argument[Holder](query, "follower")
		if err != nil {
			return Bundle{}, err
		}
		follower := Holder{Kind: Follower, Name: sent.Name, Roots: sent.Roots, PartlyHeld: sent.PartlyHeld, Expires: time.Now().Add(a.opts.Lifetime)}
		if !address.IsName(follower.Name) || !follower.withinLimits() {
			return Bundle{}, jsonapi.BadRequest("follower needs a region's name, and at most %d root IDs", maxHolderRoots)
		}
		if !a.holders.knows(follower) && a.holders.count(Follower) >= maxFollowers {
			return Bundle{}, jsonapi.BadRequest("%d regions follow this one already", maxFollowers)
		}
		if err := a.holders.note(follower); err != nil {
			return Bundle{}, err
		}
	}
	return now.records.bundle(a.opts.TrustDomain), nil
}

// KeepRegions names the regions whose roots this node's sidecars trust.
func (a *Authority) KeepRegions(names []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.regions = slices.Sorted(slices.Values(names))
	wait.Wake(a.wake)
}

// regionBundle is the last that any node fetched. Its roots do not lapse while the region is out of reach.
func (a *Authority) regionBundle(name string) Bundle {
	decision, _ := a.opts.Decisions.Get(regionPrefix + name)
	bundle, _ := decode[Bundle](decision)
	return bundle
}

// FollowRegion copies another region's roots until ctx is done. Whoever answers at servers becomes an authority for
// every app, so they must be reached over TLS.
func (a *Authority) FollowRegion(ctx context.Context, ownName, name string, servers jsonapi.Servers) {
	defer a.regionFaults.Delete(name)
	if !a.opts.Gate.AwaitRegistry(ctx) {
		return
	}
	for {
		err := a.fetchRegion(ctx, ownName, name, servers)
		if err == nil {
			a.regionFaults.Delete(name)
		} else if _, failing := a.regionFaults.Swap(name, err); !failing && ctx.Err() == nil {
			a.opts.Log.Warn("cannot fetch a region's roots, so those last fetched stay trusted", zap.String("region", name), zap.Error(err))
		}
		if !wait.For(ctx, min(regionInterval, a.holders.silence/3)) {
			return
		}
	}
}

func (a *Authority) fetchRegion(ctx context.Context, ownName, name string, servers jsonapi.Servers) error {
	known := a.regionBundle(name)
	fetched, err := jsonapi.CallAny[Bundle](ctx, servers, http.MethodGet, RootsRoute, Argument("follower", a.asFollower(ownName, known)))
	if err != nil {
		return err
	}
	if fetched.TrustDomain != a.opts.TrustDomain {
		return fmt.Errorf("its trust domain is %.300q, and this region's is %q", fetched.TrustDomain, a.opts.TrustDomain)
	}
	for i, root := range fetched.Roots {
		if parsed, err := pemfile.Certificates([]byte(root.PEM)); err != nil || len(parsed) != 1 || RootID(parsed[0]) != root.ID {
			return fmt.Errorf("its root %.20q is not the certificate with that ID", root.ID)
		}
		fetched.Roots[i].Region = ""
	}
	if merged := fetched.Over(known, time.Now()); merged.digest() != known.digest() {
		return decideAtOnce(a.opts.Decisions, regionPrefix+name, 0, merged)
	}
	return nil
}

// asFollower sums up which of a region's roots this region's sidecars hold. A root that the region has dropped is
// in no bundle here, so every root that only some hold is listed, whoever's it is.
func (a *Authority) asFollower(ownName string, theirs Bundle) Holder {
	verifiers, held := 0, map[string]int{}
	for _, h := range a.holders.list() {
		if h.Kind == Issued && h.verifies() {
			verifiers++
			for _, id := range h.Roots {
				held[id]++
			}
		}
	}
	follower := Holder{Kind: Follower, Name: ownName}
	for _, id := range theirs.IDs() {
		if held[id] >= verifiers && time.Since(a.started) > reconnectTime {
			follower.Roots = append(follower.Roots, id)
			delete(held, id)
		}
	}
	for id := range held {
		if len(follower.Roots)+len(follower.PartlyHeld) < maxHolderRoots-1 {
			follower.PartlyHeld = append(follower.PartlyHeld, id)
		}
	}
	return follower
}
