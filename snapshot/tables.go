package snapshot

import (
	"reflect"
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// GatewayTables holds what each route table exposes, by gateway and table. A table is named after who may connect,
// so a listener that is draining, or whose successor was rejected, goes on asking for its own. That loses whatever
// the policy stops exposing, and gains nothing that was exposed to other callers.
type GatewayTables map[string]map[string][]policy.Exposure

// Under returns the tables once the policy is in force.
func (t GatewayTables) Under(p *policy.Policy) GatewayTables {
	next := GatewayTables{}
	for name, gateway := range p.Gateways {
		withdrawn := func(former policy.Exposure) bool { return !includes(gateway.Expose, former) }
		next[name] = map[string][]policy.Exposure{}
		for table, exposures := range t[name] {
			next[name][table] = slices.DeleteFunc(slices.Clone(exposures), withdrawn)
		}
		next[name][gatewayTable(gateway.TLS)] = gateway.Expose
	}
	return next
}

func includes(exposures []policy.Exposure, wanted policy.Exposure) bool {
	return slices.ContainsFunc(exposures, func(e policy.Exposure) bool {
		return e.Service == wanted.Service && reflect.DeepEqual(e, wanted)
	})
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
