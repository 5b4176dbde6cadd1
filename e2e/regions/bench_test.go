package regions

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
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
					time.Sleep(20 * time.Millisecond)
				}
			}
			last := register(size)
			var cpuBefore float64
			// step reports the time that some work takes, and the server's CPU time since the last step.
			step := func(name string, work func()) func() {
				start := time.Now()
				work()
				took, cpu := time.Since(start), metric(b, eu, "process_cpu_seconds_total")
				cpu, cpuBefore = cpu-cpuBefore, cpu
				return func() {
					b.ReportMetric(took.Seconds(), name+"-s")
					b.ReportMetric(cpu, name+"-cpu-s")
				}
			}
			defer step("first-copy", func() {
				eu.Start()
				awaitListed(last)
			})()
			defer step("first-list", func() { harness.Must(b, eu.Get("/eureka/apps?regions=us").OK()) })()
			defer step("all-changes", func() {
				for next := size + 1; b.Loop(); next++ {
					awaitListed(register(next))
				}
			})()
			b.ReportMetric(metric(b, eu, "process_resident_memory_bytes")/(1<<20), "MiB")
		})
	}
}

func metric(b *testing.B, server *harness.Server, name string) (value float64) {
	_, rest, _ := strings.Cut(server.Get("/metrics").Body, "\n"+name+" ")
	_, err := fmt.Sscan(rest, &value)
	harness.Must(b, err)
	return value
}
