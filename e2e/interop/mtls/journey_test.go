//go:build interop

// Package mtls takes real services from plain text to an allow list under load, with certificates that Rollcall issues.
package mtls

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
	"github.com/rollcall-mesh/rollcall/internal/workload"
)

const secret = "card-4111-1111"

var serveFlags = []string{"--certificate-lifetime", "20s", "--warm-up", "0"}

func TestTheJourney(t *testing.T) {
	t.Parallel()
	python := func(t *testing.T, name, eurekaURL string) string {
		return programs.StartPython(t, name, eurekaURL).Addr
	}
	t.Run("one node", func(t *testing.T) {
		t.Parallel()
		journey(t, []*harness.Server{harness.NewServer(t, serveFlags...)}, func(t *testing.T, name, eurekaURL string) string {
			if name == "payments" {
				return programs.StartSpringService(t, programs.SpringOptions{Name: name, EurekaURL: eurekaURL}).Addr
			}
			return python(t, name, eurekaURL)
		})
	})
	t.Run("peers", func(t *testing.T) {
		t.Parallel()
		a, b := harness.NewServer(t, serveFlags...), harness.NewServer(t, serveFlags...)
		a.Args, b.Args = append(a.Args, "--peer", b.EurekaURL()), append(b.Args, "--peer", a.EurekaURL())
		journey(t, []*harness.Server{a, b}, python)
	})
	t.Run("etcd", func(t *testing.T) {
		t.Parallel()
		flags := append([]string{"--etcd", harness.StartEtcd(t).URL}, serveFlags...)
		a, b := harness.NewServer(t, flags...), harness.NewServer(t, flags...)
		a.DataDir, b.DataDir = "", ""
		journey(t, []*harness.Server{a, b}, python)
	})
}

// sidecar is `rollcall sidecar`, with an inbound port if it has an application.
type sidecar struct {
	harness.Envoy
	inbound, identityDir string
}

func startSidecar(t *testing.T, node *harness.Server, app, appAddr string) *sidecar {
	s := &sidecar{Envoy: harness.Envoy{Addr: harness.FreeAddr(t), AdminAddr: harness.FreeAddr(t)}, identityDir: t.TempDir()}
	args := []string{
		"sidecar", "--app", app, "--server", node.URL, "--xds-addr", node.XDSAddr, "--envoy", harness.EnvoyBinary(t),
		"--listen", s.Addr, "--admin-port", portOf(s.AdminAddr), "--identity-dir", s.identityDir,
	}
	if appAddr != "" {
		s.inbound = harness.FreeAddr(t)
		args = append(args, "--ip", "127.0.0.1", "--port", portOf(appAddr), "--inbound-port", portOf(s.inbound))
	}
	s.Process = harness.Start(t, harness.Command{Name: app + "'s sidecar", Path: harness.Binary(t), Args: args, Env: []string{"GOMAXPROCS=1"}})
	s.WaitLog("the sidecar is ready")
	return s
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

// certificate returns a client that has what the sidecar has now.
func (s *sidecar) certificate(t *testing.T) *tls.Config {
	var pair tls.Certificate
	harness.Eventually(t, func() (err error) { // a renewal may come between the two files
		pair, err = tls.LoadX509KeyPair(filepath.Join(s.identityDir, workload.CertificateFile), filepath.Join(s.identityDir, workload.KeyFile))
		return err
	})
	return &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{pair}}
}

func (s *sidecar) handshake(config *tls.Config) harness.Reply {
	return harness.Request{URL: "https://" + s.inbound, Client: harness.NewClient(config)}.Send()
}

func (s *sidecar) call(service string) harness.Request {
	request := s.Request(service, "/?"+secret)
	request.Method = http.MethodGet
	return request
}

// journey has the services register with the first node, and their caller use the last.
func journey(t *testing.T, nodes []*harness.Server, start func(t *testing.T, name, eurekaURL string) (addr string)) {
	first, last := nodes[0], nodes[len(nodes)-1]
	configure := func(policy string) {
		for _, node := range nodes {
			node.WriteConfig(policy)
		}
	}
	rollcall := func(args ...string) harness.Result { return harness.Rollcall(t, append(args, "--server", last.URL)...) }
	configure("{}")
	for _, node := range nodes {
		node.Launch()
	}
	for _, node := range nodes {
		node.WaitReady()
	}
	addrs := map[string]string{"payments": start(t, "payments", first.EurekaURL()), "ledger": start(t, "ledger", first.EurekaURL())}
	checkout := startSidecar(t, last, "checkout", "")
	var network link
	remote := harness.Instance{App: "payments", VIP: "remote-payments", Addr: network.to(t, addrs["payments"])}
	first.Eureka().Register(remote)
	var loads []*harness.Load
	for _, service := range []string{"payments", "ledger", "remote-payments"} {
		harness.Eventually(t, func() error { return checkout.call(service).Send().OK() })
		loads = append(loads, harness.StartLoad(t, checkout.call(service)))
	}
	goOn := func() {
		t.Helper()
		for _, load := range loads {
			harness.Must(t, load.Next(20).OK())
		}
	}
	goOn()
	harness.Must(t, harness.Contains(network.take(), secret, "payments:"))

	t.Log("permissive")
	sidecars := map[string]*sidecar{}
	for app, addr := range addrs {
		sidecars[app] = startSidecar(t, first, app, addr)
		checkout.WaitHosts(app, sidecars[app].inbound)
		goOn()
	}
	payments, ledger := sidecars["payments"], sidecars["ledger"]
	overLink := network.to(t, payments.inbound)
	_, port := harness.SplitAddr(t, overLink)
	first.Eureka().Register(remote.WithInboundPort(port))
	checkout.WaitHosts("remote-payments", overLink)
	goOn()
	network.take()
	early := checkout.certificate(t)
	harness.Must(t, payments.handshake(early).OK())
	harness.Must(t, harness.Get("http://"+addrs["payments"]).OK()) // as Eureka's callers do

	t.Log("strict, with a dry run")
	configure("defaults: {mtls: strict}\nservices: {payments: {allow: [], allow-dry-run: true}}")
	harness.Eventually(t, func() error { return rollcall("traffic", "payments").Ended(0, "would be refused") })
	proposal := rollcall("allow", "payments")
	harness.Expect(t, proposal, 0, `- "checkout"`)
	harness.Must(t, ledger.call("payments").Send().OK())

	t.Log("the proposed list")
	configure("defaults: {mtls: strict}\n" + strings.Replace(proposal.Stdout, "allow-dry-run: true", "", 1))
	harness.Eventually(t, func() error { return ledger.call("payments").Send().HasStatus(http.StatusForbidden) })
	harness.Must(t, payments.call("ledger").Send().OK())
	harness.Expect(t, rollcall("explain", "payments", "--from", "ledger"), 0, "ledger may not call payments, but that is not enforced", "own port accepts")

	t.Log("bad certificates")
	foreign := harness.NewAuthority(t, "foreign").Issue(harness.AppID("checkout"))
	for name, config := range map[string]*tls.Config{"missing": harness.Presenting(harness.KeyPair{}), "foreign": harness.Presenting(foreign)} {
		if reply := payments.handshake(config); reply.Err == nil {
			t.Errorf("a %s certificate got status %d", name, reply.Status)
		}
	}
	harness.Must(t, payments.handshake(ledger.certificate(t)).HasStatus(http.StatusForbidden))
	harness.Within(t, 2*harness.Patience, func() error {
		return harness.Contains(fmt.Sprint(payments.handshake(early).Err), "expired certificate")
	})

	t.Log("a new root")
	roots := func() string { return harness.ReadFile(t, filepath.Join(payments.identityDir, workload.RootsFile)) }
	before := roots()
	harness.Expect(t, rollcall("identity", "rotate"), 0)
	harness.Eventually(t, func() error {
		if text, err := os.ReadFile(filepath.Join(payments.identityDir, workload.RootsFile)); err != nil || strings.Contains(string(text), before) {
			return errors.Join(err, errors.New("the old root is still trusted"))
		}
		return payments.handshake(checkout.certificate(t)).OK()
	})
	goOn()

	for _, load := range loads {
		harness.Must(t, load.Stop().OK())
	}
	captured := network.take()
	for _, plain := range []string{secret, "payments:", "HTTP/1", "spiffe"} {
		if len(captured) < 10_000 || strings.Contains(captured, plain) {
			t.Errorf("of %d bytes on the link, some are %q", len(captured), plain)
		}
	}
}
