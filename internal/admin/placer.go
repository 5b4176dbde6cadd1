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
	// troubled holds, for each service, the placements that are no endpoint or a suspect one.
	troubled map[string]map[registry.Key]catalog.Placement
	// endpoints counts those of each service in troubled.
	endpoints map[string]int
}

func (a *API) newPlacer() *placer {
	return &placer{a.opts.Catalog, map[string]map[registry.Key]catalog.Placement{}, map[string]int{}}
}

func (p *placer) troubledIn(service string) map[registry.Key]catalog.Placement {
	troubled, asked := p.troubled[service]
	if asked {
		return troubled
	}
	// The census is cached, and rules most services out.
	counts := p.catalog.Census(service)
	if len(counts) > 0 {
		p.endpoints[service] = counts[0].Endpoints
	}
	if len(counts) > 0 && (counts[0].Static || counts[0].Suspects > 0 || counts[0].Endpoints != counts[0].Instances) {
		report, _ := p.catalog.Explain(service)
		troubled = map[registry.Key]catalog.Placement{}
		for _, placement := range report.Placements {
			if !placement.Routed() || placement.Suspect != "" {
				troubled[placement.Instance] = placement
			}
		}
	}
	p.troubled[service] = troubled
	return troubled
}

// trouble has neither a Reason nor a Suspect if the instance is a sound endpoint of the service.
func (p *placer) trouble(service string, key registry.Key) catalog.Placement {
	if !snapshot.IsServiceName(service) {
		return catalog.Placement{Reason: "a service's name must be " + address.NameRule}
	}
	return p.troubledIn(service)[key]
}

func (p *placer) untroubled(services []string) bool {
	return !slices.ContainsFunc(services, func(service string) bool { return !snapshot.IsServiceName(service) || len(p.troubledIn(service)) > 0 })
}

func (p *placer) unrouted(e *registry.Entry) bool {
	return slices.ContainsFunc(e.Services, func(service string) bool { return !p.trouble(service, e.Key).Routed() })
}
