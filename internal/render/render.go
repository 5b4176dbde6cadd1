// Package render works out the xDS resources that a node would receive, with no server running.
package render

import (
	"fmt"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/bootstrap"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// Resources applies a configuration and a server's instances to a node. It supposes that a node which asks for
// services by name asks for those in described.Services, or else for all.
func Resources(c *config.Config, instances []codec.Decoded, node *corev3.Node, described bootstrap.Options) ([]*snapshot.Resource, error) {
	var options registry.Options
	if c.ServiceNames == config.ByApp {
		options.Naming = registry.ByApp
	}
	reg := registry.New(options)
	for _, item := range instances {
		reg.Replace(item.Instance, item.Override, registry.Origin{Source: registry.FromMirror})
	}
	source := catalog.New(catalog.Options{Policy: c.Policy, TrustDomain: c.TrustDomain}, reg)
	source.SetViewPorts(c.Views.Ports())
	scope, err := source.Open(node)
	if err != nil {
		return nil, err
	}
	defer scope.Close()
	resources := received(scope, described, source.Services())
	if scope.Profile().Role == snapshot.Gateway && len(resources) == 0 {
		return nil, fmt.Errorf("the policy has no gateway named %q", node.Cluster)
	}
	return resources, nil
}

func received(scope snapshot.Scope, described bootstrap.Options, all []string) []*snapshot.Resource {
	names := described.Services
	if names == nil && scope.Profile().Role == snapshot.Proxyless {
		names = all
	}
	var refs []snapshot.Ref
	for _, name := range names {
		switch name = strings.ToLower(name); {
		case strings.EqualFold(described.Role, bootstrap.EDSOnly):
			return []*snapshot.Resource{scope.Get(snapshot.Ref{Type: snapshot.Endpoints, Name: name})}
		case scope.Profile().Role == snapshot.Proxyless:
			refs = append(refs, snapshot.Ref{Type: snapshot.Listeners, Name: name})
		}
	}
	return snapshot.Reachable(scope, refs...)
}
