package kubernetes

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// These types have only the fields that Rollcall uses. Those of k8s.io/api would add megabytes to the binary.
// Nothing modifies an object once it is decoded and trimmed, so a copy may share its maps and lists.

// resource is a kind of object, as a URL names it.
type resource struct {
	prefix, name string
	// metadataOnly spares both sides the rest, which for a pod may hold secrets.
	metadataOnly bool
}

var (
	services       = resource{prefix: "api/v1", name: "services"}
	pods           = resource{prefix: "api/v1", name: "pods", metadataOnly: true}
	endpointSlices = resource{prefix: "apis/discovery.k8s.io/v1", name: "endpointslices"}
	leases         = resource{prefix: "apis/coordination.k8s.io/v1", name: "leases"}
)

func (r resource) accept(watching bool) string {
	switch {
	case !r.metadataOnly:
		return "application/json"
	case watching:
		return "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	default:
		return "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	}
}

const (
	serviceNameLabel  = "kubernetes.io/service-name"
	sliceManagerLabel = "endpointslice.kubernetes.io/managed-by"
	managerLabel      = "app.kubernetes.io/managed-by"
	ownerLabel        = "rollcall/owner"
	manager           = "rollcall"

	protocolTCP = "TCP"
	ipv4, ipv6  = "IPv4", "IPv6"
)

type object interface {
	runtime.Object
	metav1.Object
	// trim drops the metadata that is never read.
	trim()
}

type list[T object] struct {
	metav1.TypeMeta
	metav1.ListMeta `json:"metadata"`
	Items           []T `json:"items"`
}

func (l *list[T]) DeepCopyObject() runtime.Object { return new(*l) }

type service struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Selector   map[string]string `json:"selector,omitempty"`
		Ports      []port            `json:"ports"`
		IPFamilies []string          `json:"ipFamilies,omitempty"`
	} `json:"spec"`
	Status struct {
		LoadBalancer struct {
			Ingress []struct{ IP, Hostname string }
		}
	} `json:"status,omitzero"`
}

func (s *service) DeepCopyObject() runtime.Object { return new(*s) }
func (s *service) trim()                          { s.ManagedFields = nil }

// publisher is the fleet that has published the Service, if any. One that gains a selector has been taken over.
func (s *service) publisher() string {
	if s.Labels[managerLabel] != manager || len(s.Spec.Selector) > 0 {
		return ""
	}
	return s.Labels[ownerLabel]
}

// port is a Service's or an EndpointSlice's. The two are matched by name.
type port struct {
	Name        string `json:"name"`
	Port        uint16 `json:"port"`
	Protocol    string `json:"protocol"`
	AppProtocol string `json:"appProtocol,omitempty"`
}

type endpointSlice struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	AddressType       string     `json:"addressType"`
	Ports             []port     `json:"ports"`
	Endpoints         []endpoint `json:"endpoints"`
}

func (s *endpointSlice) DeepCopyObject() runtime.Object { return new(*s) }
func (s *endpointSlice) trim()                          { s.ManagedFields, s.Annotations = nil, nil }
func (s *endpointSlice) service() string                { return s.Labels[serviceNameLabel] }

// members yields each endpoint that has an address, under its pod's name or else that address.
func (s *endpointSlice) members(yield func(string, *endpoint) bool) {
	for i := range s.Endpoints {
		if e := &s.Endpoints[i]; len(e.Addresses) > 0 && !yield(cmp.Or(e.pod(), e.Addresses[0]), e) {
			return
		}
	}
}

// publisher is the fleet that has published the slice, if any.
func (s *endpointSlice) publisher() string {
	if s.Labels[sliceManagerLabel] != manager {
		return ""
	}
	return s.Labels[ownerLabel]
}

type endpoint struct {
	Addresses  []string `json:"addresses"`
	Conditions struct {
		Ready       *bool `json:"ready,omitempty"`
		Serving     *bool `json:"serving,omitempty"`
		Terminating bool  `json:"terminating,omitempty"`
	} `json:"conditions"`
	Zone      string                      `json:"zone,omitempty"`
	TargetRef struct{ Kind, Name string } `json:"targetRef,omitzero"`
}

// ready looks past Ready, which a Service with publishNotReadyAddresses always sets. Unset conditions are true.
func (e *endpoint) ready() bool {
	c := e.Conditions
	return (c.Ready == nil || *c.Ready) && (c.Serving == nil || *c.Serving) && !c.Terminating
}

// pod is empty for an endpoint that is no pod.
func (e *endpoint) pod() string {
	if e.TargetRef.Kind != "Pod" {
		return ""
	}
	return e.TargetRef.Name
}

type pod struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
}

func (p *pod) DeepCopyObject() runtime.Object { return new(*p) }
func (p *pod) trim()                          { p.ManagedFields, p.Annotations, p.OwnerReferences = nil, nil, nil }
