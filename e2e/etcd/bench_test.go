package etcd_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func BenchmarkWriteToProxyOnAnotherNode(b *testing.B) {
	for _, members := range []int{1, 3} {
		b.Run(fmt.Sprint("members=", members), func(b *testing.B) { fleet.Latency(b, startEtcd(b, members).direct()) })
	}
}

// springSized has the fields that a Spring Boot service sends.
func springSized(i int) harness.Instance {
	app, addr := fmt.Sprintf("service-%03d", i%500), fmt.Sprintf("127.1.%d.%d:8080", i/250, 1+i%250)
	return harness.Instance{
		App: app, Addr: addr, ID: fmt.Sprintf("%s-7d9f8b6c5-%05d:%[1]s:8080", app, i),
		Metadata: map[string]string{"management.port": "8080", "zone": fmt.Sprint("zone-", i%3), "version": "1.42.0"},
		Fields: map[string]any{
			"homePageUrl": "http://" + addr + "/", "statusPageUrl": "http://" + addr + "/actuator/info",
			"healthCheckUrl": "http://" + addr + "/actuator/health", "secureVipAddress": app,
		},
	}
}

// BenchmarkTenThousandInstances measures what three nodes ask of a default etcd. An iteration is 30 s of heartbeats.
// The size levels off after twenty, at the second compaction.
func BenchmarkTenThousandInstances(b *testing.B) {
	const count, callers, round = 10_000, 30, 30 * time.Second
	c := startEtcd(b, 1)
	etcd, f := c.etcd[0], c.direct()
	f.Start()
	eachInstance := func(do func(i int, eureka *harness.Eureka) harness.Reply) {
		var all sync.WaitGroup
		for caller := range callers {
			all.Go(func() {
				eureka := f.Nodes[caller%len(f.Nodes)].Eureka()
				for i := caller; i < count; i += callers {
					if err := do(i, eureka).OK(); err != nil {
						b.Errorf("instance %d: %v", i, err)
						return
					}
				}
			})
		}
		all.Wait()
	}

	eachInstance(func(i int, eureka *harness.Eureka) harness.Reply { return eureka.Post(springSized(i)) })
	b.Logf("registering took %.0f transactions and %.2f s of etcd's CPU, and left %.1f MB in use",
		etcd.Metric("etcd_server_proposals_committed_total"), etcd.Metric("process_cpu_seconds_total"),
		etcd.Metric("etcd_mvcc_db_total_size_in_use_in_bytes")/1e6)

	rates := map[string]string{
		"etcd_server_proposals_committed_total": "writes/s", "etcd_debugging_mvcc_total_put_size_in_bytes": "B/s",
		"process_cpu_seconds_total": "etcd-cores",
	}
	before := map[string]float64{}
	for metric := range rates {
		before[metric] = etcd.Metric(metric)
	}
	var sizes []string
	for b.Loop() {
		began := time.Now()
		eachInstance(func(i int, eureka *harness.Eureka) harness.Reply {
			time.Sleep(time.Until(began.Add(round * time.Duration(i) / count)))
			return eureka.Do(http.MethodPut, springSized(i).Path(), "")
		})
		sizes = append(sizes, fmt.Sprintf("%.1f", etcd.Metric("etcd_mvcc_db_total_size_in_bytes")/1e6))
	}
	for metric, unit := range rates {
		b.ReportMetric((etcd.Metric(metric)-before[metric])/b.Elapsed().Seconds(), unit)
	}
	b.Logf("etcd's file after each round, in MB: %v", sizes)

	f.Nodes[0].Kill()
	began := time.Now()
	f.Nodes[0].Start()
	b.ReportMetric(time.Since(began).Seconds()*1000, "start-ms")
}
