package xds_test

import (
	"fmt"
	"net"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

// BenchmarkFanOut changes one service that every proxy watches, and waits for every acknowledgement.
// Each proxy has its own TCP connection. The clients run in this process, so their CPU time is counted too.
func BenchmarkFanOut(b *testing.B) {
	for _, variant := range []xds.Variant{xds.Delta, xds.StateOfTheWorld} {
		for _, names := range []int{1, 20, 500} {
			b.Run(fmt.Sprintf("%s/names=%d", variant, names), func(b *testing.B) { fanOut(b, variant, 300, names) })
		}
	}
}

func fanOut(b *testing.B, variant xds.Variant, proxies, services int) {
	src, acknowledged := newSource(), make(chan struct{}, proxies)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	_, server := serve(b.Context(), listener, xds.Options{Source: src, OnAcknowledged: func(snapshot.Type, time.Duration) { acknowledged <- struct{}{} }})
	defer server.Stop()

	var names []string
	for i := range services {
		names = append(names, fmt.Sprint("some-service-", i))
	}
	for range proxies {
		conn, err := grpc.NewClient(listener.Addr().String(),
			grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(1<<20))
		must(b, err)
		defer conn.Close()
		c := dial(b, conn, variant, aggregated)
		c.want(eds, names...)
		got, err := c.receive()
		must(b, err)
		go func() {
			for ; err == nil; got, err = c.receive() {
				c.nonces[eds] = got.nonce
				c.ack(eds)
			}
		}()
	}

	b.ReportAllocs()
	before := cpuTime(b)
	for i := 0; b.Loop(); i++ {
		src.set(padded(resource(eds, names[i%services], fmt.Sprint(i)), 1000))
		for range proxies {
			<-acknowledged
		}
	}
	b.ReportMetric(float64((cpuTime(b)-before).Nanoseconds())/1e3/float64(b.N*proxies), "cpu-µs/proxy")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
