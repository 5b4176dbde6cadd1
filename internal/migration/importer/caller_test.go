package importer

import (
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

func TestRibbonAndFeign(t *testing.T) {
	runExamples(t, map[string]example{
		"units": {
			properties: "ribbon.ConnectTimeout=250; ribbon.ReadTimeout=90000; niws.loadbalancer.default.circuitTripTimeoutFactorSeconds=20",
			settings:   "defaults: {timeouts: {connect: 250ms, per-try: 1m30s}, outliers: {eject-for: 20s}}",
		},
		"a unit that Ribbon does not take": {properties: "ribbon.ReadTimeout=5s", says: "not a whole number of milliseconds"},
		"quotes":                           {properties: `ribbon.ReadTimeout="5"`, says: "quotes as part of the value"},
		"a value that policy refuses":      {properties: "a.ribbon.ConnectTimeout=0", says: "Rollcall's timeouts.connect must be from 1ms"},
		"a placeholder with no value":      {properties: "ribbon.ReadTimeout=${T}", says: "${T} has no value"},
		"a placeholder's default":          {properties: "ribbon.ReadTimeout=${T:5}", settings: "defaults: {timeouts: {per-try: 5ms}}", says: "the default in ${T}"},
		"a relaxed spelling":               {properties: "ribbon.read-timeout=5", settings: "defaults: {timeouts: {per-try: 5ms}}", says: "spelled ReadTimeout"},
		"Ribbon's own spelling wins":       {properties: "ribbon.ReadTimeout=5; ribbon.readTimeout=6", settings: "defaults: {timeouts: {per-try: 5ms}}"},
		"Ribbon switched off":              {properties: "lb.ribbon.enabled=false; ribbon.ReadTimeout=5", says: "switches Ribbon off"},
		"a logger is not a client":         {properties: "logging.level.com.netflix.ribbon.ReadTimeout=5", says: "nothing to do with discovery or balancing: 1"},
		"names that differ by a dash": {
			properties: "A-B.ribbon.MaxConnectionsPerHost=1; ab.ribbon.MaxTotalConnections=2; a.b.ribbon.UseIPAddrForServer=false",
			settings:   "services: {a-b: {limits: {connections-per-instance: 1}}, ab: {limits: {connections: 2}}, a.b: {address: host-name}}",
		},
		"rules": {
			properties: "a.ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.BestAvailableRule; b.ribbon.NFLoadBalancerRuleClassName=my.RandomRule",
			settings:   "services: {a: {balancing: least-request}}", says: "names Java code",
		},
		"a rule that takes turns": {
			properties: "a.ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.RoundRobinRule",
			settings:   "services: {a: {balancing: round-robin}}", says: "without this rule",
		},
		"Spring's default rule": {
			properties: "a.ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.ZoneAvoidanceRule",
			settings:   "services: {a: {balancing: least-request}}", says: "for strict turns",
		},
		"no rule": {properties: "ribbon.ReadTimeout=5", settings: "defaults: {timeouts: {per-try: 5ms}}", says: "proxies use least-request"},
	})
}

func TestRibbonZones(t *testing.T) {
	const stays, filter = "{zones: {mode: prefer, spill-below: 0}}", "a.ribbon.NIWSServerListFilterClassName="
	runExamples(t, map[string]example{
		"exclusivity": {
			properties: "ribbon.EnableZoneExclusivity=true; a.ribbon.EnableZoneAffinity=false; b.ribbon.EnableZoneExclusivity=false",
			settings:   "defaults: {zones: {mode: only}}, services: {a: {zones: {mode: only}}, b: " + stays + "}",
		},
		"Spring's filter overrules affinity": {
			properties: "ribbon.EnableZoneAffinity=false; a.ribbon.EnableZoneAffinity=false",
			settings:   "defaults: " + stays + ", services: {a: " + stays + "}", says: "even so",
		},
		"Ribbon's filter heeds it": {
			properties: "a.ribbon.EnableZoneAffinity=false; " + filter + "com.netflix.loadbalancer.ZoneAffinityServerListFilter",
			settings:   "services: {a: {zones: {mode: ignore}}}",
		},
		"a filter of the caller's own": {properties: "a.ribbon.EnableZoneAffinity=false; " + filter + "my.Filter", says: "own filter decides"},
	})
}

func TestFeignTimeouts(t *testing.T) {
	const (
		lone = "feign.client.config.default.readTimeout=7000; ribbon.ReadTimeout=1; ribbon.ConnectTimeout=2"
		pair = "feign.client.config.default.readTimeout=7000; feign.client.config.default.connectTimeout=300; "
	)
	on := func(release string) (options Options) {
		if err := options.Release.Set(release); err != nil {
			t.Fatal(err)
		}
		return options
	}
	runExamples(t, map[string]example{
		"a pair beats Ribbon's in every release": {
			properties: pair + "a.ribbon.ReadTimeout=1", settings: "defaults: {timeouts: {connect: 300ms, per-try: 7s}}", says: "Feign's own timeout takes precedence",
		},
		"a lone one in Greenwich": {
			properties: lone, options: on("Greenwich.SR6"), settings: "defaults: {timeouts: {connect: 2ms, per-try: 1ms}}", says: "unless it has both",
		},
		"a lone one in early Hoxton":       {properties: lone, options: on("hoxton.sr6"), settings: "defaults: {timeouts: {connect: 2ms, per-try: 1ms}}"},
		"a lone one in late Hoxton":        {properties: lone, options: on("Hoxton.SR7"), settings: "defaults: {timeouts: {per-try: 7s}}"},
		"a lone one in some Hoxton":        {properties: lone, options: on("Hoxton"), says: "--spring-cloud"},
		"a lone one in an unknown release": {properties: lone, says: "--spring-cloud"},
		"a key that shows the release": {
			properties: "spring.cloud.openfeign.client.config.b.connect-timeout=300", settings: "services: {b: {timeouts: {connect: 300ms}}}",
		},
		"a client's lone one does not complete the default pair": {
			properties: pair + "feign.client.config.a.readTimeout=9000", options: on("Greenwich"),
			settings: "defaults: {timeouts: {connect: 300ms, per-try: 7s}}",
		},
		"nor does the client inherit a timeout that it may not have had": {
			properties: pair + "feign.client.config.a.readTimeout=9000", settings: "defaults: {timeouts: {connect: 300ms}}",
		},
		"any configuration displaces Ribbon's": {
			properties: "ribbon.ReadTimeout=1; feign.client.config.a.loggerLevel=full; feign.hystrix.enabled=true", options: on("Hoxton.SR12"),
			settings: "defaults: {timeouts: {per-try: 1ms}}, services: {a: {timeouts: {per-try: 1m0s}}}",
		},
		"the default under another name": {
			properties: "feign.client.default-config=all; feign.client.config.all.readTimeout=7000", options: on("2021.0.9"),
			settings: "defaults: {timeouts: {per-try: 7s}}",
		},
	})
}

func TestTheReleaseIsAskedForOnlyWhereItChangesAValue(t *testing.T) {
	for key, asks := range map[string]bool{"ribbon.ReadTimeout": true, "timeout": true, "greeting": false} {
		text := "spring.profiles: prod\n" + key + ": 1\n---\na.ribbon.ReadTimeout: ${timeout:5}\n" + key + ": 2\n"
		files := []spring.File{{Name: "application.yml", Content: strings.NewReader(text)}}
		_, err := Import(files, Options{Options: spring.Options{Profiles: []string{"prod"}}})
		if asks != (err != nil) || asks && !strings.Contains(err.Error(), "--spring-cloud") {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestRetries(t *testing.T) {
	const reads = "no-response: true, methods: [GET]"
	const writes = "no-response: true, methods: [GET, HEAD, OPTIONS, PUT, DELETE, POST, PATCH]"
	withWrites := Options{RetryWrites: true}
	runExamples(t, map[string]example{
		"the counts multiply": {
			properties: "ribbon.MaxAutoRetries=1; ribbon.MaxAutoRetriesNextServer=2; ribbon.retryableStatusCodes=503, 302,503",
			settings:   "defaults: {retries: {count: 5, statuses: [503], " + reads + "}}", says: "from 400 to 599",
		},
		"too many": {properties: "ribbon.MaxAutoRetries=2147483647", settings: "defaults: {retries: {count: 20, " + reads + "}}", says: "at most 20"},
		"off": {
			properties: "lb.retry.enabled=false; ribbon.MaxAutoRetries=3", settings: "defaults: {retries: {count: 0}}", says: "switches retries off",
		},
		"writes are not repeated twice over": {
			properties: "ribbon.OkToRetryOnAllOperations=true", settings: "defaults: {retries: {count: 1, " + reads + "}}", says: "--retry-writes",
		},
		"a service does not inherit writes that it had switched off": {
			properties: "lb.retry.retry-on-all-operations=true; lb.retry.retryable-status-codes[0]=500; " +
				"lb.clients.a.retry.retry-on-all-operations=false; lb.clients.a.retry.retryable-status-codes=",
			options:  withWrites,
			settings: "defaults: {retries: {count: 1, statuses: [500], " + writes + "}}, services: {a: {retries: {count: 1, statuses: [], " + reads + "}}}",
		},
		"nor where its count is not known": {
			properties: "ribbon.OkToRetryOnAllOperations=true; a.ribbon.MaxAutoRetriesNextServer=${N}", options: withWrites,
			settings: "defaults: {retries: {count: 1, " + writes + "}}, services: {a: {retries: {no-response: false, statuses: []}}}",
		},
		"a key that Ribbon never read repeats no writes": {
			properties: "ribbon.okToRetryOnAllOperations=true", options: withWrites, settings: "defaults: {retries: {count: 1, " + reads + "}}",
		},
		"nor does a word that Ribbon takes as false": {
			properties: "ribbon.OkToRetryOnAllOperations=yes", options: withWrites, settings: "defaults: {retries: {count: 1, " + reads + "}}",
		},
		"Ribbon's keys left behind": {
			properties: "ribbon.OkToRetryOnAllOperations=true; lb.retry.maxRetriesOnNextServiceInstance=2", options: withWrites,
			settings: "defaults: {retries: {count: 2, " + reads + "}}", says: "are used instead",
		},
		"backoff": {
			properties: "lb.retry.backoff.enabled=true; lb.clients.a.retry.backoff.min-backoff=PT0.25S",
			settings:   "defaults: {retries: {backoff: 5ms}}, services: {a: {retries: {backoff: 250ms}}}",
		},
	})
}

func TestLoadBalancer(t *testing.T) {
	runExamples(t, map[string]example{
		"health checks": {
			properties: "lb.configurations=health-check; lb.health-check.path.a=ping; lb.clients.b.health-check.interval=1500; lb.clients.c.configurations=weighted",
			settings: "defaults: {health-check: {interval: 25s, path: /actuator/health}}, " +
				"services: {a: {health-check: {path: /ping}}, b: {health-check: {interval: 1.5s}}, c: {health-check: {enabled: false}}}",
		},
		"a path alone starts no checks": {properties: "lb.health-check.path.default=/ping", says: "no effect unless"},
		"a client's own configuration": {
			properties: "lb.configurations=zone-preference; lb.clients.a.configurations=request-based-sticky-session; lb.sticky-session.instance-id-cookie-name=at",
			settings:   "defaults: {zones: {mode: prefer, spill-below: 0}}, services: {a: {zones: {mode: ignore}, sticky: {cookie: at}}}",
		},
		"weights": {properties: "lb.configurations=weighted", says: "always honours"},
		"hints": {
			properties: "lb.hint-header-name=X-Hint; lb.hint.a=blue",
			settings:   "defaults: {hint-header: X-Hint}, services: {a: {subsets: {hinted: {hint: blue}}, routes: [{to: hinted}]}}",
		},
	})
}

func TestStaticLists(t *testing.T) {
	const simple, eureka = "spring.cloud.discovery.client.simple.", "eureka.client.region=eu; "
	runExamples(t, map[string]example{
		"Ribbon's": {
			properties: "a.ribbon.listOfServers=one.test, https://two.test/x,three.test:8443,[::1]:81",
			settings: "services: {a: {endpoints: [{address: 'one.test:80'}, {address: 'two.test:443', tls: true}, " +
				"{address: 'three.test:8443', tls: true}, {address: '[::1]:81'}]}}",
		},
		"Ribbon's under Eureka": {properties: eureka + "a.ribbon.listOfServers=one.test", says: "Ribbon ignores the list"},
		"Ribbon's instead of Eureka": {
			properties: eureka + "ribbon.eureka.enabled=false; a.ribbon.listOfServers=one.test", settings: "services: {a: {endpoints: [{address: 'one.test:80'}]}}",
		},
		"never part of a list": {properties: "a.ribbon.listOfServers=one.test,0.0.0.0:80", says: "a proxy may connect to"},
		"a later document's list replaces it whole": {
			properties: simple + "instances.a[0].uri=http://old.test; " + simple + "instances.a[1].uri=http://old.test:81; #---; " +
				simple + "instances.a[0].host=new.test; " + simple + "instances.a[0].port=82; " + simple + "instances.a[0].metadata.zone=z",
			settings: "services: {a: {endpoints: [{address: 'new.test:82', metadata: {zone: z}}]}}",
		},
		"behind Eureka": {properties: eureka + simple + "instances.a[0].uri=http://one.test", says: "not ordered before Eureka"},
		"before Eureka": {
			properties: eureka + simple + "order=-1; " + simple + "instances.a[0].uri=http://one.test",
			settings:   "services: {a: {endpoints: [{address: 'one.test:80'}]}}",
		},
	})
}
