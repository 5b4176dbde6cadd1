package snapshot

import (
	"strings"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Service is all that a service's clusters and routes depend on. Who its members are is no part of that.
type Service struct {
	Name   string
	Policy *policy.Service
	// HasViewPort says that callers reach it through a Eureka view.
	HasViewPort bool
	// Plan is set if the policy has a rollout.
	Plan *RolloutPlan
	// Securing says that proxies may still be using a cluster that cannot reach its newest, secure instances.
	Securing bool
	Traits
}

// Traits are what instances have shown about a service. A cluster for gRPC or a set of trusted authorities
// costs every proxy memory, so only the services that need them get them.
type Traits struct {
	TLS, GRPCPort bool
	// HealthPath is what active health checks fetch. It is empty if there are none.
	HealthPath string
	// Identities are the SPIFFE IDs of the instances that have inbound sidecars, as IdentitiesOf joins them.
	Identities string
}

// HealthPathOf returns the policy's path, else the one that most instances have. With no instance it is the one so far.
func (s Service) HealthPathOf(candidates []*Candidate) string {
	if s.Policy.HealthCheck == nil {
		return ""
	}
	if s.Policy.HealthCheck.Path != "" {
		return s.Policy.HealthCheck.Path
	}
	if len(candidates) == 0 {
		return s.HealthPath
	}
	best, votes := "", map[string]int{}
	for _, c := range candidates {
		if path := c.healthPath; path != "" {
			votes[path]++
			if votes[path] > votes[best] || (votes[path] == votes[best] && path < best) {
				best = path
			}
		}
	}
	return best
}

// ClusterName names some of a service's instances at one of their ports: orders, orders/canary, orders+grpc.
type ClusterName struct {
	Service string
	Subset  string
	// GRPC asks for HTTP/2, and for the gRPC port of instances that have one.
	GRPC bool
}

const grpcSuffix = "+grpc"

// ParseClusterName reverses String. It reports whether a service could have such a cluster.
func ParseClusterName(text string) (name ClusterName, ok bool) {
	text, name.GRPC = strings.CutSuffix(text, grpcSuffix)
	var hasSubset bool
	name.Service, name.Subset, hasSubset = strings.Cut(text, "/")
	return name, IsServiceName(name.Service) && hasSubset == (name.Subset != "")
}

// IsServiceName reports whether traffic can be routed by the name.
func IsServiceName(name string) bool { return address.IsName(name) && name == strings.ToLower(name) }

func (n ClusterName) String() string {
	text := n.Service
	if n.Subset != "" {
		text += "/" + n.Subset
	}
	if n.GRPC {
		text += grpcSuffix
	}
	return text
}

// Has reports whether the name is among ClusterNames.
func (s Service) Has(name ClusterName) bool {
	return name.Service == s.Name && (name.Subset == "" || s.Policy.Subsets[name.Subset] != nil)
}

// ClusterNames yields every cluster that a proxy could ask for, in no order.
func (s Service) ClusterNames(yield func(ClusterName) bool) {
	both := func(subset string) bool {
		return yield(ClusterName{s.Name, subset, false}) && yield(ClusterName{s.Name, subset, true})
	}
	for subset := range s.Policy.Subsets {
		if !both(subset) {
			return
		}
	}
	both("")
}
