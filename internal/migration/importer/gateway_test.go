package importer

import (
	"slices"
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
		"pattern ignored everywhere":    {properties: "zuul.routes.a=/a/**; zuul.ignored-patterns=/**/admin/**"},
		"unreadable headers":            {properties: "zuul.routes.a=/a/**; zuul.sensitive-headers=${H}", says: "could not be read"},
		"one level":                     {properties: "zuul.routes.a=/a/*", says: "/prefix/**"},
		"a URL inside a route":          {properties: "zuul.routes.a=/a/**; zuul.routes.b.path=/a/b/**; zuul.routes.b.url=http://b.test", says: "a URL"},
		"half stripped":                 {properties: "zuul.prefix=/api; zuul.strip-prefix=false; zuul.routes.a=/a/**", says: "only part"},
		"authenticated":                 {properties: "zuul.routes.a=/a/**; security.oauth2.resource.jwt.key-uri=x", says: "authenticates"},
		"authenticated by JHipster":     {properties: "zuul.routes.a=/a/**; jhipster.security.authentication.jwt.secret=x", says: "authenticates"},
		"authenticated by its own code": {properties: "zuul.routes.a=/a/**; app.jwt.secret=x", says: "authenticates"},
		"a service named auth": {
			properties: open + "zuul.routes.auth=/auth/**; management.security.enabled=false; server.address=127.0.0.1",
			settings:   "gateways: {gateway: {expose: [{service: auth, prefix: /auth/}]}}", says: "--listen",
		},
	})
}

func TestZuulsRouteForAllPathsComesLast(t *testing.T) {
	for _, prefix := range []string{"", "/api"} {
		exposed := func(other string) (services []string) {
			text := "zuul: {prefix: '" + prefix + "', routes: {legacy: /**, admin: " + other + "}}"
			gateway, _ := check(t, t.TempDir(), importText(t, "application.yml", text, Options{})).Policy.Gateway("gateway")
			for _, exposure := range gateway.Expose {
				services = append(services, exposure.Service)
			}
			return services
		}
		if got := exposed("/admin/**"); !slices.Equal(got, []string{"admin", "legacy"}) {
			t.Errorf("under %q, two plain routes expose %v", prefix, got)
		}
		if got := exposed("{path: /admin/**, url: 'http://admin.test'}"); got != nil {
			t.Errorf("under %q, %v would get the requests of a route that was left", prefix, got)
		}
	}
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
