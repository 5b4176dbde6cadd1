package mainjob

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// BenchmarkPropagation times each change as a caller sees it, by sending
// requests through Envoy without a pause until the reply changes:
//
//	go test -run '^$' -bench . -benchtime 20x ./e2e/mainjob
func BenchmarkPropagation(b *testing.B) {
	for _, variant := range harness.Variants {
		m := startMesh(b, variant)
		addr := harness.StartBackend(b, "backend").Addr
		until := func(b *testing.B, service string, answers bool, since time.Time) time.Duration {
			for (m.envoy.Get(service, "/").OK() == nil) != answers {
				if time.Since(since) > harness.Patience {
					b.Fatalf("%s never changed", service)
				}
			}
			return time.Since(since)
		}
		register := func(b *testing.B, instance harness.Instance) time.Duration {
			start := time.Now()
			go m.eureka.Post(instance)
			return until(b, instance.App, true, start)
		}
		cancel := func(b *testing.B, instance harness.Instance) time.Duration {
			start := time.Now()
			go m.eureka.Do(http.MethodDelete, instance.Path(), "")
			return until(b, instance.App, false, start)
		}
		orders := harness.Instance{App: "orders", Addr: addr}
		register(b, orders)
		cancel(b, orders)

		measure(b, variant, "register-to-routable", func(b *testing.B) time.Duration {
			defer cancel(b, orders)
			return register(b, orders)
		})
		measure(b, variant, "cancel-to-gone", func(b *testing.B) time.Duration {
			register(b, orders)
			return cancel(b, orders)
		})
		measure(b, variant, "deadline-to-gone", func(b *testing.B) time.Duration {
			lease := m.eureka.Register(shortLease("orders", addr))
			m.envoy.WaitRoute("orders")
			harness.Must(b, lease.Renew().OK())
			deadline, _ := lease.Pause()
			time.Sleep(time.Until(deadline))
			return until(b, "orders", false, deadline)
		})
		services := 0
		measure(b, variant, "new-service-to-routable", func(b *testing.B) time.Duration {
			services++
			return register(b, harness.Instance{App: fmt.Sprint("service-", services), Addr: addr})
		})
	}
}

func measure(b *testing.B, variant harness.Variant, name string, once func(*testing.B) time.Duration) {
	b.Run(name+"/"+string(variant), func(b *testing.B) {
		var times []time.Duration
		for b.Loop() {
			times = append(times, once(b))
		}
		slices.Sort(times)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
		b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
	})
}
