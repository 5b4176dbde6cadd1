package xds

import (
	"hash/fnv"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Variant is the flavour of the protocol that a stream speaks.
type Variant string

// The variants of xDS.
const (
	StateOfTheWorld Variant = "sotw"
	Delta           Variant = "delta"
)

// frame puts the watches' last sent resources into a response.
func (v Variant) frame(t snapshot.Type, watches []*watch, nonce string, from *corev3.ControlPlane) proto.Message {
	if v == Delta {
		m := &discoveryv3.DeltaDiscoveryResponse{
			TypeUrl: t.URL(), Nonce: nonce, SystemVersionInfo: versionOf(watches), ControlPlane: from,
			Resources: make([]*discoveryv3.Resource, 0, len(watches)),
		}
		for _, w := range watches {
			if w.sent == nil {
				m.RemovedResources = append(m.RemovedResources, w.name)
			} else {
				m.Resources = append(m.Resources, &discoveryv3.Resource{Name: w.name, Version: w.sent.Version, Resource: w.sent.Body})
			}
		}
		return m
	}
	m := &discoveryv3.DiscoveryResponse{
		TypeUrl: t.URL(), Nonce: nonce, VersionInfo: versionOf(watches), ControlPlane: from,
		Resources: make([]*anypb.Any, 0, len(watches)),
	}
	for _, w := range watches {
		if w.sent != nil {
			m.Resources = append(m.Resources, w.sent.Body)
		}
	}
	return m
}

// versionOf depends on a response's content alone, in any order, so replicas agree on it.
func versionOf(watches []*watch) string {
	var sum uint64
	var count int
	var last string
	for _, w := range watches {
		if w.sent != nil {
			hash := fnv.New64a()
			hash.Write([]byte(w.sent.Version))
			sum, count, last = sum+hash.Sum64(), count+1, w.sent.Version
		}
	}
	if count == 1 {
		return last
	}
	return strconv.FormatUint(sum, 16)
}
