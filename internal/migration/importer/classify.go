package importer

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

// groupName matches the keys that only ever have other keys under them.
var groupName = regexp.MustCompile(`^(server(\.ssl)?|eureka(\.(server|client|instance|client\.serviceurl))?|(.+\.)?ribbon|feign|` +
	`(spring\.)?security(\.user)?|spring(\.cloud(\.loadbalancer(\.retry)?)?)?)$`)

// swallowedKeys reports a slip such as port:8761, which YAML takes as the value of the level above.
func swallowedKeys(property spring.Property) bool {
	return strings.Contains(property.Value, ":") && !strings.HasPrefix(property.Value, "${") && groupName.MatchString(spring.Relax(property.Key))
}

// relevant are the prefixes of the general keys that concern Rollcall.
var relevant = []string{
	"eureka.", "hystrix.", "resilience4j.", "zuul.", "security.user.", "security.basic.", "server.port", "server.address",
	"server.ssl.", "server.contextpath", "server.servlet.contextpath", "spring.security.user.", "spring.config.import",
	"spring.cloud.config.uri", configServerPrefix, "spring.cloud.discovery.", "spring.cloud.gateway.", "spring.cloud.circuitbreaker.",
}

// classify finds a key's slot, if it concerns Rollcall.
func classify(written, feignDefault string) (slot, bool) {
	path := spring.Path(written)
	whole := spring.Relax(strings.Join(path, "."))
	// after returns the levels that follow a prefix.
	after := func(prefix string) []string {
		if levels := strings.Count(prefix, "."); strings.HasPrefix(whole, prefix) && levels < len(path) {
			return path[levels:]
		}
		return nil
	}
	in := func(f family, service string, name []string) (slot, bool) {
		return slot{f, strings.ToLower(service), spring.Relax(strings.Join(name, "."))}, true
	}

	if rest := after("spring.cloud.loadbalancer."); rest != nil {
		service := everyService
		if len(rest) > 2 && spring.Relax(rest[0]) == "clients" {
			service, rest = rest[1], rest[2:]
		}
		// These two are maps by service, under the client's own keys as well.
		last := rest[len(rest)-1]
		if name := spring.Relax(strings.Join(rest[:len(rest)-1], ".")); name == "hint" || name == "healthcheck.path" {
			if strings.EqualFold(last, "default") {
				return in(balancer, service, []string{name})
			} else if service == everyService || strings.EqualFold(last, service) {
				return in(balancer, last, []string{name})
			}
		}
		return in(balancer, service, rest)
	}
	for _, prefix := range []string{"feign.", "spring.cloud.openfeign."} {
		if rest := after(prefix + "client.config."); len(rest) > 1 {
			return in(feign, unlessDefault(rest[0], feignDefault), rest[1:])
		} else if rest := after(prefix); rest != nil {
			return in(feign, everyService, rest)
		}
	}
	if rest := after("spring.cloud.discovery.client.simple.instances."); len(rest) > 2 && rest[0] != everyService {
		return in(static, rest[0], rest[1:])
	}
	if rest := after("niws.loadbalancer."); len(rest) > 1 {
		return in(breaker, unlessDefault(rest[0], "default"), rest[1:])
	}
	at := slices.IndexFunc(path, func(level string) bool { return strings.EqualFold(level, "ribbon") })
	// Loggers and meters are named after packages, such as com.netflix.ribbon.
	if at >= 0 && at < len(path)-1 && (at <= 1 || !slices.Contains([]string{"logging", "management", "spring"}, path[0])) {
		return in(ribbon, strings.Join(path[:at], "."), path[at+1:])
	}
	return slot{name: whole}, slices.ContainsFunc(relevant, func(prefix string) bool { return strings.HasPrefix(whole, prefix) })
}

func concernsRollcall(key string) bool {
	_, concerns := classify(key, "")
	return concerns
}

func unlessDefault(service, defaultName string) string {
	if service == defaultName {
		return everyService
	}
	return service
}
