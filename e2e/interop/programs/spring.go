//go:build interop

package programs

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Release is a Spring Cloud release and the Spring Boot version that goes with it.
type Release struct{ Cloud, Boot string }

// The releases under test. Hoxton balances calls with Ribbon.
var (
	Spring2026 = Release{"2026.0.0", "4.2.0"}
	Spring2025 = Release{"2025.0.0", "3.5.16"}
	Hoxton     = Release{"Hoxton.SR12", "2.3.12.RELEASE"}
)

// project describes a program of the folder spring, with profiles of its POM.
func (r Release) project(t harness.T, main string, profiles []string, folders ...string) JavaProject {
	t.Helper()
	project := JavaProject{
		Name:      "spring-" + r.Cloud + "-" + strings.Join(profiles, "-"),
		POM:       source(t, "spring", "pom.xml"),
		MavenArgs: []string{"-Dcloud.version=" + r.Cloud, "-Dboot.version=" + r.Boot, "-P" + strings.Join(profiles, ",")},
		Main:      main,
	}
	for _, folder := range folders {
		project.Sources = append(project.Sources, source(t, "spring", folder))
	}
	return project
}

// training returns the arguments of a run that contacts no registry and exits
// once Spring has made its beans.
func training(t harness.T, main string) func() []string {
	return func() []string {
		addr := harness.FreeAddr(t)
		return append([]string{"-Dspring.context.exit=onRefresh", main}, springArgs(t, addr, standalone("http://"+addr+"/eureka/"))...)
	}
}

func standalone(ownURL string) []string {
	return []string{
		"eureka.client.serviceUrl.defaultZone=" + ownURL,
		"eureka.client.register-with-eureka=false",
		"eureka.client.fetch-registry=false",
	}
}

// springArgs turns key=value properties into the arguments of an application that
// listens at addr. The last value of a key wins, where Spring would join them.
func springArgs(t harness.T, addr string, properties []string) []string {
	t.Helper()
	ip, port := harness.SplitAddr(t, addr)
	loopback := []string{
		"server.address=" + ip,
		fmt.Sprint("server.port=", port),
		"eureka.instance.hostname=" + ip,
		"eureka.instance.ip-address=" + ip,
		"spring.cloud.inetutils.ignored-interfaces=.*", // or it looks their addresses up in DNS
	}
	args := map[string]string{}
	for _, property := range append(loopback, properties...) {
		key, _, _ := strings.Cut(property, "=")
		args[key] = "--" + property
	}
	return slices.Sorted(maps.Values(args))
}

// SpringApp is a Spring Boot application. Its fields are read at each Launch.
type SpringApp struct {
	*harness.Process // nil until the first Launch

	Addr       string
	Properties []string // key=value; the last value of a key wins
	Env        []string // NAME=value

	t        harness.T
	java     Java
	readyLog string
	logStart int // where the output of the latest Launch begins
}

// Launch starts the application, or starts it again, and waits for nothing.
func (a *SpringApp) Launch() {
	a.t.Helper()
	command := a.java.Command(springArgs(a.t, a.Addr, a.Properties)...)
	command.Name, command.Env = command.Name+" at "+a.Addr, a.Env
	if a.Process == nil {
		a.Process = harness.Start(a.t, command)
		return
	}
	a.Command, a.logStart = command, len(a.Log())
	a.Process.Start()
}

// WaitReady waits until the application has started.
func (a *SpringApp) WaitReady() {
	a.t.Helper()
	// JVMs that start side by side share the cores.
	a.Await(5*harness.Patience, func() error {
		if !strings.Contains(a.Log()[a.logStart:], a.readyLog) {
			return fmt.Errorf("%s has not printed %q", a.Command.Name, a.readyLog)
		}
		return harness.Listening(a.Addr)
	})
}

// Start is Launch and then WaitReady.
func (a *SpringApp) Start() {
	a.t.Helper()
	a.Launch()
	a.WaitReady()
}

// Get fetches a path from the application.
func (a *SpringApp) Get(path string) harness.Reply { return harness.Get("http://" + a.Addr + path) }

// quickClient points a Spring client at a registry and has it renew and fetch
// every second. Its lease is long so that a busy machine does not end it.
func quickClient(name, eurekaURL string) []string {
	return []string{
		"spring.application.name=" + name,
		"eureka.client.serviceUrl.defaultZone=" + eurekaURL,
		"eureka.client.registry-fetch-interval-seconds=1",
		"eureka.instance.lease-renewal-interval-in-seconds=1",
		"eureka.instance.lease-expiration-duration-in-seconds=30",
		"spring.cloud.loadbalancer.cache.ttl=1s",
		"ribbon.ServerListRefreshInterval=1000",
	}
}

// StartGateway starts a Spring Cloud Gateway that routes /SERVICE/path to each
// service that its discovery locator finds.
func StartGateway(t harness.T, eurekaURL string) *SpringApp {
	t.Helper()
	gateway := &SpringApp{
		Addr:       harness.FreeAddr(t),
		Properties: append(quickClient("gateway", eurekaURL), "spring.cloud.gateway.server.webflux.discovery.locator.enabled=true"),
		t:          t,
		java:       BuildJava(t, Spring2026.project(t, "interop.Gateway", []string{"gateway"}, "gateway")),
		readyLog:   "Started Gateway",
	}
	gateway.Start()
	return gateway
}
