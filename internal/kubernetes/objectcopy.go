package kubernetes

import (
	"slices"

	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// objectCopy is what is known of a namespace's objects.
type objectCopy struct {
	services map[string]*service
	slices   map[string]*endpointSlice
	pods     map[string]podState
	// slicesOf is by Service and then by name. placesOf is by member name.
	slicesOf map[string]map[string]*endpointSlice
	placesOf map[string][]place
	// toImport and toPublish are the Services that have changed since each was last worked out.
	toImport, toPublish map[string]bool
	// changedMembers is by Service. It spares one that is not in toImport from being worked out whole.
	changedMembers map[string]map[string]bool
}

// place is one endpoint of a slice.
type place struct {
	slice *endpointSlice
	*endpoint
}

// podState is all that matters of a pod.
type podState struct {
	labels   workload.Labels
	deleting bool
}

func newObjectCopy() objectCopy {
	return objectCopy{
		services: map[string]*service{}, slices: map[string]*endpointSlice{}, pods: map[string]podState{},
		slicesOf: map[string]map[string]*endpointSlice{}, placesOf: map[string][]place{},
		toImport: map[string]bool{}, toPublish: map[string]bool{}, changedMembers: map[string]map[string]bool{},
	}
}

func (c *objectCopy) touch(service string) { c.toImport[service], c.toPublish[service] = true, true }

func (c *objectCopy) touchMember(service, name string) {
	if c.changedMembers[service] == nil {
		c.changedMembers[service] = map[string]bool{}
	}
	c.changedMembers[service][name] = true
}

func (c *objectCopy) touchAll() {
	for name := range c.services {
		c.touch(name)
	}
	for name := range c.slicesOf {
		c.touch(name)
	}
}

func (c *objectCopy) putService(s *service) {
	c.services[s.Name] = s
	c.touch(s.Name)
}

func (c *objectCopy) removeService(name string) {
	delete(c.services, name)
	c.touch(name)
}

func (c *objectCopy) putSlice(slice *endpointSlice) {
	c.removeSlice(slice.Name)
	service := slice.service()
	if c.slicesOf[service] == nil {
		c.slicesOf[service] = map[string]*endpointSlice{}
	}
	c.slices[slice.Name], c.slicesOf[service][slice.Name] = slice, slice
	for name, e := range slice.members {
		c.placesOf[name] = append(c.placesOf[name], place{slice, e})
		c.touchMember(service, name)
	}
	c.toPublish[service] = true
}

func (c *objectCopy) removeSlice(name string) {
	slice := c.slices[name]
	if slice == nil {
		return
	}
	service := slice.service()
	delete(c.slices, name)
	if delete(c.slicesOf[service], name); len(c.slicesOf[service]) == 0 {
		delete(c.slicesOf, service)
	}
	for name := range slice.members {
		if c.placesOf[name] = slices.DeleteFunc(c.placesOf[name], func(at place) bool { return at.slice == slice }); len(c.placesOf[name]) == 0 {
			delete(c.placesOf, name)
		}
		c.touchMember(service, name)
	}
	c.toPublish[service] = true
}

func (c *objectCopy) putPod(p *pod) {
	state := podState{workload.LabelsOf(p.Labels), p.DeletionTimestamp != nil}
	if old, known := c.pods[p.Name]; !known || old != state {
		c.pods[p.Name] = state
		c.touchPod(p.Name)
	}
}

func (c *objectCopy) removePod(name string) {
	delete(c.pods, name)
	c.touchPod(name)
}

func (c *objectCopy) touchPod(name string) {
	for _, at := range c.placesOf[name] {
		c.touchMember(at.slice.service(), name)
	}
}
