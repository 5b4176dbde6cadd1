// Package snapshot translates instances and policy into immutable, versioned Envoy resources.
package snapshot

import (
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/anypb"
)

// Type is a kind of xDS resource. The constants are in the order in which a proxy must receive additions.
type Type uint8

// The resource types that Rollcall serves.
const (
	Clusters Type = iota
	Endpoints
	Listeners
	Routes
	TypeCount
)

var typeURLs = [TypeCount]string{
	Clusters:  "type.googleapis.com/envoy.config.cluster.v3.Cluster",
	Endpoints: "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
	Listeners: "type.googleapis.com/envoy.config.listener.v3.Listener",
	Routes:    "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
}

// URL is the type's name on the wire.
func (t Type) URL() string { return typeURLs[t] }

// String is the name of the type's discovery service.
func (t Type) String() string { return [TypeCount]string{"CDS", "EDS", "LDS", "RDS"}[t] }

// Wildcard is the name that stands for every cluster or listener meant for a proxy.
const Wildcard = "*"

// Ref names one resource.
type Ref struct {
	Type Type
	Name string
}

// Resource is marshalled once and shared by every proxy of a class, so nothing may modify it.
type Resource struct {
	Ref
	// Version is a hash of Body, so replicas and restarts agree on it.
	Version string
	Body    *anypb.Any
	// Needs lists what Body refers to: a cluster's endpoints, a listener's routes, a route's clusters.
	Needs []Ref
}

// Source gives each proxy the resources meant for it.
type Source interface {
	// Open starts a view for a node, or says what is wrong with the node's metadata.
	// changed is told of each watched resource that may have changed, and when the cause happened.
	// It is called from other goroutines, and must neither block nor call the view.
	Open(node *corev3.Node, changed func(ref Ref, at time.Time)) (View, error)
}

// View is one proxy's window on a Source. One goroutine uses it at a time.
type View interface {
	// Profile describes the proxy to operators.
	Profile() Profile
	// Get returns the latest resource, or nil if there is none. Endpoints always exist, if only empty.
	// Whatever a returned resource needs can already be had.
	Get(ref Ref) *Resource
	// All returns what a wildcard subscription holds, sorted by name. The slice is shared.
	All(t Type) []*Resource
	// InWildcard reports whether All would hold the resource.
	InWildcard(ref Ref) bool
	// Watch asks for changes to a resource; call it before Get, so that none is missed.
	// Watching Wildcard reports, by its own name, each resource that joins, leaves or changes in All.
	Watch(ref Ref)
	Unwatch(ref Ref)
	// Close ends every watch.
	Close()
}

// Profile is what a proxy's node says about it.
type Profile struct {
	// Client is "envoy" or "grpc".
	Client string
	Role   string
	Zone   string
}
