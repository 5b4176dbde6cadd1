package mainjob

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestUnusableInstancesHarmNoOther(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		orders, _ := m.add(t, "orders", "orders")
		good, _ := m.add(t, "shop", "good")
		m.expectTraffic(t, "orders", orders)
		load := harness.StartLoad(t, m.envoy.Request("orders", "/"))

		port := func(n int) map[string]any { return map[string]any{"$": n, "@enabled": "true"} }
		// None of these addresses is a possible host name, so no resolver is asked.
		for id, fields := range map[string]map[string]any{
			"words":       {"ipAddr": "not an address!"},
			"with-port":   {"ipAddr": "127.0.0.1:80"},
			"url":         {"ipAddr": "http://127.0.0.1/"},
			"placeholder": {"ipAddr": "${spring.cloud.client.ip-address}"},
			"port-0":      {"port": port(0)},
		} {
			harness.Must(t, m.eureka.Post(harness.Instance{App: "shop", ID: id, Addr: good.Addr, Fields: fields}).OK())
		}
		for id, fields := range map[string]map[string]any{
			"port-70000":    {"port": port(70000)},
			"port-negative": {"port": port(-1)},
		} {
			m.postOrBeRefused(t, harness.Instance{App: "shop", ID: id, Addr: good.Addr, Fields: fields})
		}
		for id, ip := range map[string]string{"duplicate": "127.0.0.1", "duplicate-mapped": "::ffff:127.0.0.1"} {
			fields := map[string]any{"ipAddr": ip}
			harness.Must(t, m.eureka.Post(harness.Instance{App: "shop", ID: id, Addr: good.Addr, Fields: fields}).OK())
		}

		later, _ := m.add(t, "shop", "later")
		m.expectTraffic(t, "shop", good, later)
		harness.Must(t, load.Stop().OK())
		harness.Must(t, m.envoy.NoRejections())

		listed, err := m.eureka.Instances()
		harness.Must(t, err)
		for _, id := range []string{"words", "port-0", "duplicate"} {
			if _, ok := listed[id]; !ok {
				t.Errorf("instance %q is not in the registry", id)
			}
		}
	})
}

func TestNamesThatDifferInCaseAreOneService(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		a, _ := m.add(t, "SHOP", "a")
		b, _ := m.add(t, "Shop", "b")
		c := harness.StartBackend(t, "c")
		m.eureka.Register(harness.Instance{App: "other", VIP: "sHoP, shop:8080,SHOP", Addr: c.Addr})
		m.expectTraffic(t, "shop", a, b, c)
		harness.Must(t, m.envoy.NoRejections())
	})
}

func TestOddNamesHarmNoOtherService(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		orders, _ := m.add(t, "orders", "orders")
		m.expectTraffic(t, "orders", orders)
		load := harness.StartLoad(t, m.envoy.Request("orders", "/"))

		names := []string{
			"*", "*.example", "ord*", "a b", "a/b", "a\nb", "a\x00b", "a\tb", "100%", "%REQ(x)%", `"quoted"`, "<b>",
			"naïve", "İstanbul", "\u212Aelvin", "kelvin", "服务", "dot", "dot.", ".", ":", "[::1]", "a_b", "a.b",
			"xdstp://a/b", strings.Repeat("long", 100),
		}
		// A service may also take the name of a cluster in the proxy's bootstrap.
		clusters, err := m.envoy.Clusters()
		harness.Must(t, err)
		for name := range clusters {
			if name != "orders" {
				names = append(names, name)
			}
		}
		odd := harness.StartBackend(t, "odd")
		for i, name := range names {
			m.postOrBeRefused(t, harness.Instance{App: name, ID: fmt.Sprint("app-", i), Addr: odd.Addr})
			m.postOrBeRefused(t, harness.Instance{App: "odd", VIP: name, ID: fmt.Sprint("vip-", i), Addr: odd.Addr})
		}

		// Updates still flow, to a proxy that saw each change and to one that gets all at once.
		later, _ := m.add(t, "later", "later")
		m.expectTraffic(t, "later", later)
		harness.Must(t, load.Stop().OK())
		harness.Must(t, m.envoy.NoRejections())
		m.envoy.Kill()
		m.envoy.Start()
		m.expectTraffic(t, "orders", orders)
		for _, host := range []string{"unknown", "www.example", "ordinary"} {
			harness.Must(t, isUnknownService(m.envoy.Get(host, "/")))
		}
	})
}

// postOrBeRefused registers an instance that the server may fairly turn away.
func (m mesh) postOrBeRefused(t *testing.T, instance harness.Instance) {
	t.Helper()
	if reply := m.eureka.Post(instance); reply.Err != nil || reply.Status >= http.StatusInternalServerError {
		t.Errorf("registering app %q with VIP %q: %v", instance.App, instance.VIP, reply.OK())
	}
}
