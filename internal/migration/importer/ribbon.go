package importer

import (
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// ribbonSpellings are the keys that are carried over. Ribbon reads them without Spring's relaxed binding.
var ribbonSpellings = []string{
	"ConnectTimeout", "ReadTimeout", "ConnIdleEvictTimeMilliSeconds", "MaxAutoRetries", "MaxAutoRetriesNextServer",
	"OkToRetryOnAllOperations", "retryableStatusCodes", "MaxTotalConnections", "MaxTotalHttpConnections",
	"MaxConnectionsPerHost", "MaxHttpConnectionsPerHost", "NFLoadBalancerRuleClassName", "NIWSServerListClassName",
	"EnableZoneAffinity", "EnableZoneExclusivity", "UseIPAddrForServer", "listOfServers", "IsSecure",
}

// ribbonReads reports whether a key is written in the one way that Ribbon finds.
func ribbonReads(k *key) bool {
	return !k.List && slices.Contains(ribbonSpellings, k.Key[strings.LastIndexByte(k.Key, '.')+1:])
}

// ribbonKey returns the key if Ribbon is in use, with a note if Ribbon would have missed it.
func (im *importer) ribbonKey(service, name string) *key {
	k := im.find(ribbon, service, name)
	if k == nil {
		return nil
	}
	if im.is(im.find(balancer, everyService, "ribbon.enabled"), false) {
		k.leave("spring.cloud.loadbalancer.ribbon.enabled switches Ribbon off")
		return nil
	}
	if !ribbonReads(k) {
		k.note("Ribbon reads this only when spelled " + name + " and given as one value, so the caller may have run without it")
	}
	return k
}

func (im *importer) inheritedRibbonKey(service, name string) *key {
	if own := im.ribbonKey(service, name); own != nil {
		return own
	}
	return im.ribbonKey(everyService, name)
}

var ribbonRules = map[string]string{
	"RoundRobinRule":                    policy.RoundRobin,
	"ClientConfigEnabledRoundRobinRule": policy.RoundRobin,
	"RandomRule":                        policy.Random,
	"BestAvailableRule":                 policy.LeastRequest,
}

// stockRules are Ribbon's default, Spring's default, and a wrapper that retries. They take turns among the instances
// that seem well, and whoever names one wants that protection more than the turns.
var stockRules = []string{"AvailabilityFilteringRule", "ZoneAvoidanceRule", "RetryRule"}

func (im *importer) ribbon(service string) {
	im.ribbonRule(service)
	im.ribbonZones(service)
	im.ribbonServers(service)
	im.setSpan(service, "timeouts.connect", im.ribbonKey(service, "ConnectTimeout"), time.Millisecond)
	im.setSpan(service, "timeouts.per-try", im.ribbonKey(service, "ReadTimeout"), time.Millisecond)

	idle := im.ribbonKey(service, "ConnIdleEvictTimeMilliSeconds")
	idle.note("keep idle-connection under the instances' own keep-alive time")
	im.setSpan(service, "timeouts.idle-connection", idle, time.Millisecond)

	for _, name := range []string{"MaxTotalHttpConnections", "MaxTotalConnections"} {
		im.setCount(service, "limits.connections", im.ribbonKey(service, name))
	}
	for _, name := range []string{"MaxHttpConnectionsPerHost", "MaxConnectionsPerHost"} {
		im.setCount(service, "limits.connections-per-instance", im.ribbonKey(service, name))
	}
	im.setCount(service, "outliers.connect-failures", im.find(breaker, service, "connectionFailureCountThreshold"))
	im.setSpan(service, "outliers.eject-for", im.find(breaker, service, "circuitTripTimeoutFactorSeconds"), time.Second)

	k := im.ribbonKey(service, "UseIPAddrForServer")
	if byIP, ok := im.boolean(k); ok {
		im.setPolicy(service, "address", map[bool]string{true: policy.ByIPAddr, false: policy.ByHostName}[byIP], k)
	}
}

func (im *importer) ribbonRule(service string) {
	k := im.ribbonKey(service, "NFLoadBalancerRuleClassName")
	class, ok := im.text(k)
	if !ok {
		return
	}
	switch rule := strings.TrimPrefix(class, "com.netflix.loadbalancer."); {
	case ribbonRules[rule] != "":
		if service == everyService {
			k.note("Spring Cloud reads a rule only under a client's name, so the caller may have run without it")
		}
		if ribbonRules[rule] == policy.RoundRobin {
			k.note("without this rule, proxies would use least-request, which sends less to a slow instance")
		}
		im.setPolicy(service, "balancing", ribbonRules[rule], k)
	case slices.Contains(stockRules, rule):
		k.note("this rule takes turns among the instances that seem well, and least-request also avoids slow ones; for strict turns, set round-robin")
		im.setPolicy(service, "balancing", policy.LeastRequest, k)
	case rule == "WeightedResponseTimeRule" || rule == "ResponseTimeWeightedRule":
		k.leave("proxies do not weigh instances by response time; balancing: least-request is the nearest")
	default:
		k.leave("it names Java code, which a proxy cannot run; choose a balancing, or write subsets and routes")
	}
}

// defaultBalancing tells a caller that chose no rule that it gets Rollcall's, and not the round robin that it had.
func (im *importer) defaultBalancing() {
	if chosen := im.settingAt([]string{"defaults", "balancing"}); im.Kind == Caller && chosen == nil {
		im.remark("Where the caller names no rule it takes instances in turn, and proxies use least-request. To keep the old way, set balancing: round-robin.")
	}
}

const springZoneFilter = "org.springframework.cloud.netflix.ribbon.ZonePreferenceServerListFilter"

// affinityFilters are Ribbon's own filters, which heed EnableZoneAffinity. Spring's default does not.
var affinityFilters = []string{
	"com.netflix.loadbalancer.ZoneAffinityServerListFilter", "com.netflix.loadbalancer.ServerListSubsetFilter",
	"com.netflix.niws.loadbalancer.DefaultNIWSServerListFilter",
}

func (im *importer) ribbonZones(service string) {
	const affinityName, exclusivityName = "EnableZoneAffinity", "EnableZoneExclusivity"
	// Spring switches affinity on for each client that has no key of its own, and reads a filter only under a client's name.
	affinity := im.ribbonKey(service, affinityName)
	var filterKey *key
	if service != everyService {
		filterKey = im.ribbonKey(service, "NIWSServerListFilterClassName")
	}
	if affinity == nil && im.ribbonKey(service, exclusivityName) == nil {
		return
	}
	exclusivity := im.inheritedRibbonKey(service, exclusivityName)
	only, off := im.is(exclusivity, true), im.is(affinity, false)
	filter, _ := im.text(filterKey)
	from := usable(exclusivity, affinity)
	switch {
	case from == nil:
	case filterKey != nil && filter != springZoneFilter && !slices.Contains(affinityFilters, filter):
		skip("the client's own filter decides about zones, and a proxy cannot run it", from...)
	case only:
		im.setPolicy(service, "zones.mode", policy.OnlyZone, from...)
	case slices.Contains(affinityFilters, filter):
		im.setPolicy(service, "zones.mode", map[bool]string{true: policy.IgnoreZone, false: policy.PreferZone}[off], from...)
	default:
		if off {
			affinity.note("Spring's default filter keeps to the caller's zone even so; to use all zones alike, set zones.mode: ignore")
		}
		// That filter stays in its zone as long as one instance is there.
		im.setPolicy(service, "zones.mode", policy.PreferZone, from...)
		im.setPolicy(service, "zones.spill-below", 0, from...)
	}
}

func (im *importer) ribbonServers(service string) {
	k := im.ribbonKey(service, "listOfServers")
	list, ok := im.text(k)
	if !ok {
		return
	}
	classKey, eurekaKey := im.ribbonKey(service, "NIWSServerListClassName"), im.find(ribbon, everyService, "eureka.enabled")
	if class, _ := im.text(classKey); !strings.HasSuffix(class, ".ConfigurationBasedServerList") {
		classKey = nil
	}
	if service == everyService {
		k.leave("static endpoints need a service's name")
		return
	}
	if classKey == nil && !im.is(eurekaKey, false) && im.usesEureka() {
		k.leave("Ribbon ignores the list while it takes its servers from Eureka")
		return
	}
	secureKey := im.inheritedRibbonKey(service, "IsSecure")
	secure, stated := im.boolean(secureKey)
	if secureKey != nil && !stated {
		k.leave("whether it uses TLS depends on IsSecure, which could not be read")
		return
	}
	var endpoints []policy.Endpoint
	for _, server := range spring.Split(list) {
		endpoint, ok := parseEndpoint(server)
		if !ok {
			k.leave(notAnEndpoint)
			return
		}
		// Spring takes these two ports to be secure unless it is told.
		byPort := strings.HasSuffix(endpoint.Address, ":443") || strings.HasSuffix(endpoint.Address, ":8443")
		endpoint.TLS = endpoint.TLS || secure || (!stated && byPort && !strings.Contains(server, "://"))
		endpoints = append(endpoints, endpoint)
	}
	im.setEndpoints(service, endpoints, k, classKey, secureKey)
}
