//go:build interop

// Package migration_test follows the migration guides from a Java Eureka to Rollcall and Envoy, under load.
//
// Its callers use RestClient, RestTemplate, WebClient and Feign on Spring Cloud 2026.0, and Ribbon on Hoxton. Until it
// kills a backend at the end, it fails on any failed call, a call to a drained instance, a changed Host, or a call
// through Envoy from outside the group.
package migration_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

const (
	outOfService = "OUT_OF_SERVICE"
	lease        = 15 * time.Second
)

type journey struct {
	*testing.T
	java           *programs.EurekaServer
	javaConfig     string
	rollcall       *harness.Server
	envoy          *harness.Envoy
	orders, cart   service
	drained        *instance
	canary, direct *group
	// port is where the sidecar opens orders.
	port string
}

func TestTheJourney(t *testing.T) {
	harness.Binary(t) // the build would crawl once the load is on
	j := &journey{T: t, port: harness.FreeAddr(t)}
	for _, step := range []struct {
		name string
		take func()
	}{
		{"start on Java Eureka", j.startOnJava},
		{"mirror it", j.mirror},
		{"point one group at a view", j.pointCanaryAtView},
		{"move a service", j.move},
		{"roll back", j.rollBack},
		{"move it again", j.move},
		{"turn the mirror into a peer", j.becomePeer},
		{"move the clients' URLs", j.moveURLs},
		{"stop Java Eureka", j.stopJava},
	} {
		started := time.Now()
		t.Log(step.name)
		step.take()
		j.assertNoHarm()
		t.Logf("  took %.1f s", time.Since(started).Seconds())
	}
	t.Logf("%d calls, none failed", len(j.canary.record())+len(j.direct.record()))
	t.Logf("with a lease of %v and caches of 1 s, %v", lease, killAndWatch(t, j.orders, j.envoy, j.direct, j.canary))
}

func (j *journey) startOnJava() {
	// Its peers are in a file, so that they can change with no restart, which would lose the override.
	j.javaConfig = filepath.Join(j.TempDir(), "peers.properties")
	j.java = programs.NewEurekaServer(j, slices.Concat(programs.QuickEureka, []string{
		"spring.config.additional-location=file:" + j.javaConfig, "eureka.client.serviceUrl.defaultZone=${peers}",
		"management.endpoints.web.exposure.include=refresh", "eureka.server.peer-eureka-nodes-update-interval-ms=1000",
		"eureka.server.response-cache-auto-expiration-in-seconds=2", // it can cache a list that a write has just outdated
	})...)
	j.writeJavaPeers(j.java.EurekaURL())
	j.java.Start()
	register := func(name string, size int) service {
		return startService(j, j.java.EurekaURL(), size, harness.Instance{App: name, Interval: time.Second, Duration: lease})
	}
	orders := register("orders", 3)
	j.orders, j.drained, j.cart = orders[:2], orders[2], register("cart", 1)
	j.drained.lease.Override(outOfService)

	services := []string{"orders", "cart"}
	j.canary = &group{t: j, name: "canary", services: services, members: []member{
		{programs.Spring2026, []programs.HTTPClient{programs.RestClient, programs.RestTemplate, programs.WebClient, programs.Feign}},
		{programs.Hoxton, []programs.HTTPClient{programs.RestTemplate, programs.Feign}},
	}}
	j.direct = &group{t: j, name: "direct", services: services, members: []member{{programs.Spring2026, []programs.HTTPClient{programs.RestClient}}}}
	for _, takeOver := range []func(){j.canary.launch(j.java.EurekaURL()), j.direct.launch(j.java.EurekaURL())} {
		takeOver()
	}
	if balancer := j.canary.running[1].Get("/balancer").Body; !strings.Contains(balancer, "Ribbon") {
		j.Fatalf("the Hoxton caller balances with %s, not Ribbon", balancer)
	}
	j.awaitRoutes(false)
}

func (j *journey) mirror() {
	j.rollcall = harness.NewServer(j, "--mirror", j.java.EurekaURL()).WriteConfig(j.documented("services: {}")).Start()
	j.assertSameRegistries()
}

func (j *journey) pointCanaryAtView() {
	j.envoy = harness.StartEnvoy(j, harness.EnvoyOptions{XDS: []string{j.rollcall.XDSAddr}})
	j.canary.launch(j.rollcall.URL + "/views/canary/eureka/")()
	j.awaitRoutes(false)
	// The new callers have registered with Java, through the view.
	harness.Eventually(j, func() error { return j.registeredWith(j.java.Eureka(), j.canary) })
	harness.Succeed(j, "migration", "--server", j.rollcall.URL, "canary", "orders")
}

func (j *journey) move() {
	j.rollcall.WriteConfig(j.documented("orders: 15101"))
	j.awaitRoutes(true)
	harness.Must(j, j.canary.sees("orders", j.port))
	if output := harness.Succeed(j, "migration", "--server", j.rollcall.URL); !strings.Contains(output, "moved") {
		j.Errorf("rollcall migration printed:\n%s", output)
	}
}

// rollBack leaves Envoy idle, so that its counters can be matched exactly with what the backends received.
func (j *journey) rollBack() {
	j.rollcall.WriteConfig(j.documented("services: {}"))
	j.awaitRoutes(false)
	passed := slices.DeleteFunc(j.orders.received(), func(r harness.Received) bool { return !viaEnvoy(r) })
	for _, counter := range []string{`^http\.view/.*\.downstream_rq_total$`, `^cluster\.(orders|cart)\.upstream_rq_total$`} {
		if got := j.envoy.Stat(counter); got != len(passed) {
			j.Errorf("%s is %d, but %d of the group's calls came through Envoy", counter, got, len(passed))
		}
	}
}

func (j *journey) becomePeer() {
	j.writeJavaPeers(j.java.EurekaURL(), j.rollcall.EurekaURL())
	harness.Must(j, harness.Request{Method: http.MethodPost, URL: "http://" + j.java.Addr + "/actuator/refresh"}.Send().OK())
	j.java.WaitLog("Adding new peer nodes [" + j.rollcall.EurekaURL())
	j.rollcall.Stop()
	j.rollcall.Args = []string{"--peer", j.java.EurekaURL()}
	j.rollcall.Start()
	j.assertSameRegistries()
	j.awaitRoutes(true)
}

func (j *journey) moveURLs() {
	slices.Concat(j.orders, j.cart, service{j.drained}).pointAt(j.rollcall.EurekaURL())
	j.direct.launch(j.rollcall.EurekaURL())()
	harness.Eventually(j, func() error { return j.registeredWith(j.java.Eureka(), j.direct) })
	j.assertSameRegistries()
	j.awaitRoutes(true)
}

func (j *journey) stopJava() {
	j.java.Stop()
	j.rollcall.Stop()
	j.rollcall.Args = nil
	j.rollcall.Start()
	harness.Consistently(j, lease+2*time.Second, func() error {
		registry := j.rollcall.Eureka()
		return errors.Join(registry.HasStatus(j.drained.Addr, outOfService), j.registeredWith(registry, j.canary), j.registeredWith(registry, j.direct),
			j.envoy.HasHosts("orders", j.orders.addrs()...), j.canary.sees("orders", j.port))
	})
	j.awaitRoutes(true)
}

func (j *journey) writeJavaPeers(urls ...string) {
	harness.Must(j, os.WriteFile(j.javaConfig, []byte("peers="+strings.Join(urls, ",")), 0o600))
}

// documented returns the config in docs/migration.md that holds a text.
func (j *journey) documented(text string) string {
	_, port := harness.SplitAddr(j, j.port)
	return strings.ReplaceAll(harness.DocExample(j, "migration.md", "yaml", text), "15101", fmt.Sprint(port))
}

func (j *journey) assertSameRegistries() {
	j.Helper()
	harness.Succeed(j, "diff", "--wait", "45s", j.java.EurekaURL(), j.rollcall.EurekaURL())
}

func (j *journey) registeredWith(registry *harness.Eureka, g *group) error {
	instances, err := registry.Instances()
	up := map[string]bool{}
	for _, listed := range instances {
		up[fmt.Sprint(listed.IPAddr, ":", listed.Port.Number)] = listed.Status == "UP"
	}
	for _, running := range g.running {
		if !up[running.Addr] {
			err = errors.Join(err, fmt.Errorf("%s does not list the %s caller at %s", registry.URLs[0], g.name, running.Addr))
		}
	}
	return err
}

func (j *journey) awaitRoutes(moved bool) {
	j.Helper()
	j.orders.awaitRoute(j, j.canary, moved)
	j.orders.awaitRoute(j, j.direct, false)
}

// assertNoHarm checks everything that has happened so far.
func (j *journey) assertNoHarm() {
	j.Helper()
	harness.Must(j, errors.Join(j.canary.record().OK(), j.direct.record().OK()))
	if received := j.drained.Received(); len(received) > 0 {
		j.Fatalf("the drained instance received %d calls, first %+v", len(received), received[0])
	}
	if j.java.Running() {
		harness.Must(j, j.java.Eureka().HasStatus(j.drained.Addr, outOfService))
	}
	if j.rollcall != nil {
		harness.Must(j, j.rollcall.Eureka().HasStatus(j.drained.Addr, outOfService))
	}
	for _, backend := range slices.Concat(j.orders, j.cart) {
		for _, request := range backend.Received() {
			mayPass := strings.HasPrefix(request.URI, "/canary/") && slices.Contains(j.orders, backend)
			if request.Host != backend.Addr || viaEnvoy(request) && !mayPass {
				j.Fatalf("%s at %s received %+v", backend.Name, backend.Addr, request)
			}
		}
	}
}
