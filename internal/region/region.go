// Package region follows the registries of other regions, read-only. Each copy is a registry of its own, so nothing
// local sees a remote instance unless it asks: Eureka's lists through Listed, and the catalog through Failover.
package region

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/follow"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

// A starting node waits for a region's first copy, or its proxies would lose the endpoints that they are failing over
// to. It waits answerWait for a region to begin its reply, and copyWait for one that has.
const (
	answerWait = 2 * time.Second
	copyWait   = 15 * time.Second
)

// Options configure a Region.
type Options struct {
	// Name and Own, the node's region, are in lower case. Own may be empty.
	Name, Own string
	Servers   []*client.Client
	// Apps, unless nil, are the only ones that Eureka's lists take from the region.
	Apps   []string
	Naming registry.Naming
	Log    *zap.Logger
}

// Region is the copy of one region. It is safe for concurrent use.
type Region struct {
	opts     Options
	registry *registry.Registry
	lists    *lists.Cache
	follower *follow.Follower
	// inbound counts the instances that have inbound sidecars.
	inbound atomic.Int64
	// tried is called once the first poll has ended.
	tried func()
	// unreported is set by a change to the copy, until the poll that made it has ended.
	unreported atomic.Bool
	onChange   func()
}

// New returns a region that has not been asked anything yet.
func New(opts Options) *Region {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	r := &Region{opts: opts, lists: lists.New(), onChange: func() {}}
	r.registry = registry.New(registry.Options{Naming: opts.Naming, NoLeases: true, Log: opts.Log})
	r.unreported.Store(true) // an empty first copy replaces a saved one too
	r.lists.Follow(r.registry, time.Time{})
	r.registry.Follow(nil, func(event registry.Event) {
		r.inbound.Add(countInbound(event.After) - countInbound(event.Before))
		r.unreported.Store(true)
	})
	for _, server := range opts.Servers {
		server.ListOwnRegionOnly()
	}
	r.follower = follow.New(r.registry, follow.Options{
		Servers: opts.Servers, Subject: "region " + opts.Name, UseCursor: true, Check: r.checkServer, Log: opts.Log,
		Owner: follow.Owner{Polled: r.polled},
	})
	return r
}

func (r *Region) polled(_ context.Context, err error) {
	if err == nil && r.unreported.Swap(false) {
		r.onChange()
	}
	r.tried()
}

func countInbound(entry *registry.Entry) int64 {
	if entry == nil || entry.Metadata.Get(workload.InboundPortLabel) == "" {
		return 0
	}
	return 1
}

// checkServer refuses a URL that leads back to this region, whose instances would pass for a second set.
func (r *Region) checkServer(header http.Header) error {
	if r.opts.Own != "" && header.Get(lists.RegionHeader) == r.opts.Own {
		return errors.New("its URL leads to a server of this region, " + r.opts.Own)
	}
	return nil
}

// Run follows the region until ctx is done. It calls started once the node need wait for it no longer.
func (r *Region) Run(ctx context.Context, started func()) {
	r.tried = sync.OnceFunc(started)
	patience := time.AfterFunc(answerWait, r.tried)
	defer patience.Stop()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: sync.OnceFunc(func() { patience.Reset(copyWait) })})
	var running sync.WaitGroup
	running.Go(func() { r.registry.Run(ctx) })
	r.follower.Run(ctx)
	running.Wait()
}

// Listed is the region as Eureka's clients get it.
func (r *Region) Listed() eureka.RemoteRegion {
	listed := eureka.RemoteRegion{Name: r.opts.Name, Part: lists.Part{Cache: r.lists}}
	if r.opts.Apps != nil {
		apps := map[string]bool{}
		for _, app := range r.opts.Apps {
			apps[strings.ToUpper(strings.TrimSpace(app))] = true
		}
		listed.Includes = func(app string) bool { return apps[app] }
	}
	return listed
}

// Hold reports whether an instance is a copy of one of a region's. Ids and addresses alone may repeat across regions.
func (all Regions) Hold(instance *registry.Instance) bool {
	return slices.ContainsFunc(all, func(r *Region) bool {
		held := r.registry.Registered(instance.Key)
		return held != nil && held.IPAddr == instance.IPAddr && held.LastDirty == instance.LastDirty
	})
}

// Status is a region at one moment.
type Status struct {
	Name string `json:"name"`
	// URL is that of the server which is followed, or is tried next.
	URL       string `json:"url"`
	Instances int    `json:"instances"`
	// Inbound of them take mutual TLS.
	Inbound int `json:"inbound"`
	// SyncedAt is when the copy last matched the region. It is zero until there is one.
	SyncedAt time.Time `json:"syncedAt,omitzero"`
	// Problem says why the copy may be out of date.
	Problem string `json:"problem,omitempty"`
}

// overdueAfter is how old a copy may be, while a poll is still under way, before that is a problem.
const overdueAfter = 5 * time.Second

// Status waits on no network.
func (r *Region) Status() Status {
	following := r.follower.Status()
	status := Status{
		Name: r.opts.Name, URL: following.Servers[following.Current].Server.Root(),
		Instances: r.registry.Len(), Inbound: int(r.inbound.Load()), SyncedAt: following.SyncedAt, Problem: following.Problem(),
	}
	switch {
	case status.Problem != "":
	case time.Since(status.SyncedAt) > overdueAfter:
		status.Problem = "waiting for a reply from " + status.URL
	case following.Kept > 0:
		status.Problem = fmt.Sprintf("keeping %d instances that vanished from it, as they do when its server restarts", following.Kept)
	}
	return status
}
