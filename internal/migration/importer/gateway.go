package importer

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// maxGatewayRoutes is far above real use. Each route is compared with every one before it.
const maxGatewayRoutes = 2000

// gatewayRoute is a route of Zuul or Spring Cloud Gateway. It is carried over whole or not at all.
type gatewayRoute struct {
	// keys are the route's own, and shared those that apply to other routes too.
	keys, shared []*key
	// patterns and hosts bound the requests that the route takes, even if it is left. With none it may take any.
	patterns, hosts []string
	exposures       []policy.Exposure
	// reason is why it is left.
	reason string
}

func (r *gatewayRoute) leave(reason string) { r.reason = cmp.Or(r.reason, reason) }

// read returns a key's text, which may be empty. A route with a key that cannot be read is left.
func (r *gatewayRoute) read(im *importer, k *key) string {
	text, ok := im.untrimmed(k)
	if k != nil && !ok {
		r.leave("a key that this route depends on could not be read")
	}
	return strings.TrimSpace(text)
}

// expose adds an exposure for a pattern such as /orders/**.
func (r *gatewayRoute) expose(pattern string, exposure policy.Exposure) {
	root, whole := strings.CutSuffix(pattern, "/**")
	exposure.Prefix, exposure.Hosts = root+"/", r.hosts
	exposure.Service = strings.ToLower(exposure.Service)
	exposure.KeepPrefix = exposure.KeepPrefix && root != ""
	r.exposures = append(r.exposures, exposure)
	if !whole {
		r.leave("only a path of the form /prefix/** can be exposed")
	}
}

// gateway carries over the routes that an exposure can stand for. It errs toward exposing less.
func (im *importer) gateway() {
	routes := slices.Concat(im.zuulRoutes(), im.cloudGatewayRoutes())
	if len(routes) == 0 {
		return
	}
	obstacle := im.gatewayObstacle()
	if len(routes) > maxGatewayRoutes {
		obstacle = "there are too many routes for one gateway"
	}
	var exposures []policy.Exposure
	var carried, shared []*key
	for i, route := range routes {
		route.leave(obstacle)
		if route.reason == "" && (policy.File{Gateways: map[string]policy.Gateway{"g": {Expose: route.exposures}}}).Validate() != nil {
			route.leave("its service, path, hosts or headers are not plain names")
		}
		if route.reason == "" && slices.ContainsFunc(routes[:i], route.wouldTakeFrom) {
			route.leave("it would also take requests that an earlier route or an ignored pattern keeps from it")
		}
		if route.reason == "" {
			exposures, carried = append(exposures, route.exposures...), append(carried, route.keys...)
			shared = route.shared
		}
	}
	for _, route := range routes {
		for _, k := range route.keys {
			k.leave(route.reason)
		}
	}
	if len(exposures) == 0 {
		return
	}
	name := "gateway"
	if own, _ := im.env.Resolve("${spring.application.name:}"); address.IsName(own.Text) {
		name = strings.ToLower(own.Text)
	}
	im.set([]string{"gateways", name, "expose"}, exposures, append(carried, shared...)...)
	im.remark("Filters and Spring Security rules in the gateway's Java code do not show in these files. If it has any, add jwt or filters before the gateway takes traffic.")
	im.remark("Only the routes listed are exposed, not every registered service.")
	if im.general("server.address") != nil {
		im.remark("A gateway listens on every address. Give rollcall bootstrap a --listen in place of server.address.")
	}
	if im.under(general, "server.ssl.") != nil {
		im.remark("The gateway serves plain HTTP until you give it tls.")
	}
}

// authenticates matches the relaxed name of a key that suggests a check on callers, whichever library or code reads it.
var authenticates = regexp.MustCompile(`(^|\.)(security|auth|auth0|authentication|authorization|clientauth|oauth2?|oidc|jwt|saml2?|` +
	`keycloak|okta|shiro|satoken|activedirectory|authorizedmicroservicesendpoints)(\.|$)`)

// notAboutCallers starts the keys in which those words name a route or a service, or describe the application's own calls.
var notAboutCallers = []string{
	"zuul.routes.", "eureka.", "management.", "logging.", "hystrix.", "resilience4j.", "feign.", "spring.cloud.openfeign.",
	"spring.cloud.loadbalancer.", "spring.cloud.discovery.", "spring.kafka.", "spring.mail.",
}

// gatewayObstacle says why no route is safe to carry over, if so.
func (im *importer) gatewayObstacle() string {
	for _, property := range im.env.Properties {
		name := spring.Relax(property.Key)
		starts := func(prefixes ...string) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		}
		switch {
		case authenticates.MatchString(name) && !starts(notAboutCallers...) && !strings.Contains(name, ".ribbon."):
			return "the gateway authenticates callers (" + spring.Printable(property.Key) + "), and would be open without that; write its entry with jwt, tls or filters"
		case starts("server.contextpath", "server.servlet.contextpath", "spring.webflux.basepath", "spring.mvc.servlet.path"):
			return "the gateway's paths are under " + spring.Printable(property.Key) + "; write its entry with that in each prefix"
		}
	}
	return ""
}

// wouldTakeFrom reports whether exposing the route would give it requests that an earlier one has. Spring takes the
// first route that matches, and a gateway the longest prefix among those that were carried over.
func (r *gatewayRoute) wouldTakeFrom(earlier *gatewayRoute) bool {
	if !hostsOverlap(r.hosts, earlier.hosts) {
		return false
	}
	for _, exposure := range r.exposures {
		overlaps := func(pattern string) bool {
			fixed := pattern[:strings.IndexAny(pattern+"*", "*?{")]
			if strings.HasPrefix(exposure.Prefix, fixed) {
				return true
			}
			return earlier.reason != "" && strings.HasPrefix(fixed, exposure.Prefix)
		}
		if len(earlier.patterns) == 0 || slices.ContainsFunc(earlier.patterns, overlaps) {
			return true
		}
	}
	return false
}

func hostsOverlap(plain, others []string) bool {
	return len(plain) == 0 || len(others) == 0 || slices.ContainsFunc(others, func(host string) bool {
		return !address.IsName(host) || slices.Contains(plain, host)
	})
}

// rooted adds the slash that both gateways supply.
func rooted(pattern string) string { return "/" + strings.TrimPrefix(pattern, "/") }
