package faults

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/config/strict"
	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// sidecars is one Envoy that does the work of every instance's inbound sidecar, since these tests have hundreds of
// instances. Each gets the resources that Rollcall builds for its sidecar, under names of its own.
type sidecars struct {
	ca     *harness.Authority
	policy *policy.Policy
	caches map[string]*cache.LinearCache
}

func startSidecars(t *testing.T, config string) *sidecars {
	t.Helper()
	s := &sidecars{ca: harness.NewAuthority(t, "mesh"), policy: policyOf(t, config), caches: map[string]*cache.LinearCache{}}
	mux := &cache.MuxCache{
		Classify:      func(r *cache.Request) string { return r.TypeUrl },
		ClassifyDelta: func(r *cache.DeltaRequest) string { return r.TypeUrl },
		Caches:        map[string]cache.Cache{},
	}
	for kind := range snapshot.TypeCount {
		s.caches[kind.URL()] = cache.NewLinearCache(kind.URL())
		mux.Caches[kind.URL()] = s.caches[kind.URL()]
	}
	listener, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	xds := grpc.NewServer()
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(xds, server.NewServer(context.Background(), mux, nil))
	go xds.Serve(listener) //nolint:errcheck // If it stops, no sidecar starts to listen.
	t.Cleanup(xds.Stop)
	harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{listener.Addr().String()}})
	return s
}

func policyOf(t *testing.T, config string) *policy.Policy {
	t.Helper()
	var file policy.File
	strict.Decode("policy", []byte(config), &file) // it reports the server's own keys, which the server has judged
	combined, problems := policy.Combine(file)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return combined
}

// add gives an instance a sidecar, and returns its registration.
func (s *sidecars) add(t *testing.T, instance harness.Instance) harness.Instance {
	t.Helper()
	listen, forward := netip.MustParseAddrPort(harness.FreeAddr(t)), netip.MustParseAddrPort(instance.Addr)
	health, _ := instance.Fields["healthCheckUrl"].(string)
	registered := snapshot.NewCandidate(&workload.Workload{
		Port: forward.Port(), TLS: instance.Fields["securePort"] != nil, Labels: workload.LabelsOf(instance.Metadata), HealthURL: health,
	})
	resources := snapshot.Inbound{
		Local:    snapshot.Local{IdentityDir: s.ca.IdentityDir(instance.App), App: instance.App, Listen: listen, Forward: forward},
		AppPorts: registered.AppPorts(), Class: snapshot.Class{Discovery: snapshot.ADS},
		TrustDomain: workload.DefaultTrustDomain, Policy: s.policy, Services: []string{instance.App},
	}.Resources()

	suffix := fmt.Sprint("-", listen.Port())
	var names []string
	for _, resource := range resources {
		names = append(names, `"`+resource.Name+`"`, `"`+resource.Name+suffix+`"`)
	}
	rename := strings.NewReplacer(names...)
	for _, resource := range resources {
		if resource.Name != "Identity" {
			harness.Must(t, s.caches[resource.Type.URL()].UpdateResource(resource.Name+suffix, renamed(t, resource.Body, rename)))
		}
	}
	harness.Eventually(t, func() error { return harness.Listening(listen.String()) })
	return instance.WithInboundPort(int(listen.Port()))
}

func renamed(t *testing.T, body *anypb.Any, rename *strings.Replacer) proto.Message {
	t.Helper()
	text, err := protojson.Marshal(body)
	harness.Must(t, err)
	var edited anypb.Any
	harness.Must(t, protojson.Unmarshal([]byte(rename.Replace(string(text))), &edited))
	message, err := edited.UnmarshalNew()
	harness.Must(t, err)
	return message
}
