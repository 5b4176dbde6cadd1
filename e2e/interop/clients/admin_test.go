//go:build interop

package clients

import (
	"fmt"
	"maps"
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// serveJSONAt starts a backend that is healthy at one path, as Spring Boot Admin judges it, and has no other.
func serveJSONAt(t *testing.T, name, path string) *harness.Backend {
	return harness.NewBackend(t, name).Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, "{}")
	}))
}

func TestSpringBootAdminListsTheAgentsServicesAndMovedOnes(t *testing.T) {
	t.Parallel()
	ordersPort, stockPort := harness.FreePort(t), harness.FreePort(t)
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf("views: {all: {services: {orders: %d, stock: %d}}}", ordersPort, stockPort)).Start()
	harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})

	orders, stock := serveJSONAt(t, "orders", "/actuator/health"), serveJSONAt(t, "stock", "/")
	server.Eureka().Register(harness.Instance{App: "orders", Addr: orders.Addr,
		Fields: map[string]any{"healthCheckUrl": "http://" + orders.Addr + "/actuator/health"}})
	plain := serveJSONAt(t, "plain", "/")
	for _, backend := range []*harness.Backend{stock, plain} {
		_, port := harness.SplitAddr(t, backend.Addr)
		harness.Start(t, harness.Command{Path: harness.Binary(t), Args: []string{
			"agent", "--server", server.URL, "--app", backend.Name, "--ip", "127.0.0.1", "--port", fmt.Sprint(port),
		}})
	}

	admin := programs.StartBootAdmin(t, server.URL+"/views/all/eureka/")
	want := map[string]string{
		fmt.Sprintf("http://127.0.0.1:%d/actuator/health", ordersPort): "ORDERS UP",
		fmt.Sprintf("http://127.0.0.1:%d", stockPort):                  "STOCK UP",
		"http://" + plain.Addr:                                         "PLAIN UP",
	}
	admin.Await(harness.Patience, func() error {
		var instances []struct {
			Registered   bool
			Registration struct{ Name, HealthURL string }
			StatusInfo   struct{ Status string }
		}
		request := harness.Request{URL: "http://" + admin.Addr + "/instances", Header: http.Header{"Accept": {"application/json"}}}
		if err := request.Send().JSON(&instances); err != nil {
			return err
		}
		got := map[string]string{}
		for _, i := range instances {
			if i.Registered {
				got[i.Registration.HealthURL] = i.Registration.Name + " " + i.StatusInfo.Status
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("it lists %v, want %v", got, want)
		}
		return nil
	})
}
