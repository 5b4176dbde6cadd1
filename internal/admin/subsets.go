package admin

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// EmptySubset is a subset that a route gives a share of requests, and that has no endpoint though its service has.
// The usual cause is a mistake in its selector.
type EmptySubset struct {
	Service string `json:"service"`
	Subset  string `json:"subset"`
	// Effect says what becomes of its requests.
	Effect string `json:"effect"`
}

func (e EmptySubset) String() string {
	return fmt.Sprintf("%s of %s has no instance, so %s", e.Subset, e.Service, e.Effect)
}

func emptySubsets(count catalog.Count, policies *policy.Policy) (empty []EmptySubset) {
	if count.Endpoints == 0 {
		return nil
	}
	for _, subset := range count.EmptySubsets {
		empty = append(empty, EmptySubset{count.Name, subset, fallbackOf(policies.Service(count.Name))})
	}
	return empty
}

func fallbackOf(service *policy.Service) string {
	if !*service.SubsetFallback {
		return "its requests fail with 503, since subset-fallback is false"
	}
	effect := "its requests go to the service's other instances"
	for _, route := range service.Routes {
		if slices.Contains(slices.Collect(maps.Values(route.Split)), 0) {
			return effect + ", and to those in a subset at 0% if no other can serve"
		}
	}
	return effect
}

// routing says when a service's routes lead to one of its endpoints. The later is the more traffic.
type routing int

const (
	never routing = iota
	asFallback
	forEmptySubset
	byRoute
)

var routingTexts = [...]string{
	never:          "; every route leads to a subset that it is not in, and subset-fallback is false",
	asFallback:     "; every route leads to a subset that it is not in, so it is only a fallback",
	forEmptySubset: "; every route leads to a subset that it is not in, but it is a fallback for one that is empty",
	byRoute:        "",
}

func routingOf(p catalog.Placement, service *policy.Service, empty []EmptySubset) routing {
	switch {
	case anyRouteLeadsTo(service.Routes, p.Subsets):
		return byRoute
	case !*service.SubsetFallback:
		return never
	case len(empty) > 0:
		return forEmptySubset
	}
	return asFallback
}

func anyRouteLeadsTo(routes []policy.Route, subsets []string) bool {
	for _, route := range routes {
		weights := route.Weights()
		if (len(weights) == 0 && route.Service == "") || slices.ContainsFunc(subsets, func(subset string) bool { return weights[subset] > 0 }) {
			return true
		}
		if route.MatchesAll() {
			return false
		}
	}
	return true
}
