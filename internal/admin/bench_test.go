package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
)

func BenchmarkRoutes(b *testing.B) {
	for _, fleet := range []struct{ instances, services int }{{10_000, 500}, {100_000, 2_000}, {5_000, 1}} {
		b.Run(fmt.Sprint(fleet.instances), func(b *testing.B) {
			api, _ := serve(b, Options{})
			for n := range fleet.instances {
				register(b, api, n, fleet.services)
			}
			const first = "?app=service-0&id=host-0:service-0:8080"
			for _, route := range [][2]string{
				{"status", "status"}, {"services", "services?order=health"}, {"instances", "instances"}, {"search", "instances?search=host-77"},
				{"unrouted", "instances?only=unrouted"}, {"members", "instances?service=service-0"}, {"find", "find?name=127.1.0.0:8080"},
				{"explain", "instance" + first}, {"progress", "progress" + first},
			} {
				b.Run(route[0], func(b *testing.B) {
					for b.Loop() {
						reply := httptest.NewRecorder()
						if api.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "http://127.0.0.1"+jsonapi.Prefix+route[1], nil)); reply.Code != http.StatusOK {
							b.Fatal(reply.Body)
						}
					}
				})
			}
		})
	}
}
