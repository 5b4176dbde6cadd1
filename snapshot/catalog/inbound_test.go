package catalog_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// protectedFleet has a sidecar connected for each instance, and 20 instances in each service.
func protectedFleet(b *testing.B, instances int) *fixture {
	f := newFixture(b, "")
	for n := range instances {
		i := numbered(n/20, n)
		i.Metadata = i.Metadata.With(map[string]string{workload.InboundPortLabel: "17000"})
		f.register(i)
		f.open(fmt.Sprintf("{cluster: service-%d, metadata: {identity.dir: /id, inbound.listen: '0.0.0.0:17000', inbound.app: '127.0.0.1:80'}}", n/20))
	}
	return f
}

// BenchmarkNewRateLimit changes one service's rules. The other services' sidecars must cost little.
func BenchmarkNewRateLimit(b *testing.B) {
	for _, sidecars := range []int{200, 2000} {
		b.Run(strconv.Itoa(sidecars), func(b *testing.B) {
			f := protectedFleet(b, sidecars)
			for n := 0; b.Loop(); n++ {
				f.SetPolicy(parsePolicy(b, fmt.Sprintf("services: {service-0: {rate-limit: {requests: %d}}}", n%2+1)))
			}
		})
	}
}
