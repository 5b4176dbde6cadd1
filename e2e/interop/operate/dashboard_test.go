//go:build interop

package operate_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/operate"
)

func TestDashboard(t *testing.T) {
	t.Parallel()
	inOneBrowser(t, map[string]func(*testing.T, browser){
		"from empty to drained, by keyboard": fromEmptyToDrained,
		"registered text stays text":         registeredTextStaysText,
		"faults are shown":                   faultsAreShown,
		"an empty subset is shown":           emptySubsetIsShown,
		"a drain outlasts its lease":         drainOutlastsItsLease,
		"members and views":                  membersAndViews,
		"a reader cannot act":                readerCannotAct,
	})
}

// These mostly wait for timeouts and reports, so they run beside the others.
func TestDashboardOfAChangingFleet(t *testing.T) {
	t.Parallel()
	inOneBrowser(t, map[string]func(*testing.T, browser){
		"lost services come first":         lostServicesComeFirst,
		"a proxy that is cut off is shown": cutOffProxyIsShown,
		"a dialog keeps up":                dialogKeepsUp,
		"a frozen server is not live":      frozenServerIsNotLive,
		"searches find what is shown":      searchesFindWhatIsShown,
		"a warming node says so":           warmingNodeSaysSo,
		"traffic and rollouts are shown":   trafficAndRolloutsAreShown,
	})
}

// inOneBrowser shares a browser among scenarios, since starting it costs more than most of them.
func inOneBrowser(t *testing.T, scenarios map[string]func(*testing.T, browser)) {
	shared := startBrowser(t)
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			b := browser{t, shared.ctx}
			b.do(chromedp.EmulateViewport(1360, 900))
			scenario(t, b)
		})
	}
}

func fromEmptyToDrained(t *testing.T, b browser) {
	server := harness.StartServer(t)
	b.open(server.URL, "No service has registered yet", "defaultZone: "+server.EurekaURL())
	curl, err := chromedp.Run(b.ctx, chromedp.Text(chromedp.CSS(".way:last-child pre")))
	harness.Must(t, err)
	_, body, _ := strings.Cut(curl, "-d '")
	harness.Must(t, server.Eureka().Do("POST", "apps/hello", strings.TrimSuffix(body, "'")).OK())
	b.shows("hello Healthy 1 / 1")
	harness.Expect(t, operate.CLI(t, server, "evict", "hello-1"), 0)

	o := operate.StartOrders(t, server)
	envoy := o.StartProxy(t, harness.EnvoyOptions{NodeID: "web-1"}, server.XDSAddr)
	b.shows("orders Healthy 2 / 2", "all in sync", "Registered")
	b.search("ord")
	b.holds(`document.querySelectorAll("[aria-label=Services] tbody tr").length === 1 && location.hash === "#/?search=ord"`)
	b.press(kb.Tab, kb.Enter)
	b.shows("Traffic goes to 2 of 2 instances", "web-1")

	// From the search box: the first instance's link, then its Drain button, which keeps the focus through refreshes.
	b.search(kb.Tab, kb.Tab)
	harness.Must(t, server.Eureka().Do("PUT", o.LeaseA.Path()+"/metadata?build=42", "").OK())
	b.shows("build 42")
	b.press(kb.Enter)
	b.shows("Drain ORDERS/a?")
	b.press(kb.Enter) // Cancel has the focus
	b.holds(`!document.querySelector("dialog").open`)
	harness.Expect(t, operate.CLI(t, server, "services"), 0, "orders healthy 2 2 0")
	b.press(kb.Enter, kb.Tab, kb.Enter)
	b.shows("Drained ORDERS/a.", "Traffic goes to 1 of 2 instances")
	envoy.WaitHosts("orders", o.B.Addr)

	b.click(`a[title="a"]`)
	b.shows("It gets no traffic from connected proxies, because it is drained.", "by operator at 127.0.0.1")
	b.click(`[aria-label="Undrain ORDERS/a"]`)
	b.click("dialog .primary")
	b.shows("It gets traffic from 1 proxy.")
	b.click(`[aria-label="Evict ORDERS/a"]`)
	b.click("dialog .danger")
	b.shows("It is no longer registered.")
	b.click(`nav a[href="#/"]`)
	b.shows("median · p99")
}

func registeredTextStaysText(t *testing.T, b browser) {
	server := harness.StartServer(t)
	markup := `<img src=x onerror="alert(1)">/../?&#` + strings.Repeat("long", 40)
	harness.Must(t, server.Eureka().Post(harness.Instance{
		App: "orders", ID: markup, Addr: operate.Idle(1), Metadata: map[string]string{"zone": markup, "__proto__": markup},
		Fields: map[string]any{"homePageUrl": "javascript:alert(1)", "statusPageUrl": "http://" + operate.Idle(1) + "/info"},
	}).OK())
	for n := range 60 {
		harness.Must(t, server.Eureka().Post(harness.Instance{App: "payments", ID: fmt.Sprintf("p%02d", n), Addr: operate.Idle(n + 2)}).OK())
	}
	b.do(chromedp.EmulateViewport(375, 700))
	const safe = `!document.querySelector("main img") && document.documentElement.scrollWidth <= innerWidth &&
		performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`
	for _, page := range []string{"service?name=orders", "events", "instances"} {
		b.open(server.URL+"/#/"+page, markup)
		b.holds(safe)
	}
	b.click("footer a.button")
	b.shows("p59", "Showing 11 of 61")
	b.do(chromedp.NavigateBack())
	b.shows(markup)
	b.click("td a")
	b.shows("From lease to proxy", "javascript:alert(1)", "__proto__ "+markup)
	b.holds(safe + ` && [...document.querySelectorAll("main a:not([href^='#'])")].map((a) => a.pathname).join() === "/info"`)
	b.open(server.URL+"/#/service?name=nobody", "Not found")
}

func faultsAreShown(t *testing.T, b browser) {
	server := harness.NewServer(t).WriteConfig("services: {}\n").Start()
	server.Eureka().Register(harness.Instance{App: "payments", Addr: operate.Idle(0), Interval: time.Second, Duration: time.Minute})
	for n := range 12 {
		harness.Must(t, server.Eureka().Post(harness.Instance{App: "orders", Addr: operate.Idle(n + 1), Interval: 2 * time.Second, Duration: 6 * time.Second}).OK())
	}
	taken, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	defer taken.Close()
	harness.LaunchEnvoy(t, harness.EnvoyOptions{
		XDS: []string{server.XDSAddr}, Metadata: harness.Object{"rollcall.port": taken.Addr().(*net.TCPAddr).Port},
	}).ExpectRejections()
	server.WriteConfig("services: {orders: {balancing: psychic}}\n")

	b.open(server.URL+"/#/proxies", "Rejecting", "Address already in use", "Part of the configuration is not in force", "services.orders.balancing",
		"Self-preservation is on")
	b.click(".banner button")
	b.shows("12 leases until", "no instance of its service is renewing", "Release 12 held leases?")
	b.press(kb.Escape)
	harness.Must(t, harness.Contains(server.Get("/metrics").Body, "rollcall_config_problems 1", "rollcall_self_preservation_active 1",
		`rollcall_self_preservation_held_leases{reason="none-renewing"} 12`, `rollcall_xds_proxies{state="rejecting"} 1`, "rollcall_silent_instances 12"))
	harness.Expect(t, operate.CLI(t, server, "explain", operate.Idle(1)), 0, "self-preservation holds it", "It is suspect")
	b.open(server.URL+"/#/instances", "Suspect", "Its heartbeats have stopped, so proxies call it only while it answers")
	b.open(server.URL+"/#/proxies", "Rejecting")
	harness.Must(t, harness.Request{Method: "POST", URL: server.URL + "/api/v1/release?atMost=11"}.Send().HasStatus(http.StatusConflict))
	b.click(".banner button")
	b.shows("Release 12 held leases?")
	b.click("dialog .danger")
	b.shows("Evicted 12 held leases.")
	b.lacks("Self-preservation is")
	harness.Expect(t, operate.CLI(t, server, "status"), 0, "1 instance,", "config problem")

	server.Kill()
	b.shows("Offline", "The server cannot be reached", "Rejecting")
	server.WriteConfig("services: {}\n").Start()
	b.shows("Live")
}

func emptySubsetIsShown(t *testing.T, b browser) {
	server := harness.NewServer(t).WriteConfig("services: {orders: {subsets: {stable: {track: stabel}}, routes: [{to: stable}]}}").Start()
	operate.StartOrders(t, server)
	b.open(server.URL, "stable of orders has no instance, so its requests go to the service's other instances", "orders Degraded")
	server.WriteConfig("services: {orders: {subsets: {stable: {track: stable}}, routes: [{to: stable}]}}")
	b.open(server.URL+"/#/events", "services.orders", `subsets.stable.track: "stabel" -> "stable"`)
}

func drainOutlastsItsLease(t *testing.T, b browser) {
	server := harness.StartServer(t)
	harness.Must(t, server.Eureka().Post(harness.Instance{App: "orders", ID: "a", Addr: operate.Idle(0), Interval: time.Second, Duration: 3 * time.Second}).OK())
	harness.Must(t, server.Eureka().Do("PUT", "apps/orders/a/status?value=OUT_OF_SERVICE", "").OK())
	b.open(server.URL, "1 drained and gone")
	b.click(`a[href="#/instances?only=drained"]`)
	b.shows("Drained and gone", "OUT_OF_SERVICE by client at 127.0.0.1")
	b.click(`[aria-label="Undrain ORDERS/a"]`)
	b.click("dialog .primary")
	b.shows("Undrained ORDERS/a, which is no longer registered.")
	b.holds(`!document.querySelector("[aria-label='Drained and gone']")`)
}

func membersAndViews(t *testing.T, b browser) {
	here, there := harness.NewServer(t), harness.NewServer(t, "--node-name", "there")
	views := fmt.Sprintf("views: {web: {services: {orders: %d}}}\n", harness.FreePort(t))
	here.WriteConfig(views)
	there.WriteConfig(views + "defaults: {balancing: random}")
	here.Args, there.Args = []string{"--peer", there.EurekaURL()}, append(there.Args, "--peer", here.EurekaURL())
	fleet.Fleet{Nodes: []*harness.Server{here, there}}.Start()
	operate.StartOrders(t, here).StartProxy(t, harness.EnvoyOptions{}, there.XDSAddr)
	b.open(here.URL+"/#/cluster", "The policy differs between nodes", "there "+there.URL+" Healthy", "Migration view: web", "1 listening")
	there.Kill()
	b.shows("no peer can be reached", "member there: ", "Unhealthy")
	b.open(here.URL+"/#/proxies", "there did not answer, so its proxies are missing")
	b.open(here.URL, "unknown on 1 node", "may be out of date")
}

func readerCannotAct(t *testing.T, b browser) {
	token, entry := harness.NewCredential(t, "viewer", "--role", "read")
	helloToken, hello := harness.NewCredential(t, "hello", "--role", "read,register")
	server := harness.NewServer(t).WriteConfig(harness.CredentialsHeader + entry + hello).Start()
	b.open("http://viewer:"+token+"@"+server.EurekaAddr, "viewer on", "Read only", "rollcall credential hello --role read,register")
	curl, err := chromedp.Run(b.ctx, chromedp.Text(chromedp.CSS(".way:last-child pre")))
	harness.Must(t, err)
	harness.Expect(t, harness.Run(t, harness.Command{Path: "bash", Args: []string{"-c", curl + " --fail --noproxy '*'"}, Env: []string{"ROLLCALL_TOKEN=" + helloToken}}), 0)
	b.click(`nav a[href="#/instances"]`)
	b.shows("hello-1", "To drain or evict, sign in with the operate role. viewer may only read.")
	b.holds(`!document.querySelector("td button")`)

	server.WriteConfig(harness.CredentialsHeader + hello)
	b.shows("Signed out", "no longer accepts your credentials")
}
