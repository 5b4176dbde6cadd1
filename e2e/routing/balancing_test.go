package routing

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestBalancing(t *testing.T) {
	m := startMesh(t, `
services:
  turns: {balancing: round-robin}
  random: {balancing: random}
  by-header: {balancing: hash, hash: {header: X-User}}
  by-cookie: {balancing: hash, hash: {cookie: user}}
`)
	for _, name := range []string{"a", "b", "c"} {
		m.register(harness.StartBackend(t, name), harness.Instance{App: "all", VIP: "turns,random,by-header,by-cookie"})
	}
	envoy := m.proxy()

	repeats := func(calls harness.Calls) (n int) {
		harness.Must(t, answeredBy(calls, "a", "b", "c"))
		for i := 1; i < len(calls); i++ {
			if calls[i].Backend == calls[i-1].Backend {
				n++
			}
		}
		return n
	}
	if n := repeats(envoy.Request("turns", "/").Repeat(60)); n != 0 {
		t.Errorf("round robin chose the same instance twice running %d times", n)
	}
	if repeats(envoy.Request("random", "/").Repeat(60)) == 0 {
		t.Error("random balancing took turns")
	}

	for service, header := range map[string]string{"by-header": "X-User", "by-cookie": "Cookie"} {
		var all harness.Calls
		for user := range 50 {
			calls := withHeader(envoy.Request(service, "/"), header, fmt.Sprint("user=", user)).Repeat(3)
			harness.Must(t, answeredBy(calls, calls[0].Backend))
			all = append(all, calls...)
		}
		harness.Must(t, answeredBy(all, "a", "b", "c"))
	}
}

func TestLeastRequestAvoidsABusyInstance(t *testing.T) {
	m := startMesh(t, "{}")
	var held atomic.Int32
	release := make(chan struct{})
	m.serve("orders", "busy", func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			held.Add(1)
			<-release
		}
	})
	envoy := m.proxy()
	var slow sync.WaitGroup
	defer slow.Wait()
	defer close(release)
	slow.Go(func() { envoy.Get("orders", "/slow") })
	harness.Eventually(t, func() error { return equal("held requests", held.Load(), 1) })
	m.add("orders", "idle", nil)
	harness.Eventually(t, func() error { return hostCount(envoy, "orders", 2) })

	// The busy instance wins only when all six picks fall on it.
	wantShare(t, envoy.Request("orders", "/").Repeat(400), "busy", 0, 25)
}

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

func TestSlowStartSparesANewInstance(t *testing.T) {
	m := startMesh(t, "defaults: {slow-start: 3s}")
	m.add("orders", "warm", nil)
	envoy := m.proxy()
	orders := envoy.Request("orders", "/")
	// A share depends on how long each has been there, so the test compares shares and sets no clock.
	share := func(low, high int) error {
		if n := orders.Repeat(40).ByBackend()["cold"]; n < low || n > high {
			return fmt.Errorf("the new instance answered %d of 40, want %d to %d", n, low, high)
		}
		return nil
	}
	cold := m.add("orders", "cold", nil)
	harness.Eventually(t, func() error { return share(20, 20) })
	harness.Eventually(t, func() error {
		cold.lease.SetStatus("DOWN")
		harness.Eventually(t, func() error { return hostCount(envoy, "orders", 1) })
		cold.lease.SetStatus("UP")
		harness.Eventually(t, func() error { return hostCount(envoy, "orders", 2) })
		return share(1, 10)
	})
	harness.Eventually(t, func() error { return share(20, 20) })
}

func TestStickyCallersStayWhileTheirInstanceLives(t *testing.T) {
	m := startMesh(t, "services: {by-cookie: {sticky: {cookie: instance}}, by-header: {sticky: {header: X-Instance}}}")
	instances := map[string]instance{}
	for _, name := range []string{"a", "b"} {
		instances[name] = m.register(harness.StartBackend(t, name), harness.Instance{App: "all", VIP: "by-cookie,by-header"})
	}
	envoy := m.proxy()

	request := envoy.Request("by-header", "/")
	first := wantStatus(t, request, http.StatusOK)
	wantAnswers(t, withHeader(request, "X-Instance", first.Header.Get("X-Instance")), first.Backend())
	wantAnswers(t, request, "a", "b")

	browser := envoy.Request("by-cookie", "/")
	browser.Client = harness.NewClient(nil)
	browser.Client.Jar, _ = cookiejar.New(nil)
	home := wantStatus(t, browser, http.StatusOK).Backend()
	wantAnswers(t, browser, home)
	closeAndAwait(t, envoy, instances[home], "by-cookie")
	wantAnswers(t, browser, map[string]string{"a": "b", "b": "a"}[home])
}
