package importer

import (
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Values of spring.cloud.loadbalancer.configurations, of which a client has one.
const (
	zonePreference = "zone-preference"
	healthCheck    = "health-check"
	stickySession  = "request-based-sticky-session"
)

// Spring Cloud LoadBalancer's defaults.
const (
	defaultHintHeader     = "X-SC-LB-Hint"
	defaultStickyCookie   = "sc-lb-instance-id"
	defaultHealthPath     = "/actuator/health"
	defaultHealthInterval = 25 * time.Second
)

var configurationReasons = map[string]string{
	"default":                  "not needed: it asks for nothing special",
	"weighted":                 "not needed: Rollcall always honours instances' weight metadata",
	"subset":                   noSubsets,
	"same-instance-preference": "a proxy does not keep to one instance; sticky keeps each session on one",
	"api-version":              "to route by version, write subsets on the API_VERSION metadata and routes to them",
}

func (im *importer) loadBalancer(service string) {
	im.hints(service)
	own, k := im.find(balancer, service, "configurations"), im.inherited(balancer, service, "configurations")
	chosen, ok := im.text(k)
	if !ok {
		return
	}
	chosen = strings.ToLower(chosen)
	switchedOff := own != nil && service != everyService && im.switchOffDefault(service, chosen, own)
	switch chosen {
	case zonePreference:
		if own != nil {
			// Spring stays in its zone as long as one instance is there.
			im.setPolicy(service, "zones.mode", policy.PreferZone, own)
			im.setPolicy(service, "zones.spill-below", 0, own)
		}
	case healthCheck:
		im.healthCheck(service, own)
	case stickySession:
		im.stickySession(service, own)
	default:
		if reason := configurationReasons[chosen]; reason == "" {
			k.leave("it is not one of Spring's configurations")
		} else if switchedOff {
			k.note(strings.TrimPrefix(reason, "not needed: "))
		} else {
			k.leave(reason)
		}
	}
}

// switchOffDefault undoes, for a client with a configuration of its own, the one that the others have.
func (im *importer) switchOffDefault(service, chosen string, own *key) bool {
	shared, _ := im.text(im.find(balancer, everyService, "configurations"))
	switch strings.ToLower(shared) {
	case chosen:
		return false
	case zonePreference:
		im.setPolicy(service, "zones.mode", policy.IgnoreZone, own)
	case healthCheck:
		im.setPolicy(service, "health-check.enabled", false, own)
	case stickySession:
		im.setPolicy(service, "sticky", policy.RequestKey{}, own)
	default:
		return false
	}
	return true
}

// ownOrInherited returns a service's own key. One that chooses its own configuration also needs the key that it inherits.
func (im *importer) ownOrInherited(service, name string, configuration *key) *key {
	if configuration != nil {
		return im.inherited(balancer, service, name)
	}
	return im.find(balancer, service, name)
}

func (im *importer) healthCheck(service string, configuration *key) {
	configuration.note("every proxy polls every instance, on the port of its healthCheckUrl")
	intervalKey := im.ownOrInherited(service, "health-check.interval", configuration)
	if interval, ok := im.duration(intervalKey); ok {
		im.setPolicy(service, "health-check.interval", interval, intervalKey, configuration)
	} else if intervalKey == nil && configuration != nil {
		im.setPolicy(service, "health-check.interval", defaultHealthInterval, configuration)
	}
	pathKey := im.ownOrInherited(service, "health-check.path", configuration)
	if path, ok := im.untrimmed(pathKey); ok {
		im.setPolicy(service, "health-check.path", "/"+strings.TrimPrefix(strings.TrimSpace(path), "/"), pathKey, configuration)
	} else if pathKey == nil && configuration != nil {
		im.setPolicy(service, "health-check.path", defaultHealthPath, configuration)
	}
}

func (im *importer) stickySession(service string, configuration *key) {
	configuration.note("the proxy's cookie holds an address instead of an instance id, so each open session chooses an instance once more")
	cookieKey := im.ownOrInherited(service, "sticky-session.instance-id-cookie-name", configuration)
	if cookie, ok := im.text(cookieKey); ok {
		im.setPolicy(service, "sticky", policy.RequestKey{Cookie: cookie}, cookieKey, configuration)
	} else if cookieKey == nil && configuration != nil {
		im.setPolicy(service, "sticky", policy.RequestKey{Cookie: defaultStickyCookie}, configuration)
	}
}

func (im *importer) hints(service string) {
	const needsBean = "Spring uses hints only where a bean asks for them; if the caller has none, remove this"
	headerKey := im.find(balancer, service, "hint-header-name")
	if header, ok := im.text(headerKey); ok {
		headerKey.note(needsBean)
		im.setPolicy(service, "hint-header", header, headerKey)
	}
	k := im.find(balancer, service, "hint")
	hint, ok := im.text(k)
	if !ok {
		return
	}
	if service == everyService {
		k.leave("subsets belong to one service; give each its own, or set hint-header and have the caller send " + defaultHintHeader)
		return
	}
	k.note(needsBean)
	k.note("the route sends every caller to the instances with this hint, whatever hint a request carries")
	im.setPolicy(service, "subsets.hinted", map[string]string{"hint": hint}, k)
	im.setPolicy(service, "routes", []policy.Route{{To: "hinted"}}, k)
}
