package importer

import (
	"strings"
	"testing"
)

func TestZuulRoutes(t *testing.T) {
	const hidden = "request-headers: {remove: [Cookie, Set-Cookie, Authorization]}, response-headers: {remove: [Cookie, Set-Cookie, Authorization]}"
	const open = "zuul.sensitive-headers=; "
	runExamples(t, map[string]example{
		"sensitive headers stay hidden": {
			properties: "spring.application.name=Edge; zuul.prefix=/api; zuul.routes.orders=/o/**",
			settings:   "gateways: {edge: {expose: [{service: orders, prefix: /api/o/, " + hidden + "}]}}", says: "Java code",
		},
		"a route's own headers": {
			properties: "zuul.routes.a.serviceId=B; zuul.routes.a.stripPrefix=false; zuul.routes.a.sensitiveHeaders=; zuul.ignored-headers=X-Own",
			settings:   "gateways: {gateway: {expose: [{service: b, prefix: /a/, keep-prefix: true, request-headers: {remove: [X-Own]}, response-headers: {remove: [X-Own]}}]}}",
		},
		"ignored pattern": {
			properties: open + "zuul.routes.a=/a/**; zuul.routes.b=/b/**; zuul.ignored-patterns=/a/admin/**",
			settings:   "gateways: {gateway: {expose: [{service: b, prefix: /b/}]}}", says: "an ignored pattern",
		},
		"pattern ignored everywhere": {properties: "zuul.routes.a=/a/**; zuul.ignored-patterns=/**/admin/**"},
		"unreadable headers":         {properties: "zuul.routes.a=/a/**; zuul.sensitive-headers=${H}", says: "could not be read"},
		"one level":                  {properties: "zuul.routes.a=/a/*", says: "/prefix/**"},
		"a URL inside a route":       {properties: "zuul.routes.a=/a/**; zuul.routes.b.path=/a/b/**; zuul.routes.b.url=http://b.test", says: "a URL"},
		"half stripped":              {properties: "zuul.prefix=/api; zuul.strip-prefix=false; zuul.routes.a=/a/**", says: "only part"},
		"authenticated":              {properties: "zuul.routes.a=/a/**; security.oauth2.resource.jwt.key-uri=x", says: "authenticates"},
	})
}

func TestSpringCloudGatewayRoutes(t *testing.T) {
	const a = "A.uri=lb://A; A.predicates[0]=Path=/api/a/**; "
	const rest = "B.uri=lb://b; B.predicates[0]=Path=/api/**; "
	exposing := func(list string) string { return "gateways: {gateway: {expose: [" + list + "]}}" }
	examples := map[string]example{
		"plain": {
			properties: a + rest + "A.filters[0]=StripPrefix=2; G.default-filters[0]=RemoveRequestHeader=Cookie",
			settings: exposing("{service: a, prefix: /api/a/, request-headers: {remove: [Cookie]}}, " +
				"{service: b, prefix: /api/, keep-prefix: true, request-headers: {remove: [Cookie]}}"),
		},
		"rewritten": {properties: a + `A.filters[0]=RewritePath=/api/a/(?<s>.*), /$\\{s}`, settings: exposing("{service: a, prefix: /api/a/}")},
		"hosts": {
			properties: "A.uri=lb://a; A.predicates[0]=Host=a.test; A.filters[0]=Auth; B.uri=lb://b; B.predicates[0]=Host=b.test",
			settings:   exposing("{service: b, hosts: [b.test], prefix: /}"),
		},
		"never reached":                {properties: a + rest + "B.order=-1", settings: exposing("{service: b, prefix: /api/, keep-prefix: true}")},
		"guarded, under a wider route": {properties: a + rest + "A.filters[0]=Auth", says: "an earlier route"},
		"guard after a plain filter":   {properties: a + "A.filters[0]=RemoveRequestHeader=Cookie; A.filters[1]=TokenRelay", says: "guards it"},
		"guard in long form":           {properties: a + "A.filters[0].name=Auth", says: "Name=arguments"},
		"guard for all":                {properties: a + "G.default-filters[0]=Auth", says: "guards it"},
		"guard for all in long form":   {properties: a + "G.default-filters[0].name=Auth", says: "subject to"},
		"narrower predicate":           {properties: a + "A.predicates[1]=RemoteAddr=10.0.0.0/8", says: "more requests"},
		"predicate with no arguments":  {properties: a + "A.predicates[1]=Internal", says: "more requests"},
		"resource server":              {properties: a + "spring.security.oauth2.resourceserver.jwt.issuer-uri=x", says: "authenticates"},
		"replaced list":                {properties: a + rest + "#---; A.uri=lb://c; A.predicates[0]=Path=/c/**", settings: exposing("{service: c, prefix: /c/, keep-prefix: true}")},
	}
	for _, prefix := range []string{"spring.cloud.gateway.", "spring.cloud.gateway.server.webflux."} {
		spelt := map[string]example{}
		for name, e := range examples {
			e.properties = strings.NewReplacer("A.", prefix+"routes[0].", "B.", prefix+"routes[1].", "G.", prefix).Replace(e.properties)
			spelt[prefix+name] = e
		}
		runExamples(t, spelt)
	}
}
