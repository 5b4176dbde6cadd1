package eureka_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// discard keeps the cost of recording a reply out of a benchmark.
type discard struct {
	header http.Header
	bytes  int
}

func (d *discard) Header() http.Header { return d.header }
func (d *discard) WriteHeader(int)     {}
func (d *discard) Write(p []byte) (int, error) {
	d.bytes += len(p)
	return len(p), nil
}

// springRegistration returns the app and the body of a registration the size of Spring Boot's.
func springRegistration(i, apps int) (app, body string) {
	random := rand.New(rand.NewPCG(uint64(i), 0))
	app = fmt.Sprint("service-", i%apps)
	host, port := fmt.Sprintf("%s-%08x.localhost", app, random.Uint32()), 1024+random.IntN(60000)
	return app, fmt.Sprintf(`{"instance":{"instanceId":"%[2]s:%[1]s:%[3]d","hostName":%[2]q,"app":%[1]q,"ipAddr":"127.%[4]d.%[5]d.%[6]d",`+
		`"status":"UP","overriddenStatus":"UNKNOWN","port":{"$":%[3]d,"@enabled":"true"},"securePort":{"$":443,"@enabled":"false"},`+
		`"countryId":1,"dataCenterInfo":{"@class":"com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo","name":"MyOwn"},`+
		`"leaseInfo":{"renewalIntervalInSecs":30,"durationInSecs":90,"registrationTimestamp":0,"lastRenewalTimestamp":0},`+
		`"metadata":{"management.port":"%[3]d","zone":"zone-a"},"homePageUrl":"http://%[2]s:%[3]d/",`+
		`"statusPageUrl":"http://%[2]s:%[3]d/actuator/info","healthCheckUrl":"http://%[2]s:%[3]d/actuator/health",`+
		`"vipAddress":%[1]q,"secureVipAddress":%[1]q,"lastDirtyTimestamp":"%[7]d"}}`,
		app, host, port, i>>16, i>>8&255, i&255, 1_700_000_000_000+random.Int64N(1e9))
}

func fleet(b testing.TB, instances, apps int) server {
	s := newServer(b, eureka.Options{})
	for i := range instances {
		app, body := springRegistration(i, apps)
		s.expect(http.StatusNoContent, "POST /eureka/apps/"+app, body)
	}
	return s
}

func fetch(path, accept, coding string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/eureka/"+path, nil)
	r.Header = http.Header{"Accept": {accept}, "Accept-Encoding": {coding}}
	return r
}

func heartbeatOf(s server) *http.Request {
	entry := s.registry.Entries()[0]
	return httptest.NewRequest(http.MethodPut, fmt.Sprintf("/eureka/apps/%s?status=UP&lastDirtyTimestamp=%d", entry.Key, entry.LastDirty), nil)
}

func TestAHeartbeatAllocatesNothing(t *testing.T) {
	s := newServer(t, eureka.Options{Authorize: func(*http.Request, eureka.Need) (string, error) { return "team", nil }})
	s.register("cart", "localhost:cart:8080", "")
	r, w := heartbeatOf(s), httptest.NewRecorder()
	if allocations := testing.AllocsPerRun(100, func() { s.ServeHTTP(w, r) }); allocations > 0 || w.Code != http.StatusOK {
		t.Errorf("%v allocations, status %d", allocations, w.Code)
	}
}

func BenchmarkHeartbeat(b *testing.B) {
	s := fleet(b, 10_000, 500)
	r, w := heartbeatOf(s), &discard{}
	for b.Loop() {
		s.ServeHTTP(w, r)
	}
}

func BenchmarkRegister(b *testing.B) {
	s, w := fleet(b, 10_000, 500), &discard{header: http.Header{}}
	app, body := springRegistration(7, 500)
	r := httptest.NewRequest(http.MethodPost, "/eureka/apps/"+app, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	b.ReportAllocs()
	for b.Loop() {
		r.Body = io.NopCloser(strings.NewReader(body))
		s.ServeHTTP(w, r)
	}
}

// BenchmarkFetch leaves out the socket. After a change, an operation is one registration and one fetch.
func BenchmarkFetch(b *testing.B) {
	for _, shape := range [][2]int{{100, 10}, {10_000, 500}, {10_000, 10_000}, {5000, 1}, {100_000, 2000}} {
		b.Run(fmt.Sprintf("%d in %d apps", shape[0], shape[1]), func(b *testing.B) {
			s := fleet(b, shape[0], shape[1])
			entries := s.registry.Entries()
			for _, c := range []struct {
				name    string
				request *http.Request
				change  bool
			}{
				{"unchanged", fetch("apps", "application/json", "gzip"), false},
				{"JSON after a change", fetch("apps", "application/json", "gzip"), true},
				{"XML after a change", fetch("apps", "application/xml", "gzip"), true},
				{"plain XML after a change", fetch("apps", "application/xml", ""), true},
				{"one app", fetch("apps/service-0", "application/json", ""), false},
			} {
				b.Run(c.name, func(b *testing.B) {
					w := &discard{header: http.Header{}}
					s.ServeHTTP(w, c.request)
					size := w.bytes
					for i := 0; b.Loop(); i++ {
						if c.change {
							s.registry.Replace(entries[i%len(entries)].Instance, "", fromClient)
						}
						s.ServeHTTP(w, c.request)
					}
					b.ReportMetric(float64(size), "reply-bytes")
				})
			}
		})
	}
}

// BenchmarkMemory reports the live heap of 10,000 instances with their lists and deltas ready in both formats.
func BenchmarkMemory(b *testing.B) {
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		before, s := live(), fleet(b, 10_000, 500)
		for _, path := range []string{"apps", "apps/delta"} {
			for _, accept := range []string{"application/json", "application/xml"} {
				s.ServeHTTP(&discard{header: http.Header{}}, fetch(path, accept, "gzip"))
			}
		}
		b.ReportMetric(live()-before, "MiB")
		runtime.KeepAlive(s)
	}
}
