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
	// slicesOf is by Service and then by name. servicesOf has a pod's Service once for each endpoint that it is.
	slicesOf   map[string]map[string]*endpointSlice
	servicesOf map[string][]string
	// toImport and toPublish are the Services that have changed since each was last worked out.
	toImport, toPublish map[string]bool
}

// podState is all that matters of a pod.
type podState struct {
	labels   workload.Labels
	deleting bool
}

func newObjectCopy() objectCopy {
	return objectCopy{
		services: map[string]*service{}, slices: map[string]*endpointSlice{}, pods: map[string]podState{},
		slicesOf: map[string]map[string]*endpointSlice{}, servicesOf: map[string][]string{},
		toImport: map[string]bool{}, toPublish: map[string]bool{},
	}
}

func (c *objectCopy) touch(service string) { c.toImport[service], c.toPublish[service] = true, true }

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
	for _, e := range slice.Endpoints {
		if pod := e.pod(); pod != "" {
			c.servicesOf[pod] = append(c.servicesOf[pod], service)
		}
	}
	c.touch(service)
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
	for _, e := range slice.Endpoints {
		if all := c.servicesOf[e.pod()]; len(all) > 1 {
			at := slices.Index(all, service)
			c.servicesOf[e.pod()] = slices.Delete(all, at, at+1)
		} else {
			delete(c.servicesOf, e.pod())
		}
	}
	c.touch(service)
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
	for _, service := range c.servicesOf[name] {
		c.toImport[service] = true
	}
}
