//go:build interop

package clients

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

func TestTheGatewayLocatorRoutesToWhatIsRegistered(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	eureka := server.Eureka()
	requests := startRecorder(t, server.EurekaAddr)
	gateway := programs.StartGateway(t, requests.EurekaURL)
	waitListed(t, eureka, "GATEWAY", gateway.Addr)
	requests.waitPolls()
	following := requests.mark()

	orders := harness.Request{URL: "http://" + gateway.Addr + "/ORDERS/"}
	old, replacement := harness.StartBackend(t, "old"), harness.StartBackend(t, "replacement")
	lease := eureka.Register(harness.Instance{App: "orders", Addr: old.Addr})
	waitBody(t, orders, old.Name)

	last := eureka.Register(harness.Instance{App: "orders", Addr: replacement.Addr})
	lease.Cancel()
	waitBody(t, orders, replacement.Name)

	last.Cancel()
	harness.Eventually(t, func() error {
		if reply := orders.Send(); reply.Status != http.StatusNotFound {
			return fmt.Errorf("the route is still there: %v", reply)
		}
		return nil
	})
	requests.expectOnlyDeltas(following)
}

func TestPrometheusScrapesWhatIsRegistered(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	eureka := server.Eureka()
	backend := harness.NewBackend(t, "catalog").Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintln(w, "searches_total 1")
	}))
	registerAwkwardNeighbours(t, eureka)
	lease := eureka.Register(harness.Instance{App: "catalog", ID: "catalog-1", Addr: backend.Addr, Metadata: catalogMetadata})
	prometheus := programs.StartPrometheus(t, example(t, "yaml", server))

	var target programs.Target
	prometheus.Await(harness.Patience, func() error {
		targets, err := prometheus.Targets()
		if err != nil {
			return err
		}
		if target = targets[backend.Addr]; target.Health != "up" {
			return fmt.Errorf("%s is not scraped: %v", backend.Addr, targets)
		}
		return nil
	})
	for label, want := range map[string]string{
		"instance":                                            "catalog-1",
		"__meta_eureka_app_name":                              "CATALOG",
		"__meta_eureka_app_instance_status":                   "UP",
		"__meta_eureka_app_instance_vip_address":              "catalog",
		"__meta_eureka_app_instance_port_enabled":             "true",
		"__meta_eureka_app_instance_datacenterinfo_name":      "MyOwn",
		"__meta_eureka_app_instance_metadata_zone":            "Zürich",
		"__meta_eureka_app_instance_metadata_management_port": "9000",
	} {
		if got := target.DiscoveredLabels[label]; got != want {
			t.Errorf("%s is %q, want %q", label, got, want)
		}
	}

	lease.Cancel()
	harness.Eventually(t, func() error {
		targets, err := prometheus.Targets()
		if err != nil {
			return err
		}
		if _, listed := targets[backend.Addr]; listed || len(targets) == 0 {
			return fmt.Errorf("want every target but %s, got %v", backend.Addr, slices.Collect(maps.Keys(targets)))
		}
		return nil
	})
}
