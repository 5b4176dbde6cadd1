package snapshot

import (
	"net/http"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
)

const (
	// hopsHeader gains one character at each proxy, since Envoy's header templates cannot count.
	hopsHeader = "x-rollcall-hops"
	// maxHops leaves room for chains of applications that pass on every header.
	maxHops = 32
)

var loopDetected = &routev3.Route{
	Match: &routev3.RouteMatch{
		PathSpecifier: prefixMatch("/").PathSpecifier,
		Headers:       []*routev3.HeaderMatcher{headerIs(hopsHeader, startingWith(strings.Repeat("x", maxHops)))},
	},
	Action: reply(http.StatusLoopDetected, "this request is going round in a loop; is an instance registered at a proxy's own address?"),
}

// callerTable is envoyTable for routes that lead to instances.
func (p *Proxy) callerTable(table *routev3.RouteConfiguration) *Resource {
	if p.class.Identified {
		retryPastSidecars(table)
	}
	return envoyTable(table)
}

// envoyTable is routeTable with a limit on hops. Without one, a single call to an instance that was registered
// at a proxy's own port takes all of that proxy's memory.
func envoyTable(table *routev3.RouteConfiguration) *Resource {
	table.RequestHeadersToAdd = append(table.RequestHeadersToAdd, setHeader(hopsHeader, "x%REQ("+hopsHeader+")%"))
	for _, host := range table.VirtualHosts {
		host.Routes = slices.Concat([]*routev3.Route{loopDetected}, host.Routes)
	}
	return routeTable(table)
}
