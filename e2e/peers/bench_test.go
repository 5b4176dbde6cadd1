package peers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// javaBatch is the most that a Java node sends at once: 250 registrations, each about the size of Spring's.
func javaBatch(b *testing.B, number int) string {
	items := make([]string, 250)
	for i := range items {
		n := number*len(items) + i
		instance := harness.Instance{
			App: fmt.Sprint("service-", n%500), ID: fmt.Sprint("host-", n), Addr: fmt.Sprintf("127.1.%d.%d:%d", n>>8&255, n&255, 8000+n>>16),
			Duration: time.Hour, Metadata: map[string]string{"management.port": "8081", "notes": strings.Repeat("x", 500)},
		}
		bare := strings.TrimSuffix(strings.TrimPrefix(instance.JSON(b), `{"instance":`), "}")
		items[i] = fmt.Sprintf(`{"appName":%q,"id":%q,"action":"Register","instanceInfo":%s}`, instance.App, instance.ID, bare)
	}
	return `{"replicationList":[` + strings.Join(items, ",") + "]}"
}

func BenchmarkBatchFromJava(b *testing.B) {
	f := direct(b, 1)
	f.Start()
	for number := 0; b.Loop(); number++ {
		b.StopTimer()
		batch := javaBatch(b, number)
		b.StartTimer()
		harness.Must(b, f.Eureka(b, 0).Do(http.MethodPost, "peerreplication/batch", batch).OK())
	}
}

// BenchmarkFirstCopy times an empty node from its launch until it is ready.
func BenchmarkFirstCopy(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			source := direct(b, 1, "--log-level", "warn")
			source.Start()
			for number := range size / 250 {
				harness.Must(b, source.Eureka(b, 0).Do(http.MethodPost, "peerreplication/batch", javaBatch(b, number)).OK())
			}
			for _, mode := range []string{"peer", "mirror"} {
				b.Run(mode, func(b *testing.B) {
					for b.Loop() {
						node := harness.StartServer(b, "--log-level", "warn", "--"+mode, source.Nodes[0].EurekaURL())
						b.StopTimer()
						var status struct{ Instances int }
						if err := node.Get("/api/v1/status").JSON(&status); err != nil || status.Instances != size {
							b.Fatalf("a ready node has %d instances (error: %v)", status.Instances, err)
						}
						b.ReportMetric(node.Get("/metrics").Metric(b, "process_cpu_seconds_total"), "cpu-s")
						node.Kill()
						b.StartTimer()
					}
				})
			}
		})
	}
}
