package kubernetes

import (
	"fmt"
	"hash/crc32"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// sliceSize bounds the mean number of endpoints in a slice, far enough below Kubernetes' limit of 1,000.
const sliceSize = 500

// publishedService is a Service with no selector.
func publishedService(name, owner string, number uint16) *service {
	s := &service{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{managerLabel: manager, ownerLabel: owner}}}
	s.Spec.Ports = []port{{Port: number, Protocol: protocolTCP}}
	return s
}

// publishedSlices returns a Service's slices by name, and how many endpoints Kubernetes would refuse. A slice has one
// port and one IP family. An address always hashes to the same one of those, so a change rewrites only that slice.
func publishedSlices(s *service, endpoints []snapshot.Endpoint) (byName map[string]*endpointSlice, refused int) {
	type group struct {
		family string
		port   uint16
	}
	groups := map[group][]snapshot.Endpoint{}
	for _, e := range endpoints {
		at := group{ipv4, e.Port}
		if e.IP.Is6() {
			at.family = ipv6
		}
		if e.IP.IsLoopback() {
			refused++
		} else {
			groups[at] = append(groups[at], e)
		}
	}
	byName = map[string]*endpointSlice{}
	for at, members := range groups {
		parts := 1
		for parts*sliceSize < len(members) {
			parts *= 2
		}
		names := make([]string, parts)
		for part := range names {
			// A dot keeps apart the names of different Services' slices, and those that Kubernetes makes.
			names[part] = fmt.Sprintf("%s.%s-v%s-%d-%d", s.Name, manager, at.family[len("IPv"):], at.port, part)
		}
		for _, e := range members {
			name := names[int(crc32.ChecksumIEEE(e.IP.AsSlice()))%parts]
			if byName[name] == nil {
				byName[name] = emptySlice(s, name, at.family, at.port)
			}
			published := endpoint{Addresses: []string{e.IP.String()}}
			published.Conditions.Ready = new(true)
			byName[name].Endpoints = append(byName[name].Endpoints, published)
		}
	}
	return byName, refused
}

func emptySlice(s *service, name, family string, number uint16) *endpointSlice {
	return &endpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Name:            name,
			Labels:          map[string]string{serviceNameLabel: s.Name, sliceManagerLabel: manager, ownerLabel: s.publisher()},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: s.Name, UID: s.UID}},
		},
		AddressType: family, Ports: []port{{Port: number, Protocol: protocolTCP}},
	}
}

// holds reports whether a slice has what another would write.
func (s *endpointSlice) holds(wanted *endpointSlice) bool {
	return slices.Equal(s.Ports, wanted.Ports) && slices.Equal(s.OwnerReferences, wanted.OwnerReferences) &&
		slices.EqualFunc(s.Endpoints, wanted.Endpoints, func(a, b endpoint) bool { return a.ready() && slices.Equal(a.Addresses, b.Addresses) })
}
