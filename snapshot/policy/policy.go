package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Policy is a set of valid files taken together, with defaults filled in. Nothing may modify it or what it returns.
type Policy struct {
	unnamed     *Service
	services    map[string]*Service
	names       []string
	telemetry   Telemetry
	passthrough *Passthrough
	sidecars    map[string]Sidecar
	gateways    map[string]Gateway
}

// Default is the policy when there is no file.
func Default() *Policy {
	policy, _ := Combine()
	return policy
}

// Combine joins files that each passed Validate. A service, sidecar group or gateway belongs to one file, as do
// the defaults, the telemetry and the passthrough. A problem's path is in the later file.
// With any problem there is no policy.
func Combine(files ...File) (*Policy, []Problem) {
	var problems []Problem
	root := checker{problems: &problems}
	var defaults *Settings
	var telemetry *Telemetry
	services, localPorts := map[string]Service{}, map[int]string{}
	p := &Policy{services: map[string]*Service{}, sidecars: map[string]Sidecar{}, gateways: map[string]Gateway{}}
	for _, file := range files {
		root.at("defaults").require(defaults == nil || file.Defaults == nil, setElsewhere)
		root.at("telemetry").require(telemetry == nil || file.Telemetry == nil, setElsewhere)
		defaults, telemetry = cmp.Or(defaults, file.Defaults), cmp.Or(telemetry, file.Telemetry)
		root.at("passthrough").require(p.passthrough == nil || file.Passthrough == nil, setElsewhere)
		p.passthrough = cmp.Or(p.passthrough, file.Passthrough)
		claim(root.at("services"), services, file.Services)
		claimPorts(root.at("services"), localPorts, file.Services)
		claim(root.at("sidecars"), p.sidecars, file.Sidecars)
		claim(root.at("gateways"), p.gateways, file.Gateways)
	}
	if len(problems) > 0 {
		return nil, problems
	}
	defaults = cmp.Or(defaults, &Settings{})
	p.telemetry = *cmp.Or(telemetry, &Telemetry{})
	p.unnamed = &Service{Settings: effective(*defaults, Settings{})}
	for name, service := range services {
		service.Settings = effective(*defaults, service.Settings)
		service.Rollout = service.Rollout.withDefaults()
		p.services[name] = &service
	}
	p.resolveRoutes(*defaults, services)
	p.names = slices.Sorted(maps.Keys(p.services))
	return p, nil
}

const setElsewhere = "is already set in another file"

func claim[V any](c checker, claimed, wanted map[string]V) {
	for name, value := range sorted(wanted) {
		_, taken := claimed[strings.ToLower(name)]
		c.at(name).require(!taken, setElsewhere)
		claimed[strings.ToLower(name)] = value
	}
}

// claimPorts gives each local-port to one service.
func claimPorts(c checker, claimed map[int]string, services map[string]Service) {
	for name, service := range sorted(services) {
		if port := service.LocalPort; port != 0 {
			c.at(name).at("local-port").require(claimed[port] == "", "%d already leads to %s", port, claimed[port])
			claimed[port] = name
		}
	}
}

// Service returns the effective policy for a lower-case name. Pointers with a documented default are never nil;
// Hash, Sticky, SlowStart, HintHeader and HealthCheck are nil when they are off.
func (p *Policy) Service(name string) *Service { return cmp.Or(p.services[name], p.unnamed) }

// Defaults is the effective policy of a service that no file names.
func (p *Policy) Defaults() *Service { return p.unnamed }

// Names lists, in order, the services that have a policy of their own, or that a route passes requests to.
func (p *Policy) Names() []string { return p.names }

// Sidecar returns the settings for a lower-case node cluster name, and whether a file names it.
func (p *Policy) Sidecar(name string) (Sidecar, bool) {
	sidecar, named := p.sidecars[name]
	sidecar.Telemetry = overlay(p.telemetry, sidecar.Telemetry)
	return sidecar, named
}

// Gateway returns the gateway with a lower-case node cluster name, if there is one.
func (p *Policy) Gateway(name string) (Gateway, bool) {
	gateway, named := p.gateways[name]
	gateway.Telemetry = overlay(p.telemetry, gateway.Telemetry)
	return gateway, named
}

// Gateways yields each gateway's name and entry, in no order.
func (p *Policy) Gateways(yield func(string, Gateway) bool) { maps.All(p.gateways)(yield) }

// LogsRequests reports whether any proxy keeps an access log.
func (p *Policy) LogsRequests() bool {
	return slices.ContainsFunc(p.allTelemetry(), func(t Telemetry) bool { return t.AccessLog != nil })
}

// Referenced returns every service that routes, filters or telemetry lead to. Its clusters must exist even with no instance.
func (p *Policy) Referenced() map[string]bool {
	names := map[string]bool{}
	for _, name := range p.names {
		names[name] = true
		for _, route := range p.services[name].Routes {
			if route.Mirror != nil && route.Mirror.Service != "" {
				names[strings.ToLower(route.Mirror.Service)] = true
			}
		}
	}
	for _, sidecar := range p.sidecars {
		for _, name := range FilterServices(sidecar.Filters, nil) {
			names[name] = true
		}
	}
	for _, gateway := range p.gateways {
		for _, name := range FilterServices(gateway.Filters, gateway.JWT) {
			names[name] = true
		}
		for _, exposure := range gateway.Expose {
			names[strings.ToLower(exposure.Service)] = true
		}
	}
	for _, telemetry := range p.allTelemetry() {
		if telemetry.Tracing != nil {
			names[strings.ToLower(telemetry.Tracing.Collector)] = true
		}
	}
	return names
}

func (p *Policy) allTelemetry() []Telemetry {
	all := []Telemetry{p.telemetry}
	for _, sidecar := range p.sidecars {
		all = append(all, sidecar.Telemetry)
	}
	for _, gateway := range p.gateways {
		all = append(all, gateway.Telemetry)
	}
	return all
}
