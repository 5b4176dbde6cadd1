//go:build interop

package programs

import (
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// QuickEureka has a Java server show writes at once and evict every second.
var QuickEureka = []string{
	"eureka.server.use-read-only-response-cache=false",
	"eureka.server.eviction-interval-timer-in-ms=1000",
}

// EurekaServer is the Eureka server of Spring Cloud 2026.0.
type EurekaServer struct{ SpringApp }

// NewEurekaServer picks the port of a server that stands alone, with Spring's
// defaults but for the given key=value properties. It does not start it.
func NewEurekaServer(t harness.T, properties ...string) *EurekaServer {
	t.Helper()
	project := Spring2026.project(t, "interop.Server", []string{"server"}, "server")
	project.Training = training(t, project.Main)
	s := &EurekaServer{SpringApp{Addr: harness.FreeAddr(t), t: t, java: BuildJava(t, project), readyLog: "Started Eureka Server"}}
	s.Properties = slices.Concat(standalone(s.EurekaURL()), []string{
		"spring.application.name=eureka",
		// Eureka would take any URL with its own host for itself, whatever the port.
		"eureka.server.my-url=" + s.EurekaURL(),
	}, properties)
	return s
}

// StartEurekaServer starts a NewEurekaServer and waits until it is open for traffic.
func StartEurekaServer(t harness.T, properties ...string) *EurekaServer {
	t.Helper()
	s := NewEurekaServer(t, properties...)
	s.Start()
	return s
}

// SetPeers makes the server, from its next Launch, a member of a cluster: it
// copies the registry from these Eureka URLs, registers there and replicates to them.
func (s *EurekaServer) SetPeers(urls ...string) {
	s.Properties = append(s.Properties,
		"eureka.client.serviceUrl.defaultZone="+strings.Join(urls, ","),
		"eureka.client.register-with-eureka=true",
		"eureka.client.fetch-registry=true",
		// The first node of a cluster would otherwise wait two minutes for a registry.
		"eureka.server.registry-sync-retry-wait-ms=500",
	)
}

// EurekaURL returns what a client would have as its defaultZone.
func (s *EurekaServer) EurekaURL() string { return "http://" + s.Addr + "/eureka/" }

// Eureka returns a client of this server alone.
func (s *EurekaServer) Eureka() *harness.Eureka { return harness.NewEureka(s.t, s.EurekaURL()) }
