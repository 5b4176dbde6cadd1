//go:build interop

package migration_test

import (
	"fmt"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// BenchmarkAKilledBackend is the journey's last step with Eureka's and Spring's own intervals, so it takes minutes.
func BenchmarkAKilledBackend(b *testing.B) {
	for b.Loop() {
		server := harness.NewServer(b).WriteConfig(fmt.Sprintf("views: {canary: {services: {orders: %d}}}", harness.FreePort(b))).Start()
		envoy := harness.StartEnvoy(b, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})
		orders := startService(b, server.EurekaURL(), 2, harness.Instance{App: "orders"})
		start := func(name, eurekaURL string) *group {
			g := &group{
				t: b, name: name, services: []string{"orders"}, members: []member{{programs.Spring2026, []programs.HTTPClient{programs.RestClient}}},
				properties: []string{"eureka.client.registry-fetch-interval-seconds=30", "spring.cloud.loadbalancer.cache.ttl=35s"},
			}
			g.launch(eurekaURL)()
			return g
		}
		direct, migrated := start("direct", server.EurekaURL()), start("canary", server.URL+"/views/canary/eureka/")
		orders.awaitRoute(b, direct, false)
		orders.awaitRoute(b, migrated, true)
		harness.Must(b, orders[0].lease.Renew().OK())
		outcome := killAndWatch(b, orders, envoy, direct, migrated)
		b.Log(outcome)
		b.ReportMetric(outcome.directTried.Seconds(), "direct-s")
		b.ReportMetric(outcome.envoyTried.Seconds(), "sidecar-s")
	}
}
