//go:build interop

package precedence

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// These keys do not do what they say.
const misleading = `
orders.ribbon.EnableZoneAffinity=false
orders.ribbon.ReadTimeout=100
feign.client.config.default.loggerLevel=none
`

func TestImportedPolicyDoesWhatHoxtonDidWithMisleadingKeys(t *testing.T) {
	t.Parallel()
	policy := harness.Succeed(t, "import", "--spring-cloud", programs.Hoxton.Cloud, harness.WriteFile(t, "application.properties", misleading))
	server := harness.NewServer(t).WriteConfig(policy).Start()
	var addrs []string
	for _, zone := range []string{"home", "away", "away", "away"} {
		backend := harness.NewBackend(t, zone).Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				time.Sleep(500 * time.Millisecond)
			}
			_, _ = w.Write([]byte(zone))
		}))
		server.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr, Metadata: map[string]string{"zone": zone}})
		addrs = append(addrs, backend.Addr)
	}
	caller := programs.StartSpringService(t, programs.SpringOptions{
		Name: "shop", EurekaURL: server.EurekaURL(), Release: programs.Hoxton,
		Properties: append(strings.Fields(misleading), "eureka.instance.metadata-map.zone=home"),
	})
	caller.Await(harness.Patience, func() error { return caller.Sees("orders", addrs...) })
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}, Zone: "home"})
	envoy.WaitRoute("orders")

	for _, path := range strings.Fields("/slow" + strings.Repeat(" /", 20)) {
		for name, request := range map[string]harness.Request{"Hoxton": caller.Call(programs.Feign, "orders", path), "Envoy": envoy.Request("orders", path)} {
			if reply := request.Send(); reply.OK() != nil || reply.Body != "home" {
				t.Fatalf("%s got %v for %s, want an answer from its own zone", name, reply, path)
			}
		}
	}
}
