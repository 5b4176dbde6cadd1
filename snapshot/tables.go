package snapshot

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// GatewayTables holds what each route table exposes, by gateway and table. A table is named after who may call,
// so a listener that is draining, or whose successor was rejected, goes on asking for its own. That loses whatever
// the policy stops exposing, and gains nothing that was exposed to other callers. It is dropped, and so closed,
// once the policy names an authorization filter that its listener lacks.
type GatewayTables map[string]map[string]exposureSet

// exposureSet is a set, in which any edit makes an exposure another.
type exposureSet map[string]bool

func identityOf(e policy.Exposure) string { return fmt.Sprintf("%#v", e) }

// Under returns the tables once the policy is in force.
func (t GatewayTables) Under(p *policy.Policy) GatewayTables {
	next := GatewayTables{}
	for name, gateway := range p.Gateways {
		current := exposureSet{}
		for _, exposure := range gateway.Expose {
			current[identityOf(exposure)] = true
		}
		next[name] = map[string]exposureSet{}
		for table, former := range t[name] {
			if hasFilters(table, authorization(&gateway)) {
				next[name][table] = maps.Clone(former)
				maps.DeleteFunc(next[name][table], func(identity string, _ bool) bool { return !current[identity] })
			}
		}
		next[name][gatewayTable(&gateway)] = current
	}
	return next
}

// authorization returns the settings of a gateway's authorization filters, by the filters' names.
func authorization(gateway *policy.Gateway) map[string]any {
	filters := map[string]any{}
	if gateway.JWT != nil {
		filters[jwtFilter] = gateway.JWT
	}
	for _, filter := range gateway.Filters {
		if filter.IsAuthorization() {
			filters[ownFilterPrefix+filter.Name] = filter
		}
	}
	return filters
}

// gatewayTable returns a name such as gateway/tls+jwt+filter.authz+DIGEST.
func gatewayTable(gateway *policy.Gateway) string {
	name := Gateway
	if tls := gateway.TLS; tls != nil && tls.ClientCAFile == "" {
		name += "/tls"
	} else if tls != nil {
		name += "/clients-" + digest([]byte(tls.ClientCAFile))
	}
	filters := authorization(gateway)
	if len(filters) == 0 {
		return name
	}
	settings, _ := json.Marshal(filters) // validation leaves nothing that JSON cannot express
	return name + "+" + strings.Join(slices.Sorted(maps.Keys(filters)), "+") + "+" + digest(settings)
}

func hasFilters(table string, filters map[string]any) bool {
	for name := range filters {
		if !strings.Contains(table, "+"+name+"+") {
			return false
		}
	}
	return true
}

// ClosedRoutes returns the table for a name that Routes does not know, or nil if the proxy needs no authorization.
// Such a listener may date from before this server started, and would keep its routes if it got no answer.
func (p *Proxy) ClosedRoutes(name string) *Resource {
	if p.gateway == nil || len(authorization(p.gateway)) == 0 {
		return nil
	}
	return routeTable(&routev3.RouteConfiguration{Name: name, VirtualHosts: []*routev3.VirtualHost{anyHost([]*routev3.Route{{
		Match:  prefixMatch("/"),
		Action: reply(http.StatusServiceUnavailable, "this connection predates the gateway's configuration; try a new one"),
	}})}})
}
