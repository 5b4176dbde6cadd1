//go:build interop

package operate_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/operate"
)

// These scenarios are the ones in which a dashboard is tempted to say that all is well.

func lostServicesComeFirst(t *testing.T, b browser) {
	server := harness.StartServer(t)
	for n := range 60 {
		instance := harness.Instance{App: fmt.Sprintf("s%02d", n), Addr: operate.Idle(n)}
		harness.Must(t, server.Eureka().Post(instance).OK())
		if n >= 58 {
			harness.Must(t, server.Eureka().Do("DELETE", instance.Path(), "").OK())
		}
	}
	b.open(server.URL, "2 with no endpoint", "s58 No instances", "proxies answer 503", "Showing 50 of 60")
	b.holds(`document.querySelector("td").innerText === "s58"`)
	b.click("footer a.button")
	b.shows("s57 Healthy", "Showing 10 of 60")
	harness.Expect(t, operate.CLI(t, server, "status"), 0, "services 2 with no endpoint")
}

func cutOffProxyIsShown(t *testing.T, b browser) {
	server := harness.StartServer(t)
	o, link := operate.StartOrders(t, server), harness.StartRelay(t, server.XDSAddr)
	envoy := o.StartProxy(t, harness.EnvoyOptions{NodeID: "far"}, link.Addr)
	link.Stall()
	harness.Expect(t, operate.CLI(t, server, "drain", "a"), 0)
	b.open(server.URL+"/#/proxies", "Behind Has not acknowledged the EDS update sent")
	link.Cut()
	b.shows("Disconnected", "s ago: its connection closed")
	b.open(server.URL, "1 disconnected")

	server.Restart()
	b.open(server.URL+"/#/instance?app=ORDERS&id=a", "a proxy that has not reconnected may still send to it")
	harness.Must(t, envoy.HasHosts("orders", o.A.Addr, o.B.Addr))
}

func dialogKeepsUp(t *testing.T, b browser) {
	server := harness.StartServer(t)
	o := operate.StartOrders(t, server)
	b.open(server.URL+"/#/instances", "2 instances")
	b.click(`[aria-label="Drain ORDERS/b"]`)
	b.shows("Drain ORDERS/b?")
	b.lacks("last endpoint")
	o.LeaseA.Override("OUT_OF_SERVICE")
	b.shows("It is the last endpoint of orders.")
	b.press(kb.Escape)

	b.do(chromedp.EmulateViewport(375, 700))
	b.shows(o.A.Addr, "Drained by client at 127.0.0.1")
	o.LeaseA.RemoveOverride()
	b.click(`[aria-label="Drain ORDERS/a"]`)
	o.LeaseA.Cancel()
	b.shows("It is no longer registered.")
	b.holds(`document.querySelectorAll("dialog button").length === 1`)
}

func frozenServerIsNotLive(t *testing.T, b browser) {
	server := harness.StartServer(t)
	operate.StartOrders(t, server)
	b.open(server.URL+"/#/instances", "Live", "2 instances")
	b.click(`[aria-label="Drain ORDERS/a"]`)
	server.Freeze()
	b.click("dialog .primary")
	b.shows("The server is not answering", "Waiting for the server")
	b.shows("will not take it later")
	server.Resume()
	b.shows("Live")
	// A later write is not held for longer than the abandoned one.
	harness.Expect(t, operate.CLI(t, server, "drain", "b"), 0)
	harness.Must(t, server.Eureka().HasStatus("a", "UP"))
}

func searchesFindWhatIsShown(t *testing.T, b browser) {
	server := harness.StartServer(t)
	for n := range 10 {
		harness.Must(t, server.Eureka().Post(harness.Instance{App: "cart", Addr: fmt.Sprintf("127.0.1.1%d:9", n)}).OK())
	}
	harness.Must(t, server.Eureka().Post(harness.Instance{App: "web", ID: "wanted", Addr: "127.0.1.1:9", Interval: time.Second, Duration: 3 * time.Second}).OK())
	b.open(server.URL+"/#/events?search=Fell+silent", "1 event", "wanted")
	server.Eureka().Register(harness.Instance{App: "web", ID: "wanted", Addr: "127.0.1.1:9"})
	b.open(server.URL+"/#/?search=127.0.1.1", "Instances that match", "Showing 10 of 11")
	b.holds(`document.querySelector("td a").innerText === "wanted"`)
	harness.Expect(t, operate.CLI(t, server, "evict", "wanted"), 0)
	b.shows("No longer registered", "Evicted")
	b.click(`[aria-label="No longer registered"] a`)
	b.shows("It is no longer registered.", "WEB at 127.0.1.1:9")
}

func warmingNodeSaysSo(t *testing.T, b browser) {
	server := harness.StartServer(t)
	// A heartbeat for an unknown lease, just after an empty start, shows that a fleet is running.
	harness.Must(t, server.Eureka().Do("PUT", "apps/orders/a", "").HasStatus(http.StatusNotFound))
	harness.Must(t, server.Eureka().Post(harness.Instance{App: "orders", ID: "a", Addr: operate.Idle(0)}).OK())
	for page, text := range map[string]string{"": "not known yet", "service?name=orders": "1 instance", "cluster": "Not ready", "rollouts": "not known until"} {
		b.open(server.URL+"/#/"+page, "This node is not serving yet", text)
	}
}
