package snapshot

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
)

// Preload returns the step between two of a gRPC client's route tables, or nil if none is needed: the current
// table, with routes that no call takes to the clusters that only the next one names. gRPC fetches a cluster only
// once a route names it, and gRPC for Go fails the calls that take a route before it has set the cluster up.
func Preload(current, next *Resource) *Resource {
	known := make(map[Ref]bool, len(current.Needs))
	for _, need := range current.Needs {
		known[need] = true
	}
	var unused []*routev3.Route
	for _, need := range next.Needs {
		if !known[need] {
			unused = append(unused, &routev3.Route{
				Match:  &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Path{Path: "/rollcall.invalid/Preload"}},
				Action: &routev3.Route_Route{Route: &routev3.RouteAction{ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: need.Name}}},
			})
		}
	}
	var table routev3.RouteConfiguration
	if len(unused) == 0 || current.Body.UnmarshalTo(&table) != nil {
		return nil
	}
	for _, host := range table.VirtualHosts {
		host.Routes = append(host.Routes, unused...)
	}
	return routeTable(&table)
}
