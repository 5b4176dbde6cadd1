package snapshot

import (
	"fmt"
	"maps"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// GatewayTables holds what each route table exposes, by gateway and table. A table is named after who may connect,
// so a listener that is draining, or whose successor was rejected, goes on asking for its own. That loses whatever
// the policy stops exposing, and gains nothing that was exposed to other callers.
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
			next[name][table] = maps.Clone(former)
			maps.DeleteFunc(next[name][table], func(identity string, _ bool) bool { return !current[identity] })
		}
		next[name][gatewayTable(gateway.TLS)] = current
	}
	return next
}

func gatewayTable(tls *policy.ListenerTLS) string {
	switch {
	case tls == nil:
		return Gateway
	case tls.ClientCAFile == "":
		return Gateway + "/tls"
	default:
		return Gateway + "/clients-" + digest([]byte(tls.ClientCAFile))
	}
}
