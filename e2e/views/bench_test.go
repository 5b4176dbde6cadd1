package views_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// BenchmarkWith10000Instances times the built binary, with 500 services of 20 instances and one sidecar.
func BenchmarkWith10000Instances(b *testing.B) {
	server := harness.NewServer(b, "--log-level", "warn").WriteConfig(canary(nil)).Start()
	eureka := server.Eureka()
	for i := range 10_000 {
		harness.Must(b, eureka.Post(harness.Instance{
			App: fmt.Sprint("service-", i%500), Addr: fmt.Sprintf("127.1.%d.%d:9", i>>8, i&255), Interval: time.Minute, Duration: time.Hour,
		}).OK())
	}
	startSidecar(b, server)
	awaitAlias := func(b *testing.B, listed bool) {
		harness.Eventually(b, func() error {
			if reply := server.Get("/views/canary/eureka/vips/service-0"); strings.Contains(reply.Body, "rollcall-view:") != listed {
				return fmt.Errorf("the view lists %.200s", reply.Body)
			}
			return nil
		})
	}

	// Each is from the config's being written until the view shows it. A new port makes the sidecar open one.
	b.Run("move and roll back", func(b *testing.B) {
		var in, out time.Duration
		for b.Loop() {
			start := time.Now()
			server.WriteConfig(canary(ports{"service-0": harness.FreeAddr(b)}))
			awaitAlias(b, true)
			moved := time.Now()
			server.WriteConfig(canary(nil))
			awaitAlias(b, false)
			in, out = in+moved.Sub(start), out+time.Since(moved)
		}
		b.ReportMetric(in.Seconds()*1000/float64(b.N), "ms/move")
		b.ReportMetric(out.Seconds()*1000/float64(b.N), "ms/rollback")
	})

	server.WriteConfig(canary(ports{"service-0": harness.FreeAddr(b)}))
	awaitAlias(b, true)
	for _, base := range [][2]string{{"registry", server.EurekaURL()}, {"view", viewURL(server, "canary")}} {
		b.Run("full fetch/"+base[0], func(b *testing.B) {
			request, err := http.NewRequest(http.MethodGet, base[1]+"apps/", nil)
			harness.Must(b, err)
			request.Header = http.Header{"Accept": {"application/json"}, "Accept-Encoding": {"gzip"}}
			client := harness.NewClient(nil)
			for b.Loop() {
				response, err := client.Do(request)
				harness.Must(b, err)
				size, err := io.Copy(io.Discard, response.Body)
				response.Body.Close()
				if err != nil || response.StatusCode != http.StatusOK {
					b.Fatal(response.Status, err)
				}
				b.SetBytes(size)
			}
		})
	}
}
