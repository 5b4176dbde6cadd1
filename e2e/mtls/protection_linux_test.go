package mtls

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestRulesAreShownAsEnforcedOnlyWhileNothingGoesAroundThem(t *testing.T) {
	t.Parallel()
	m := startMesh(t, "services: {payments: {allow: [checkout, {app: reports, methods: [GET], path-prefix: /totals}]}}")
	await := func(text string, args ...string) {
		t.Helper()
		harness.Eventually(t, func() error { return m.rollcall(t, args...).Ended(0, text) })
	}
	// The application listens on loopback, and registers what stands for its machine's address.
	_, port := harness.SplitAddr(t, harness.StartBackend(t, "payments").Addr)
	closed := m.protect(harness.Instance{App: "payments", ID: "closed", Addr: fmt.Sprint("127.0.0.2:", port)})
	m.checkout.WaitRoute("payments")
	await("Its rules are enforced", "explain", "payments")
	await("an inbound sidecar on 1 of 1 instance; strict for 0 of 1 service; rules enforced for 1 of the 1", "status")
	for question, answer := range map[string]string{
		"Checkout": "checkout may call payments.",
		"stranger": "stranger may not call payments.",
		"reports":  "reports may make only some calls to payments.",
		"reports --method get --path /totals/2024": "reports may call payments with GET /totals/2024.",
		"reports --method POST":                    "reports may not call payments with POST.",
	} {
		harness.Expect(t, m.rollcall(t, strings.Fields("explain payments --from "+question)...), 0, answer)
	}
	harness.Expect(t, m.rollcall(t, "explain", "paymnets", "--from", "checkout"), 3, "no service is named")
	harness.Expect(t, m.rollcall(t, "explain", "payments", "--path", "/totals"), 2, "--from")

	wantGap := func(gap string) {
		t.Helper()
		await(gap, "explain", "payments", "--from", "stranger")
		harness.Expect(t, m.rollcall(t, "explain", "payments", "--from", "stranger"), 0, "but that is not enforced")
		harness.Expect(t, m.rollcall(t, "status"), 0, "not protected", gap, "rules enforced for 0 of the 1")
	}
	bare := m.server.Eureka().Register(harness.Instance{App: "payments", ID: "bare", Addr: harness.FreeAddr(t), Status: "STARTING"})
	wantGap("no inbound sidecar on 1 of 2 instances (bare)")
	bare.Cancel()
	closed.Freeze()
	m.server.WriteConfig("services: {payments: {allow: [checkout]}}")
	wantGap("the latest rules are not confirmed by the sidecar of 1 of 1 instance")
	closed.Resume()
	await("Its rules are enforced", "explain", "payments")

	// Another machine's sidecar, on the same port, does not stand in for one that is missing.
	_, inboundPort := harness.SplitAddr(t, closed.MeshAddr)
	m.server.StartProxy("--name", "payments", "--identity-dir", m.ca.IdentityDir("payments"),
		"--inbound-listen", fmt.Sprint("127.0.0.3:", inboundPort), "--inbound-app", fmt.Sprint("127.0.0.1:", port))
	cutOff := m.server.Eureka().Register(harness.Instance{App: "payments", ID: "cut-off", Addr: fmt.Sprint("127.0.0.4:", port)}.WithInboundPort(inboundPort))
	await("not confirmed by the sidecar of 1 of 2 instances (cut-off)", "explain", "payments")
	cutOff.Cancel()
	m.protect(harness.Instance{App: "payments", ID: "open", Addr: harness.StartBackend(t, "open").Addr})
	wantGap("the application's own port accepts connections on 1 of 2 instances (open)")
}

func TestAnApplicationThatIsNotOnLoopbackIsReachedAtItsSidecarsAddress(t *testing.T) {
	t.Parallel()
	m := startMesh(t, "{}")
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.2:", harness.FreePort(t)))
	harness.Must(t, err)
	application := &httptest.Server{Listener: listener, Config: &http.Server{Handler: tellCaller}}
	application.Start()
	t.Cleanup(application.Close)
	orders := m.protect(harness.Instance{App: "orders", Addr: listener.Addr().String()})
	awaitCaller(t, m.checkout.Request("orders", "/"), "checkout")

	application.Close()
	harness.Eventually(t, func() error {
		return harness.Contains(m.as("checkout", orders, "GET", "/").Send().Header.Get("X-Rollcall-Failure"), "connect")
	})
}

func TestADryRunCountsAndProposes(t *testing.T) {
	t.Parallel()
	port := harness.FreePort(t)
	m := startMesh(t, fmt.Sprintf(`
services:
  payments: {allow: [{app: reports, methods: [GET]}], allow-dry-run: true}
  ledger: {allow: [checkout], rate-limit: {requests: 1, per: 1h}}
  db: {protocol: tcp, local-port: %d, allow: [], allow-dry-run: true}
`, port))
	payments := m.protect(harness.Instance{App: "pay", VIP: "payments", Addr: harness.StartBackend(t, "payments").Addr})
	ledger := m.protect(harness.Instance{App: "ledger", Addr: harness.StartBackend(t, "ledger").Addr})
	m.protect(harness.Instance{App: "db", Addr: harness.StartBackend(t, "db").Addr})
	m.checkout.WaitRoute("payments")
	for range 3 {
		harness.Must(t, m.as("batch", payments, "POST", "/").Send().OK())
		harness.Must(t, m.as("batch", ledger, "POST", "/").Send().HasStatus(http.StatusForbidden))
		m.as("checkout", ledger, "GET", "/").Send()
	}
	harness.Must(t, m.as("reports", payments, "GET", "/").Send().OK())
	harness.Must(t, m.as("reports", payments, "POST", "/").Send().OK())
	awaitStatus(t, harness.Request{URL: fmt.Sprint("http://127.0.0.1:", port), Header: http.Header{"Connection": {"close"}}}, http.StatusOK)

	counted := func() (got string) {
		var table struct {
			Refusals []struct {
				App, Caller, Reason string
				Calls               int
			}
		}
		harness.Must(t, m.server.Get("/api/v1/traffic").JSON(&table))
		return fmt.Sprint(table.Refusals)
	}
	harness.Eventually(t, func() error {
		return harness.Contains(counted(), "{pay batch would-refuse 3}", "{pay reports would-refuse 1}", "{ledger batch not-allowed 3}",
			"{ledger checkout over-limit 2}", "{db checkout would-refuse 1}")
	})
	harness.Expect(t, m.rollcall(t, "traffic", "payments"), 0, "would be refused by allow")
	harness.Expect(t, m.rollcall(t, "allow", "ledger"), 0, `# - "batch" # has called, and the present list refuses it`)
	proposal := m.rollcall(t, "allow", "payments")
	harness.Expect(t, proposal, 0, `- "batch" # new`, `- "checkout" # new`, `- {app: "reports", methods: [GET]}`, "a call outside its entries")

	m.server.WriteConfig(strings.Replace(proposal.Stdout, "allow-dry-run: true", "", 1))
	awaitStatus(t, m.as("reports", payments, "POST", "/"), http.StatusForbidden)
	harness.Must(t, m.as("batch", payments, "POST", "/").Send().OK())
	harness.Must(t, m.checkout.Get("payments", "/").OK())
}
