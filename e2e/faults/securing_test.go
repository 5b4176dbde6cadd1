package faults

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// A proxy needs a new cluster for a service's first secure instance, and checks must not keep that waiting.
func TestASecureInstanceReplacesAPlainOneBesideADeadOne(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t, "ca")
	m := startMesh(t, fmt.Sprintf(`
defaults: {tls: {ca-file: %s, server-name: secure.test}}
services: {checked: {health-check: {path: /}}}
`, harness.WriteFile(t, "ca.pem", ca.Cert)))
	replace := func(service, dead string) {
		t.Run(service, func(t *testing.T) {
			eureka := harness.NewEureka(t, m.server.EurekaURL())
			plain := eureka.Register(harness.Instance{App: service, Addr: harness.StartBackend(t, "plain").Addr})
			m.envoy.WaitRoute(service)
			eureka.Register(harness.Instance{App: service, Addr: dead})
			request := m.envoy.Request(service, "/")
			harness.Eventually(t, func() error {
				concurrently(request.GivingUpAfter(400*time.Millisecond), 4, 1)
				if m.envoy.Stat(`^cluster\.`+service+`\.health_check\.failure$`) == 0 {
					return errors.New("the dead instance has failed no check")
				}
				return nil
			})
			secure := securely(t, service, secureAddr(t, ca.Issue("secure.test")))

			load := harness.StartLoad(t, request.GivingUpAfter(10*time.Second))
			load.Next(5)
			eureka.Register(secure)
			plain.Cancel()
			load.Next(50)
			awaitHosts(t, m.envoy, service, 2, 1)
			harness.Must(t, load.Stop().OK())
		})
	}
	replace("frozen", frozenAddr(t))
	replace("refusing", harness.FreeAddr(t))
	replace("checked", harness.FreeAddr(t))
}
