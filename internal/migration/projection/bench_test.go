package projection_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/migration/projection"
	"github.com/rollcall-mesh/rollcall/registry"
)

// fleet has 10,000 instances, with fields as long as Spring Boot's.
func fleet(services int) *registry.Registry {
	reg := registry.New(registry.Options{NoLeases: true})
	for i := range 10_000 {
		service := fmt.Sprint("service-", i%services)
		host := fmt.Sprintf("%s-%08x.localhost", service, uint32(i)*2654435761)
		instance := newInstance(service, host+":"+service+":8080", service)
		instance.HostName, instance.IPAddr, instance.SecureVIPAddress = host, fmt.Sprintf("127.0.%d.%d", i>>8, i&255), service
		instance.HomePageURL = "http://" + host + ":8080/"
		instance.StatusPageURL, instance.HealthCheckURL = instance.HomePageURL+"actuator/info", instance.HomePageURL+"actuator/health"
		instance.Metadata = registry.MetadataOf(map[string]string{"management.port": "8080", "zone": "zone-a"})
		register(reg, instance)
	}
	return reg
}

var moved = aliases{"service-0": aliasOf("service-0", 15101)}

func BenchmarkNewView(b *testing.B) {
	reg := fleet(500)
	for b.Loop() {
		projection.New(reg, time.Now().Add(time.Hour), moved, nil).Close()
	}
}

// BenchmarkFetch builds a gzipped reply, just after a registration or with nothing changed.
func BenchmarkFetch(b *testing.B) {
	reg := fleet(500)
	v := projection.New(reg, time.Now().Add(time.Hour), moved, nil)
	for _, changes := range []int{0, 1} {
		for _, kind := range []string{"full", "delta"} {
			b.Run(fmt.Sprintf("%s/changes=%d", kind, changes), func(b *testing.B) {
				reply := v.Lists.Full
				if kind == "delta" {
					reply = v.Lists.Delta
				}
				reply().Gzip(json)
				for i := 0; b.Loop(); i++ {
					for range changes {
						instance := newInstance("service-1", "changing", "service-1")
						instance.LastDirty = int64(i)
						register(reg, instance)
					}
					reply().Gzip(json)
				}
			})
		}
	}
}

// BenchmarkMove moves a service in or out, and builds the next delta.
func BenchmarkMove(b *testing.B) {
	for _, services := range []int{500, 1} {
		b.Run(fmt.Sprint("instances=", 10_000/services), func(b *testing.B) {
			v, states := projection.New(fleet(services), time.Now().Add(time.Hour), nil, nil), [2]aliases{moved, nil}
			for i := 0; b.Loop(); i++ {
				v.Show(states[i%2], states[1-i%2])
				v.Lists.Delta().Gzip(json)
			}
		})
	}
}
