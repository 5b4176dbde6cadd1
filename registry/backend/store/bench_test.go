package store

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

func BenchmarkDurableRegistration(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			n := startTrusted(b)
			var next atomic.Int64
			var group sync.WaitGroup
			b.ReportAllocs()
			b.ResetTimer()
			for range callers {
				group.Go(func() {
					for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
						if err := n.Register(ctx, instance(strconv.Itoa(i)), "", client); err != nil {
							b.Error(err)
						}
					}
				})
			}
			group.Wait()
			b.ReportMetric(float64(b.N)/float64(n.store.Health().Writes), "changes/write")
		})
	}
}

func BenchmarkStart(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("instances=", size), func(b *testing.B) {
			n := startTrusted(b)
			n.fill(size)
			n.stop()
			for b.Loop() {
				start(b, n.dir).stop()
			}
			b.ReportMetric(float64(n.store.Health().Bytes)/float64(size), "file-bytes/instance")
		})
	}
}
