//go:build interop

package operate_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func startSidecar(t *testing.T, server *harness.Server, app string) *harness.Envoy {
	return harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}, Bootstrap: harness.Succeed(t, "bootstrap", "--name", app)})
}

func trafficAndRolloutsAreShown(t *testing.T, b browser) {
	const others = 40
	stable := harness.StartBackend(t, "stable")
	broken := harness.NewBackend(t, "broken").Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }))
	var config strings.Builder
	config.WriteString("services:\n  orders: {rollout: {by: version, steps: [30]}}\n")
	for n := range others {
		fmt.Fprintf(&config, "  s%02d: {endpoints: [{address: %q}]}\n", n, stable.Addr)
	}
	server := harness.NewServer(t).WriteConfig(config.String()).Start()
	server.Eureka().Register(harness.Instance{App: "orders", ID: "old", Addr: stable.Addr, Metadata: map[string]string{"version": "1.0"}})
	envoy := startSidecar(t, server, "web")
	envoy.WaitHosts("orders", stable.Addr)
	envoy.WaitRoute("orders")
	server.Eureka().Register(harness.Instance{App: "orders", ID: "new", Addr: broken.Addr, Metadata: map[string]string{"version": "2.0"}})
	harness.StartLoad(t, envoy.Request("orders", "/"))

	b.open(server.URL+"/#/traffic", "All services", "web → orders", "the application's own 5xx")
	b.holds(`document.querySelectorAll(".node").length === 2 && document.querySelectorAll(".link").length === 1`)
	for n := range others {
		harness.Must(t, envoy.Get(fmt.Sprintf("s%02d", n), "/").OK())
	}
	b.click(`.node[title^="orders"]`)
	b.shows("Around orders", "Called by 1 service")
	b.click(".node.focus")
	b.shows("Median latency", "Rollout of orders 1.0 → 2.0 Rolled back", "2.0 Failing", "1.0 OK", "1 caller in the last")

	b.open(server.URL+"/#/traffic", "41 services with calls", "Around orders")
	b.click(`.node[title^="web"]`)
	b.shows("Calls 41 services", "Showing 25 of 41")
	b.holds(`document.querySelectorAll(".node").length === 11`)

	b.do(chromedp.EmulateViewport(375, 700))
	for _, page := range []string{"", "traffic?name=web", "service?name=orders", "rollouts"} {
		b.open(server.URL+"/#/"+page, "orders")
		b.holds(`document.documentElement.scrollWidth <= innerWidth`)
	}
	b.shows("failed The application's own 5xx 100%")
	b.click(`[aria-label="Promote 2.0 of orders"]`)
	b.click("dialog .primary")
	b.shows("2.0 Promoted")
	envoy.WaitHosts("orders", broken.Addr)

	linksJoinTheirServices(b)
}

// linksJoinTheirServices lays out every graph of four services, cycles included.
func linksJoinTheirServices(b browser) {
	b.holds(`import("./assets/layout.js").then((module) => { window.layered = module.layered; }) && window.layered`)
	b.holds(`(() => {
		const pairs = [..."abcd"].flatMap((caller) => [..."abcd"].filter((service) => service !== caller).map((service) => ({ caller, service })));
		return Array.from({ length: 2 ** pairs.length - 1 }, (_, n) => pairs.filter((_, bit) => (n + 1) >> bit & 1)).every((edges) => {
			const { columns, links } = layered(edges);
			const depth = (slot) => columns.findIndex((slots) => slots.includes(slot));
			return links.length === edges.length && [...columns].every((slots) => slots?.length) && links.every(({ calls, backward, through }) =>
				through.at(backward ? -1 : 0).name === calls.caller && through.at(backward ? 0 : -1).name === calls.service &&
				through.every((slot, i) => depth(slot) === depth(through[0]) + i));
		});
	})()`)
}
