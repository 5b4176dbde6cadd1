package admin

import (
	"slices"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// placer asks the catalog about each service once in a request.
type placer struct {
	catalog *catalog.Catalog
	reasons map[string]map[registry.Key]string
}

func (a *API) newPlacer() *placer {
	return &placer{a.opts.Catalog, map[string]map[registry.Key]string{}}
}

func (p *placer) reasonsIn(service string) map[registry.Key]string {
	reasons, asked := p.reasons[service]
	if !asked {
		reasons = p.catalog.Unrouted(service)
		p.reasons[service] = reasons
	}
	return reasons
}

// reason is empty if the instance is an endpoint of the service.
func (p *placer) reason(service string, key registry.Key) string {
	if !snapshot.IsServiceName(service) {
		return "a service's name must be " + address.NameRule
	}
	return p.reasonsIn(service)[key]
}

func (p *placer) allRouted(services []string) bool {
	return !slices.ContainsFunc(services, func(service string) bool { return !snapshot.IsServiceName(service) || len(p.reasonsIn(service)) > 0 })
}

func (p *placer) unrouted(e *registry.Entry) bool {
	return slices.ContainsFunc(e.Services, func(service string) bool { return p.reason(service, e.Key) != "" })
}
