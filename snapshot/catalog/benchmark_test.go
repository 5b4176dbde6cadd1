package catalog_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

func numbered(service, n int) *registry.Instance {
	i := instance("service-"+strconv.Itoa(service), strconv.Itoa(n), fmt.Sprintf("10.%d.%d.%d", n>>16, n>>8&255, n&255), "zone=z"+strconv.Itoa(n%3))
	i.HostName = "host-" + i.ID + ".example.com"
	i.HealthCheckURL = "http://" + i.HostName + ":80/actuator/health"
	return i
}

func fleet(b *testing.B, services, each int) *fixture {
	f := newFixture(b, "")
	for n := range services * each {
		f.register(numbered(n%services, n))
	}
	return f
}

// BenchmarkChange is one registration, through to the marshalled assignment.
func BenchmarkChange(b *testing.B) {
	for _, size := range [][2]int{{500, 20}, {5000, 20}, {1, 5000}} {
		b.Run(fmt.Sprintf("%dx%d", size[0], size[1]), func(b *testing.B) {
			f := fleet(b, size[0], size[1])
			p := f.open(sidecarNode, eds("service-0"))
			states := []*registry.Instance{numbered(0, 0), numbered(0, 0)}
			states[0].Status = registry.Down
			for n := 0; b.Loop(); n++ {
				f.register(states[n%2])
				f.ExplainInstance(registry.Key{}) // takes the change in
				p.Get(eds("service-0"))
			}
		})
	}
}

// BenchmarkNewServices adds services one at a time under a delta sidecar. The time for each must not grow.
func BenchmarkNewServices(b *testing.B) {
	for _, services := range []int{1000, 10_000} {
		b.Run(strconv.Itoa(services), func(b *testing.B) {
			for b.Loop() {
				f := newFixture(b, "")
				p := f.open(sidecarNode, cds("*"), lds("*"), rds("sidecar"))
				for n := range services {
					f.register(numbered(n, n))
					f.ExplainInstance(registry.Key{})
					for _, ref := range p.news() {
						p.Get(p.Get(ref).Needs[0])
					}
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*services), "ns/service")
		})
	}
}

// BenchmarkNewDefaults is the worst policy change: every cluster and assignment is built again.
func BenchmarkNewDefaults(b *testing.B) {
	f := fleet(b, 500, 20)
	p := f.open(sidecarNode, cds("*"))
	for n := 0; b.Loop(); n++ {
		f.SetPolicy(parsePolicy(b, fmt.Sprintf("defaults: {timeouts: {connect: %ds}}", n%2+2)))
		snapshot.Reachable(p)
	}
}
