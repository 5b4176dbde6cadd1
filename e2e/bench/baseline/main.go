// Baseline is what Rollcall is measured against, besides Eureka:
//
//	baseline floor HTTP-ADDR              an empty net/http handler
//	baseline snapshot HTTP-ADDR XDS-ADDR  registrations in, endpoints out, through go-control-plane's SnapshotCache
//	baseline linear HTTP-ADDR XDS-ADDR    the same through its LinearCache
//	baseline bare HTTP-ADDR XDS-ADDR      the same through gRPC alone, as the floor for pushes
//
// The control planes have every advantage that is easy to give: no disk, no leases, no log, no debounce,
// only changed services rebuilt, bursts merged, and Rollcall's own gRPC windows.
package main

import (
	"context"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"
)

// publisher takes the assignments that have changed, by service.
type publisher func(changed map[string]types.Resource) error

type controlPlane func(...grpc.ServerOption) (*grpc.Server, publisher)

var controlPlanes = map[string]controlPlane{"snapshot": cached(snapshotCache), "linear": cached(linearCache), "bare": bareGRPC}

func main() {
	var handler http.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	if build := controlPlanes[os.Args[1]]; build != nil {
		xds, publish := build(grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(1<<20))
		// gRPC gives a plain TCP connection a user timeout of 20 s. With Go's keepalive probes, 15 s apart, Linux then
		// resets an idle connection if one probe is lost, as can happen when thousands fall due together.
		listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", os.Args[3])
		if err != nil {
			log.Fatal(err)
		}
		go func() { log.Fatal(xds.Serve(listener)) }()
		handler = serveRegistry(publish)
	}
	log.Fatal(http.ListenAndServe(os.Args[2], handler))
}

func cached(build func() (cache.Cache, publisher)) controlPlane {
	return func(options ...grpc.ServerOption) (*grpc.Server, publisher) {
		resources, publish := build()
		xds := grpc.NewServer(options...)
		discoveryv3.RegisterAggregatedDiscoveryServiceServer(xds, server.NewServer(context.Background(), resources, nil))
		return xds, publish
	}
}

func linearCache() (cache.Cache, publisher) {
	linear := cache.NewLinearCache(resource.EndpointType)
	return linear, func(changed map[string]types.Resource) error { return linear.UpdateResources(changed, nil) }
}

// oneSnapshot has every proxy share a snapshot, since all of them see the same endpoints.
type oneSnapshot struct{}

func (oneSnapshot) ID(*corev3.Node) string { return "" }

func snapshotCache() (cache.Cache, publisher) {
	// In ADS mode the cache would answer only proxies that ask for every service.
	snapshots := cache.NewSnapshotCache(false, oneSnapshot{}, nil, cache.WithReuseUnchangedResources())
	all, version := map[string]types.Resource{}, 0
	return snapshots, func(changed map[string]types.Resource) error {
		maps.Copy(all, changed)
		version++
		snapshot, err := cache.NewSnapshot(strconv.Itoa(version), map[resource.Type][]types.Resource{
			resource.EndpointType: slices.Collect(maps.Values(all)),
		})
		if err != nil {
			return err
		}
		return snapshots.SetSnapshot(context.Background(), "", snapshot)
	}
}
