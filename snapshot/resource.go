// Package snapshot translates instances and policy into immutable, versioned Envoy resources.
package snapshot

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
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
	Secrets
	TypeCount
)

var types = [TypeCount]struct {
	service, url         string
	root, routes, secret bool
}{
	Clusters:  {service: "CDS", url: "type.googleapis.com/envoy.config.cluster.v3.Cluster", root: true},
	Endpoints: {service: "EDS", url: "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"},
	Listeners: {service: "LDS", url: "type.googleapis.com/envoy.config.listener.v3.Listener", root: true, routes: true},
	Routes:    {service: "RDS", url: "type.googleapis.com/envoy.config.route.v3.RouteConfiguration", routes: true},
	Secrets:   {service: "SDS", url: "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret", secret: true},
}

// URL is the type's name on the wire.
func (t Type) URL() string { return types[t].url }

// String is the name of the type's discovery service.
func (t Type) String() string { return types[t].service }

// IsRoot reports whether a proxy can ask for all resources of the type. It asks for the others by name,
// once a root refers to them.
func (t Type) IsRoot() bool { return types[t].root }

// RoutesTraffic reports whether resources of the type can name clusters, which must then come first and go last.
func (t Type) RoutesTraffic() bool { return types[t].routes }

// IsSecret reports whether only the proxy itself may see a resource's body.
func (t Type) IsSecret() bool { return types[t].secret }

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
	// Named and Bare are the resource as a field of a delta response and of a state-of-the-world one.
	Named, Bare []byte
	// Needs lists what Body refers to: a cluster's endpoints, a listener's routes, secrets or clusters, a route's clusters.
	Needs []Ref
	// Confidential says that Body holds an operator's own filters, whose configuration may include secrets.
	Confidential bool
}

// Compare orders resources by type and name.
func (r *Resource) Compare(other *Resource) int {
	return cmp.Or(cmp.Compare(r.Type, other.Type), cmp.Compare(r.Name, other.Name))
}

// Field numbers in the responses of both variants, in Resource and in Any.
const (
	resourcesField protowire.Number = 2

	resourceVersionField protowire.Number = 1
	resourceBodyField                     = resourcesField
	resourceNameField    protowire.Number = 3

	anyTypeField  protowire.Number = 1
	anyValueField protowire.Number = 2
)

// NewResource keeps one copy of a marshalled body: Named ends in Bare, and Bare in the body.
func NewResource(ref Ref, version string, body []byte, needs ...Ref) *Resource {
	url := ref.Type.URL()
	anySize := sizeOfFields(len(url), len(body))
	namedSize := sizeOfFields(len(ref.Name), len(version), anySize)

	named := appendLength(make([]byte, 0, sizeOfFields(namedSize)), resourcesField, namedSize)
	named = append(appendLength(named, resourceNameField, len(ref.Name)), ref.Name...)
	named = append(appendLength(named, resourceVersionField, len(version)), version...)
	bareFrom := len(named)
	named = appendLength(named, resourceBodyField, anySize)
	named = append(appendLength(named, anyTypeField, len(url)), url...)
	named = append(appendLength(named, anyValueField, len(body)), body...)
	return &Resource{
		Ref: ref, Version: version, Needs: needs, Named: named, Bare: named[bareFrom:],
		Body: &anypb.Any{TypeUrl: url, Value: named[len(named)-len(body):]},
	}
}

func newResource(t Type, name string, body proto.Message, needs ...Ref) *Resource {
	return hashed(Ref{t, name}, marshal(body), needs...)
}

func hashed(ref Ref, body []byte, needs ...Ref) *Resource {
	return NewResource(ref, digest(body), body, needs...)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
