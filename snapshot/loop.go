package snapshot

import (
	"net/http"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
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
		Headers: []*routev3.HeaderMatcher{{
			Name: hopsHeader,
			HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: &matcherv3.StringMatcher{
				MatchPattern: &matcherv3.StringMatcher_Prefix{Prefix: strings.Repeat("x", maxHops)},
			}},
		}},
	},
	Action: &routev3.Route_DirectResponse{DirectResponse: &routev3.DirectResponseAction{
		Status: http.StatusLoopDetected,
		Body:   inline("this request is going round in a loop; is an instance registered at a proxy's own address?\n"),
	}},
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
