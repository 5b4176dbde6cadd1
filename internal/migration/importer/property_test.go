package importer

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
	"github.com/rollcall-mesh/rollcall/internal/seed"
)

const secret = "hunter2"

var (
	numbers  = []string{"0", "1", "3", "250", "8761", "2147483647", "0.5"}
	booleans = []string{"true", "false"}
	urls     = []string{
		"http://a.test:1/eureka", "a.test,b.test:8443", "http://u:" + secret + "@a.test/eureka/,https://u:" + secret + "@b.test",
		"http://u:1," + secret + "@a.test", "http://" + secret + "@a.test", "http://a.test/?p=" + secret, "http://" + secret + ":1/@", "0.0.0.0",
	}
	words     = []string{"blue", "/ping", "X-Hint", "host", "null"}
	passwords = []string{secret, "{cipher}" + secret, "${P:" + secret + "}", "@" + secret + "@", strings.Repeat(secret, 20)}
	// awkward may be the value of any key. Those with "pprof" would add that setting if they got out of their quotes.
	awkward = []string{"", " ", "-1", "1e99", "${NONE}", "${", "x\npprof: true", "x\u2028pprof: true", "x\rpprof: true", "'", "\"", "# x", "*x", "\x00", "{a: b}"}
	names   = []string{"a", "a", "B", "default", "null", "1", "a b", "[a.b]", "<<", "a\npprof: true #", "u:" + secret + "@h"}

	generated = []struct {
		keys   string
		values []string
	}{
		{"server.port eureka.server.eviction-interval-timer-in-ms eureka.server.renewal-percent-threshold eureka.server.wait-time-in-ms-when-sync-empty", numbers},
		{"R.ConnectTimeout R.ReadTimeout R.read-timeout R.MaxAutoRetries R.MaxAutoRetriesNextServer R.MaxTotalConnections R.Other F.connectTimeout F.readTimeout", numbers},
		{"L.retry.max-retries-on-next-service-instance L.retry.backoff.min-backoff L.health-check.interval niws.loadbalancer.NAME.circuitTripTimeoutFactorSeconds", numbers},
		{"R.OkToRetryOnAllOperations R.EnableZoneAffinity R.EnableZoneExclusivity R.IsSecure L.retry.enabled L.retry.retry-on-all-operations L.retry.backoff.enabled", booleans},
		{"R.retryableStatusCodes L.retry.retryable-status-codes", []string{"503", "200,500", "x"}},
		{"L.configurations", []string{healthCheck, stickySession, zonePreference, "weighted"}},
		{"eureka.client.service-url.defaultZone R.listOfServers S.uri F.url eureka.client.service-url", urls},
		{"L.hint.NAME L.hint-header-name L.health-check.path.NAME L.sticky-session.instance-id-cookie-name S.metadata.zone S.host", words},
		{"server.address server.ssl.certificate server.ssl.certificate-private-key spring.security.user.name eureka.NAME", words},
		{"S.metadata.password R.KeyStorePassword server.ssl.key-store-password", passwords},
		{"zuul.routes.NAME zuul.routes.NAME.path zuul.prefix zuul.ignored-patterns", []string{"/a/**", "/**", "/a", "/a/*/b/**"}},
		{"zuul.routes.NAME.url zuul.routes.NAME.service-id zuul.sensitive-headers spring.cloud.gateway.routes[0].uri", append([]string{"lb://a", "b"}, urls...)},
		{"spring.cloud.gateway.routes[0].predicates spring.cloud.gateway.routes[0].filters", []string{"Path=/a/**", "StripPrefix=1", "SetRequestHeader=K," + secret}},
		{"spring.security.user.password", passwords[1:]},
	}
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func generateKeys(random *rand.Rand) map[string]string {
	keys := map[string]string{}
	for range 1 + random.IntN(30) {
		kind := pick(random, generated)
		name := strings.NewReplacer(
			"R.", pick(random, []string{"ribbon.", "NAME.ribbon."}), "F.", "feign.client.config.NAME.",
			"L.", "spring.cloud.loadbalancer."+pick(random, []string{"", "clients.NAME."}), "S.", "spring.cloud.discovery.client.simple.instances.NAME[0].",
		).Replace(pick(random, strings.Fields(kind.keys)))
		values := pick(random, [][]string{kind.values, kind.values, kind.values, awkward})
		// Hashing is slow on purpose, so few files have a password that can be hashed.
		if name == "spring.security.user.password" && random.IntN(20) > 0 {
			values = []string{passwords[1], passwords[3], passwords[4]}
		}
		keys[strings.ReplaceAll(name, "NAME", pick(random, names))] = pick(random, values)
	}
	return keys
}

func TestAnyInputGivesAValidConfigThatAccountsForEveryKeyAndHoldsNoSecret(t *testing.T) {
	dir := t.TempDir()
	for round := range uint64(600) {
		random := seed.Rand(round)
		keys := generateKeys(random)
		text, err := yaml.Marshal(keys)
		if err != nil {
			t.Fatal(err)
		}
		options := Options{Kind: pick(random, []string{"", Server}), RetryWrites: random.IntN(2) == 0}
		if release := pick(random, []string{"", "Greenwich", "Hoxton.SR12"}); release != "" && options.Release.Set(release) != nil {
			t.Fatal(release, "is not a release")
		}
		result := importText(t, "a\npprof: true\n.yml", string(text), options)
		loaded := check(t, dir, result)
		expect := func(ok bool, fault string) {
			if !ok {
				t.Fatalf("round %d: %s\n%s\n%s", round, fault, text, result)
			}
		}
		expect(!loaded.Pprof, "text became a setting")
		expect(!strings.Contains(result, secret), "a secret is shown")
		hadWrites := false
		for name, value := range keys {
			expect(strings.Contains(result, spring.Printable(name)), name+" is not mentioned")
			hadWrites = hadWrites || (value == "true" && strings.HasSuffix(spring.Relax(name), "alloperations"))
		}
		expect(!strings.Contains(result, "POST") || (hadWrites && options.RetryWrites), "writes are retried")
	}
}

func BenchmarkImport(b *testing.B) {
	for _, services := range []int{2, 2000, 20_000} {
		var lines []string
		for i := range services {
			lines = append(lines, fmt.Sprintf("service-%d:\n  ribbon:\n    ConnectTimeout: 500\n    ReadTimeout: ${T:3000}\n"+
				"    MaxAutoRetries: 1\n    ServerListRefreshInterval: 2000\n    listOfServers: a.test:80,b.test:80\n", i))
		}
		text := strings.Join(lines, "")
		b.Run(fmt.Sprint(services, "-services"), func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				importText(b, "application.yml", text, Options{})
			}
		})
	}
}
