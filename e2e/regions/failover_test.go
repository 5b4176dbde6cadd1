// Package regions checks, through a real Envoy, where calls go as regions lose their instances and the links between them.
package regions

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

type metadata = map[string]string

// world is three regions that follow each other with one config file, and a sidecar in eu. The link to us can break.
type world struct {
	eu, us, ap *harness.Server
	link       *harness.Relay
	envoy      *harness.Envoy
	regions    string

	transport http.RoundTripper
	calling   sync.RWMutex
}

func startWorld(t *testing.T, policy string) *world {
	w := &world{transport: harness.NewClient(nil).Transport}
	for name, server := range map[string]**harness.Server{"eu": &w.eu, "us": &w.us, "ap": &w.ap} {
		*server = harness.NewServer(t, "--region", name, "--warm-up", "0")
	}
	w.link = harness.StartRelay(t, w.us.EurekaAddr)
	w.regions = fmt.Sprintf("regions: {eu: {url: %q}, US: {url: %q}, ap: {url: %q}}\n", w.eu.URL, "http://"+w.link.Addr, w.ap.URL)
	for _, server := range []*harness.Server{w.us, w.ap, w.eu} {
		server.WriteConfig(w.regions + policy).Start()
	}
	w.envoy = harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{w.eu.XDSAddr}, Zone: "a"})
	return w
}

type instance struct {
	*harness.Backend
	*harness.Lease
}

func add(t *testing.T, region *harness.Server, service, name string, meta metadata) instance {
	backend := harness.NewBackend(t, name).Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close") // so that no call is sent on a connection just as kill closes it
	}))
	// Every region uses the same ids, as those made from host names often are.
	id := service + strings.TrimLeft(name, "eusap")
	return instance{backend, harness.NewEureka(t, region.EurekaURL()).Register(harness.Instance{App: service, ID: id, Addr: backend.Addr, Metadata: meta})}
}

func (w *world) awaitHosts(cluster string, instances ...instance) {
	var addrs []string
	for _, i := range instances {
		addrs = append(addrs, i.Addr)
	}
	w.envoy.WaitHosts(cluster, addrs...)
}

func answeredBy(calls harness.Calls, backends ...string) error {
	if got := slices.Sorted(maps.Keys(calls.ByBackend())); !slices.Equal(got, backends) {
		return errors.Join(fmt.Errorf("calls reached %v, want %v", got, backends), calls.OK())
	}
	return calls.OK()
}

func awaitAnswers(t *testing.T, load *harness.Load, backends ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return answeredBy(load.Next(30), backends...) })
}

func awaitStatus(t *testing.T, server *harness.Server, texts ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return harness.Rollcall(t, "status", "--server", server.URL).Ended(0, texts...) })
}

func TestCallsOutlastTheLossOfARegionAndThenOfTheLink(t *testing.T) {
	t.Parallel()
	w := startWorld(t, "services: {orders: {failover: [eu, us, ap], outliers: {eject-for: 1s}}}")
	eu1, eu2 := add(t, w.eu, "orders", "eu1", metadata{"zone": "a"}), add(t, w.eu, "orders", "eu2", metadata{"zone": "b"})
	// The zone of us1 has the sidecar's name, which means nothing there.
	us1, us2 := add(t, w.us, "orders", "us1", metadata{"zone": "a"}), add(t, w.us, "orders", "us2", nil)
	ap1 := add(t, w.ap, "orders", "ap1", nil)
	w.awaitHosts("orders", eu1, eu2, us1, us2, ap1)
	w.envoy.WaitRoute("orders")
	request := w.envoy.Request("orders", "/")
	request.Client = &http.Client{Transport: w, Timeout: harness.Patience}
	load := harness.StartLoad(t, request)
	harness.Must(t, answeredBy(load.Next(30), "eu1"))

	t.Log("one instance dies, and its retries stay in the region")
	w.kill(eu1)
	awaitAnswers(t, load, "eu2")
	harness.Must(t, answeredBy(load.Calls(), "eu1", "eu2"))

	t.Log("the region's last instance dies, and both are still registered")
	w.kill(eu2)
	awaitAnswers(t, load, "us1", "us2")
	eu1.Cancel()
	eu2.Cancel()
	w.awaitHosts("orders", us1, us2, ap1)
	harness.Expect(t, harness.Rollcall(t, "explain", "orders", "--server", w.eu.URL), 0, "fail over to 3 endpoints", "orders1@us")

	t.Log("the server restarts while its proxy is failing over")
	w.eu.Restart()
	awaitStatus(t, w.eu, "1 (all in sync)")
	harness.Must(t, answeredBy(load.Next(30), "us1", "us2"))

	t.Log("the link breaks")
	w.link.Cut()
	awaitStatus(t, w.eu, "region problem", "us: keeping its 2 instances from")
	us2.Cancel()
	harness.Must(t, answeredBy(load.Next(30), "us1", "us2"))

	t.Log("the server restarts behind the broken link")
	w.eu.Restart()
	awaitStatus(t, w.eu, "1 (all in sync)", "us: keeping its 2 instances from")
	harness.Must(t, answeredBy(load.Next(30), "us1", "us2"))
	eu3 := add(t, w.eu, "orders", "eu3", nil)
	awaitAnswers(t, load, "eu3")
	if len(ap1.Received()) > 0 {
		t.Error("ap got a call while us could serve")
	}
	eu3.Cancel()
	awaitAnswers(t, load, "us1", "us2")

	t.Log("us dies whole behind the broken link")
	w.kill(us1, us2)
	awaitAnswers(t, load, "ap1")

	w.link.Heal()
	w.awaitHosts("orders", us1, ap1)
	add(t, w.eu, "orders", "eu4", nil)
	awaitAnswers(t, load, "eu4")
	harness.Must(t, load.Stop().OK())
}

// kill comes between calls, since no proxy may repeat a request that an instance had read when it died.
func (w *world) kill(instances ...instance) {
	w.calling.Lock()
	defer w.calling.Unlock()
	for _, i := range instances {
		i.Close()
	}
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	w.calling.RLock()
	defer w.calling.RUnlock()
	return w.transport.RoundTrip(r)
}

func TestOnlyFailoverTakesCallsOutOfTheRegion(t *testing.T) {
	t.Parallel()
	const policy = `
services:
  zoned: {failover: [us], zones: {mode: only}}
  split: {failover: [us], subsets: {stable: {version: v1}}, routes: [{to: stable}]}
`
	w := startWorld(t, policy)
	add(t, w.us, "abroad", "us1", nil)

	t.Run("retries stay in the region until the service has failover", func(t *testing.T) {
		local, remote := add(t, w.eu, "cart", "eu1", nil), add(t, w.us, "cart", "us1", nil)
		awaitStatus(t, w.eu, "us: 2 instances")
		w.envoy.WaitRoute("cart")
		w.kill(local)
		if calls := w.envoy.Request("cart", "/").Repeat(4); len(calls.Failed()) != 4 || len(remote.Received()) > 0 {
			t.Errorf("calls reached %v", calls.ByBackend())
		}
		if clusters, err := w.envoy.Clusters(); err != nil || slices.Contains(slices.Collect(maps.Keys(clusters)), "abroad") {
			t.Errorf("the clusters are %v (%v)", clusters, err)
		}

		w.eu.WriteConfig(w.regions + "defaults: {failover: [us]}" + policy)
		w.envoy.WaitRoute("cart")
		w.envoy.WaitRoute("abroad")
		w.eu.WriteConfig(w.regions + "defaults: {failover: [us]}" + policy + "  cart: {failover: []}")
		w.awaitHosts("cart", local)
		w.eu.WriteConfig(w.regions + policy)
		w.awaitHosts("abroad")
	})

	t.Run("a zone that must not spill still fails over", func(t *testing.T) {
		add(t, w.eu, "zoned", "eu1", metadata{"zone": "b"})
		w.awaitHosts("zoned", add(t, w.us, "zoned", "us1", nil))
	})

	t.Run("a subset is kept to in the other region", func(t *testing.T) {
		stable, canary := add(t, w.us, "split", "us1", metadata{"version": "v1"}), add(t, w.us, "split", "us2", metadata{"version": "v2"})
		w.awaitHosts("split/stable", stable, canary)
		w.envoy.WaitRoute("split")
		harness.Must(t, answeredBy(w.envoy.Request("split", "/").Repeat(20), "us1"))
	})

	t.Run("an address that another app has taken there gets no calls", func(t *testing.T) {
		gone, stays := add(t, w.us, "zoned", "us2", nil), add(t, w.us, "zoned", "us3", nil)
		hasHost := func(i instance) bool {
			clusters, _ := w.envoy.Clusters()
			return slices.Contains(clusters["zoned"], i.Addr)
		}
		await := func(wanted bool) {
			harness.Eventually(t, func() error {
				if hasHost(gone) != wanted || !hasHost(stays) {
					return fmt.Errorf("want the instance routed: %v", wanted)
				}
				return nil
			})
		}
		await(true)
		// The same address in this region is another machine.
		w.eu.Eureka().Register(harness.Instance{App: "other", Addr: stays.Addr})
		w.us.Eureka().Register(harness.Instance{App: "other", Addr: gone.Addr})
		await(false)
	})

	t.Run("a view lists other regions, but only the sidecar for a service that has moved", func(t *testing.T) {
		port := harness.FreePort(t)
		local := add(t, w.eu, "moved", "eu1", nil)
		add(t, w.us, "moved", "us2", nil)
		w.eu.WriteConfig(w.regions + fmt.Sprintf("views: {web: {services: {moved: %d}}}", port) + policy + "  moved: {failover: [us]}")
		view := harness.NewEureka(t, w.eu.URL+"/views/web/eureka/")
		onlyTheSidecar := func() error {
			listed, err := view.Instances()
			ids := slices.Collect(maps.Keys(listed))
			if moved := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !strings.Contains(id, "moved") }); len(moved) != 1 ||
				strings.HasPrefix(moved[0], "moved") || !slices.Contains(ids, "abroad1") {
				return errors.Join(fmt.Errorf("the view lists %v", ids), err)
			}
			return nil
		}
		harness.Eventually(t, onlyTheSidecar)
		local.Cancel()
		harness.Eventually(t, func() error {
			return answeredBy(harness.Request{URL: fmt.Sprintf("http://127.0.0.1:%d/", port)}.Repeat(4), "us2")
		})
		harness.Consistently(t, 500*time.Millisecond, onlyTheSidecar)
	})

	t.Run("a cancelled instance does not come back from a region that follows its own", func(t *testing.T) {
		lease := w.us.Eureka().Register(harness.Instance{App: "loop", Addr: harness.FreeAddr(t)})
		everywhere := func(status int) func() error {
			return func() error {
				for _, server := range []*harness.Server{w.eu, w.us, w.ap} {
					if reply := server.Get("/eureka/apps/loop"); reply.Status != status {
						return fmt.Errorf("%s answers %d, want %d", server.URL, reply.Status, status)
					}
				}
				return nil
			}
		}
		harness.Eventually(t, everywhere(http.StatusOK))
		if reply := w.eu.Eureka().Do(http.MethodDelete, lease.Path(), ""); reply.Status != http.StatusNotFound {
			t.Errorf("a cancel in another region got %d", reply.Status)
		}
		lease.Cancel()
		harness.Eventually(t, everywhere(http.StatusNotFound))
		harness.Consistently(t, 500*time.Millisecond, everywhere(http.StatusNotFound))
	})
}
