package fleet

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Latency times a write on one node, from before it is sent until an Envoy on another shows it on its admin port.
func Latency(b *testing.B, f Fleet) {
	f.Start()
	proxy := harness.StartEnvoy(b, harness.EnvoyOptions{XDS: []string{f.Nodes[1].XDSAddr}})
	eureka := f.Nodes[0].Eureka()
	steady, changing := harness.Instance{App: "orders", Addr: harness.FreeAddr(b)}, harness.Instance{App: "orders", Addr: harness.FreeAddr(b)}
	eureka.Register(steady)
	proxy.WaitHosts("orders", steady.Addr)

	var took []time.Duration
	for b.Loop() {
		written := make(chan harness.Reply)
		want, method, path, body := []string{steady.Addr}, "DELETE", changing.Path(), ""
		if len(took)%2 == 0 {
			want, method, path, body = append(want, changing.Addr), "POST", changing.AppPath(), changing.JSON(b)
		}
		start := time.Now()
		go func() { written <- eureka.Do(method, path, body) }()
		// Eventually would add its pauses to the measurement.
		for err := proxy.HasHosts("orders", want...); err != nil; err = proxy.HasHosts("orders", want...) {
			if time.Since(start) > harness.Patience {
				b.Fatal(err)
			}
		}
		took = append(took, time.Since(start))
		harness.Must(b, (<-written).OK())
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}
