package mtls

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAServiceSwitchesOneInstanceAtATimeWithNoFailedRequest(t *testing.T) {
	t.Parallel()
	viewPort := harness.FreePort(t)
	config := func(mode string) string {
		return fmt.Sprintf(`
services: {payments: {mtls: %s}}
views: {moved: {services: {payments: %d}}}
gateways: {edge: {expose: [{service: payments}]}}`, mode, viewPort)
	}
	m := startMesh(t, config("permissive"))
	gateway := m.server.StartProxy("--role", "gateway", "--name", "edge", "--state-of-the-world", "--identity-dir", m.ca.IdentityDir("edge"))
	anonymous := m.server.StartProxy("--views", "none")
	var backends []*harness.Backend
	for _, name := range []string{"a", "b", "plain"} {
		backends = append(backends, harness.NewBackend(t, name).Serve(tellCaller))
	}
	register := func(b *harness.Backend) { m.server.Eureka().Register(harness.Instance{App: "payments", Addr: b.Addr}) }
	register(backends[0]) // while it is the only one, no retry can find another

	requests := []harness.Request{
		m.checkout.Request("payments", "/"), {URL: fmt.Sprint("http://127.0.0.1:", viewPort)}, gateway.Request("shop.test", "/payments/"),
		anonymous.Request("payments", "/"),
	}
	var loads []*harness.Load
	for _, request := range requests {
		awaitStatus(t, request, http.StatusOK)
		loads = append(loads, harness.StartLoad(t, request))
	}
	first := m.protect(harness.Instance{App: "payments", Addr: backends[0].Addr})
	for i, app := range []string{"checkout", "checkout", "edge"} {
		awaitCaller(t, requests[i], app)
	}
	register(backends[1])
	register(backends[2])
	m.checkout.WaitHosts("payments", first.MeshAddr, backends[1].Addr, backends[2].Addr)
	second := m.protect(harness.Instance{App: "payments", Addr: backends[1].Addr})
	m.checkout.WaitHosts("payments", first.MeshAddr, second.MeshAddr, backends[2].Addr)
	anonymous.WaitHosts("payments", harness.Addrs(backends...)...)
	harness.Must(t, loads[3].Next(20).OK())
	harness.Must(t, loads[3].Stop().OK())

	m.server.WriteConfig(config("strict"))
	m.checkout.WaitHosts("payments", first.MeshAddr, second.MeshAddr)
	gateway.WaitHosts("payments", first.MeshAddr, second.MeshAddr)
	awaitStatus(t, requests[3], http.StatusServiceUnavailable)
	harness.Expect(t, m.rollcall(t, "explain", backends[2].Addr), 0, "it has no inbound sidecar, and the service has mtls: strict")
	for _, load := range loads[:3] {
		load.Next(10) // the calls that were on their way have ended
	}
	before := []int{len(backends[0].Received()), len(backends[1].Received()), len(backends[2].Received())}

	m.server.Restart()
	for _, load := range loads[:3] {
		load.Next(40)
		harness.Must(t, load.Stop().OK())
	}
	for i, backend := range backends {
		for _, received := range backend.Received()[before[i]:] {
			if received.Header.Get(identityHeader) == "" && received.Method != http.MethodOptions {
				t.Fatalf("%s got a plain call from a strict service's caller", backend.Name)
			}
		}
	}
}

func TestOnlyTheRightCertificatesAreBelieved(t *testing.T) {
	t.Parallel()
	m := startMesh(t, "{}")
	foreign := harness.NewAuthority(t, "mesh")
	backend := harness.NewBackend(t, "payments").Serve(tellCaller)
	payments := m.protect(harness.Instance{App: "payments-v2", VIP: "payments", Addr: backend.Addr})
	awaitCaller(t, m.checkout.Request("payments", "/"), "checkout")

	t.Run("by a sidecar", func(t *testing.T) {
		before := len(backend.Received())
		for name, request := range map[string]harness.Request{
			"missing":        presenting(harness.KeyPair{}, payments, "", "/"),
			"foreign":        presenting(foreign.Issue(harness.AppID("checkout")), payments, "", "/"),
			"expired":        presenting(m.ca.IssueExpired(harness.AppID("checkout")), payments, "", "/"),
			"another domain": presenting(m.ca.Issue("spiffe://rollcall.internal.example/app/checkout"), payments, "", "/"),
			"no app's":       presenting(m.ca.Issue("checkout"), payments, "", "/"),
			"plain text":     {URL: "http://" + payments.MeshAddr},
		} {
			if reply := request.Send(); reply.Err == nil || len(backend.Received()) != before {
				t.Errorf("%s: got status %d", name, reply.Status)
			}
		}
	})

	t.Run("in the header", func(t *testing.T) {
		forged := "URI=" + harness.AppID("admin")
		request := m.checkout.Request("payments", "/")
		request.Header = http.Header{identityHeader: {forged, forged}, "X_forwarded-client.cert": {forged}, "Connection": {identityHeader}}
		awaitCaller(t, request, "checkout")
		if all := backend.Received(); harness.Contains(fmt.Sprint(all[len(all)-1].Header), "admin") == nil {
			t.Errorf("a forged identity arrived: %v", all[len(all)-1].Header)
		}
	})

	t.Run("by a caller", func(t *testing.T) {
		// Each of these is listed with the port of a server that is not it.
		for service, own := range map[string]harness.KeyPair{
			"wrong":   m.ca.Issue(harness.AppID("payments-v2")),
			"foreign": foreign.Issue(harness.AppID("foreign")),
			"expired": m.ca.IssueExpired(harness.AppID("expired")),
			"right":   m.ca.Issue(harness.AppID("right")),
		} {
			impostor := serveTLS(t, own)
			_, port := harness.SplitAddr(t, impostor)
			plain := harness.StartBackend(t, service)
			m.server.Eureka().Register(harness.Instance{App: service, Addr: plain.Addr}.WithInboundPort(port))
			m.checkout.WaitHosts(service, impostor)
			want := http.StatusServiceUnavailable
			if service == "right" {
				want = http.StatusNoContent
			}
			awaitStatus(t, m.checkout.Request(service, "/"), want)
			if refused := m.checkout.Stat(`^cluster\.`+service+`\.ssl\.fail_verify_`) > 0; refused == (service == "right") || len(plain.Received()) > 0 {
				t.Errorf("%s: refused is %v, and %d calls went in plain text", service, refused, len(plain.Received()))
			}
		}
	})
}
