package regions

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// BenchmarkFollowing times the built binary as it follows a region, in services of 100 instances that all fail over.
// An operation is one change, from the write there until it is listed here. The target is a second at any size.
func BenchmarkFollowing(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			remote := registry.New(registry.Options{})
			us := httptest.NewServer(eureka.NewHandler(eureka.Options{Registry: remote}))
			defer us.Close()
			register := func(n int) registry.Key {
				app, ip := fmt.Sprint("app", n%(size/100)), fmt.Sprintf("127.%d.%d.%d", 1+n>>16, n>>8&255, n&255)
				instance := &registry.Instance{
					Key: registry.NewKey(app, fmt.Sprint(ip, ":", app, ":8080")), HostName: ip, IPAddr: ip, VIPAddress: app, Status: registry.Up,
					Port: registry.Port{Number: 8080, Enabled: true}, DataCenter: registry.DataCenter{Name: "MyOwn"},
					HomePageURL: "http://" + ip + ":8080/", HealthCheckURL: "http://" + ip + ":8080/actuator/health",
					Metadata: registry.MetadataOf(map[string]string{"zone": fmt.Sprint("zone", n%3), "management.port": "8080"}),
				}
				harness.Must(b, remote.Register(b.Context(), instance, "", registry.Origin{}))
				return instance.Key
			}
			for n := range size {
				register(n)
			}
			eu := harness.NewServer(b, "--warm-up", "0").WriteConfig(fmt.Sprintf("{regions: {us: {url: %q}}, defaults: {failover: [us]}}", us.URL))
			eu.Command.Path = harness.PlainBinary(b)
			awaitListed := func(key registry.Key) {
				for eu.Get("/eureka/apps/"+key.String()).Status != http.StatusOK {
					time.Sleep(5 * time.Millisecond)
				}
			}
			last, start := register(size), time.Now()
			eu.Start()
			awaitListed(last)
			firstCopy, start := time.Since(start), time.Now()
			harness.Must(b, eu.Get("/eureka/apps?regions=us").OK())
			firstList, next, slowest := time.Since(start), size, time.Duration(0)
			for b.Loop() {
				next, start = next+1, time.Now()
				awaitListed(register(next))
				slowest = max(slowest, time.Since(start))
			}
			eu.Stop()
			b.ReportMetric(firstCopy.Seconds(), "first-copy-s")
			b.ReportMetric(firstList.Seconds(), "first-list-s")
			b.ReportMetric(slowest.Seconds(), "slowest-change-s")
		})
	}
}
