package catalog

import "github.com/rollcall-mesh/rollcall/snapshot"

// Endpoints returns those for callers that connect directly to a service, named in lower case, if there is one. The
// slice is shared and never modified: a change to the service makes a new one.
func (c *Catalog) Endpoints(name string) ([]snapshot.Endpoint, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	s := c.services[name]
	if s == nil {
		return nil, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choose(surroundings{c})
	if s.direct == nil {
		s.direct = s.DirectEndpoints(snapshot.FirstServing(s.ByRegion(s.withFailover)))
	}
	return s.direct, true
}
