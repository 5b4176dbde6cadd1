// Package transparency checks that an application notices no difference when Envoy is put in its path, beyond
// those that docs/http.md lists.
package transparency

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/seed"
)

var rounds = flag.Int("rounds", 3, "how many exchanges to generate for each oddity and version of HTTP")

// The ways to reach the backend through Envoy.
const (
	view    = "view"
	sidecar = "sidecar"
	gateway = "gateway"
	tcp     = "tcp"
)

// The gateway's callers use a port that is not its listener's, as they would through a TCP load balancer.
const (
	gatewayPort = "8080"
	gatewayHost = "shop.test:" + gatewayPort
)

type path struct {
	kind, addr, host string
	// log is the access log's file, if the proxy keeps one.
	log string
	// mutual says that the backend is behind an inbound sidecar.
	mutual bool
	// holdsUpgrades says that the inbound sidecar is Envoy 1.39 or later.
	holdsUpgrades bool
	// newHost, if set, returns a service that the sidecar has yet to fetch, for one exchange.
	newHost func() string
}

// startPaths leaves the view's Envoy with the default settings.
func startPaths(t *testing.T, b *backend) []path {
	viewPort, tcpPort, logs := harness.FreePort(t), harness.FreePort(t), t.TempDir()
	sidecarLog, gatewayLog := filepath.Join(logs, sidecar), filepath.Join(logs, gateway)
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf(`
views: {canary: {services: {orders: %d, raw: %d}}}
services: {raw: {protocol: tcp}}
sidecars: {logged: {access-log: {path: %q}}}
gateways: {edge: {access-log: {path: %q}, expose: [{service: orders, prefix: /}]}}
`, viewPort, tcpPort, sidecarLog, gatewayLog)).Start()
	server.Eureka().Register(harness.Instance{App: "orders", Addr: b.addr})
	server.Eureka().Register(harness.Instance{App: "raw", Addr: b.listen(t)})
	startEnvoy(t, server)
	viewAddr := loopback(viewPort)
	paths := []path{
		{kind: view, addr: viewAddr, host: viewAddr},
		{kind: sidecar, addr: startEnvoy(t, server, "--name", "logged", "--views", "none").Addr, host: "orders", log: sidecarLog},
		{kind: gateway, addr: startEnvoy(t, server, "--role", "gateway", "--name", "edge").Addr, host: gatewayHost, log: gatewayLog},
		{kind: tcp, addr: loopback(tcpPort), host: b.addr},
	}
	paths = append(append(paths, startMutualPaths(t, b)...), startFirstCalls(t, b))
	for _, p := range paths {
		harness.Eventually(t, func() error { return harness.Request{URL: "http://" + p.addr, Host: p.host}.Send().OK() })
	}
	return paths
}

func startFirstCalls(t *testing.T, b *backend) path {
	server, services := harness.StartServer(t), 0
	newHost := func() string {
		services++
		name := fmt.Sprint("first-", services)
		harness.Must(t, server.Eureka().Post(harness.Instance{App: "orders", VIP: name, Addr: b.addr}).OK())
		harness.Eventually(t, func() error { return server.Get("/api/v1/service?name=" + name).OK() })
		return name
	}
	return path{kind: sidecar, addr: startEnvoy(t, server, "--on-demand").Addr, host: newHost(), newHost: newHost}
}

// firstHost fetches the service beforehand if the request has trailers, for which Envoy does not wait. Such a first call
// may fail, but an upload must not pass for the application's 404.
func (p path) firstHost(t *testing.T, b *backend, x exchange) string {
	host := p.newHost()
	if len(x.request.trailers) > 0 {
		c := comparison{exchange: x, path: p, proxied: b.send(t, x, p.addr, host)}
		isUpload := slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, x.request.Method)
		if _, refused := c.refusal(); isUpload && !refused && len(c.proxied.Requests) == 0 && c.proxied.Reply.Head.Status != http.StatusServiceUnavailable {
			t.Errorf("%s: status %d, with no arrival", x.name, c.proxied.Reply.Head.Status)
		}
		harness.Eventually(t, func() error { return harness.Request{URL: "http://" + p.addr, Host: host}.Send().OK() })
	}
	return host
}

// startMutualPaths puts the backend behind inbound sidecars. Strict mode leaves no way around them.
func startMutualPaths(t *testing.T, b *backend) []path {
	ca, tcpPort := harness.NewAuthority(t, "mesh"), harness.FreePort(t)
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf(`
defaults: {mtls: strict}
services:
  orders: {allow: [checkout]}
  raw: {protocol: tcp, local-port: %d}
`, tcpPort)).Start()
	for app, addr := range map[string]string{"orders": b.addr, "raw": b.listen(t)} {
		server.Eureka().Register(server.StartInbound(ca.IdentityDir(app), harness.Instance{App: app, Addr: addr}).Instance)
	}
	caller := startEnvoy(t, server, "--name", "checkout", "--identity-dir", ca.IdentityDir("checkout"))
	version := harness.Run(t, harness.Command{Name: "envoy", Path: harness.EnvoyBinary(t), Args: []string{"--version"}}).Stdout
	return []path{
		{kind: sidecar, addr: caller.Addr, host: "orders", mutual: true, holdsUpgrades: !regexp.MustCompile(`/1\.3[6-8]\.`).MatchString(version)},
		{kind: tcp, addr: loopback(tcpPort), host: b.addr, mutual: true},
	}
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func startEnvoy(t *testing.T, server *harness.Server, flags ...string) *harness.Envoy {
	t.Helper()
	return harness.StartEnvoy(t, harness.EnvoyOptions{
		Bootstrap: harness.Succeed(t, append([]string{"bootstrap", "--xds-addr", server.XDSAddr}, flags...)...),
		Args:      []string{"--file-flush-interval-msec", "50"},
	})
}

func TestExchangesDifferOnlyAsDocumented(t *testing.T) {
	t.Parallel()
	b, exchanges := startBackend(t), generate()
	paths := startPaths(t, b)
	var direct []observation
	for _, x := range exchanges {
		o := b.send(t, x, b.addr, b.addr)
		if len(o.Requests) != 1 || o.NextRequestFailed || o.Reply.Broken != (x.ending == truncated || x.ending == unanswered) {
			t.Fatalf("%s does not work even directly: %q", x.name, o.lines())
		}
		direct = append(direct, o)
	}

	var seen sync.Map
	var running sync.WaitGroup
	for _, p := range paths {
		running.Go(func() {
			t.Run(fmt.Sprint(p.kind, ", mutual TLS: ", p.mutual, ", first calls: ", p.newHost != nil), func(t *testing.T) {
				for i, x := range exchanges {
					if p.newHost != nil {
						p.host = p.firstHost(t, b, x)
					}
					c := comparison{exchange: x, path: p, backend: b.addr, direct: direct[i].clone(), proxied: b.send(t, x, p.addr, p.host)}
					c.judge(t, &seen)
				}
			})
		})
	}
	running.Wait()

	page := harness.ReadFile(t, harness.Root(t, "docs", "http.md"))
	for _, row := range regexp.MustCompile(`(?m)^\| \*\*(.*?)\*\* \|`).FindAllStringSubmatch(page, -1) {
		if _, found := seen.LoadAndDelete(row[1]); !found {
			t.Errorf("docs/http.md lists %q, which no exchange showed", row[1])
		}
	}
	for name := range seen.Range {
		t.Errorf("docs/http.md does not list %q", name)
	}
}

func generate() (exchanges []exchange) {
	for round := range *rounds {
		g := generator{seed.Rand(uint64(round))}
		for _, odd := range oddities() {
			for _, http2 := range []bool{false, true} {
				if !http2 || !odd.http1Only {
					x := g.exchange(odd, http2)
					x.name = fmt.Sprintf("round %d, HTTP/2: %v, %s", round, http2, x.name)
					exchanges = append(exchanges, x)
				}
			}
		}
	}
	return exchanges
}

// comparison is one exchange, made directly and over a path.
type comparison struct {
	exchange
	path            path
	backend         string
	direct, proxied observation
}

// judge fails the test for any difference that is not documented, and notes the names of those that are.
func (c *comparison) judge(t *testing.T, seen *sync.Map) {
	if r, refused := c.refusal(); refused {
		seen.Store(r.name, true)
		if err := r.check(*c); err != nil {
			t.Errorf("%s: %v", c.name, err)
		} else if c.path.log != "" && !c.request.Fields.has("X-Forwarded-For") { // which would be logged as the caller
			t.Cleanup(func() {
				harness.Eventually(t, func() error { return r.isLogged(harness.ReadFile(t, c.path.log), c.proxied.caller) })
			})
		}
		return
	}
	if c.path.kind != tcp && len(c.proxied.Requests) == 1 {
		for _, change := range changes {
			before := c.unmatched()
			if change.undo(c); c.unmatched() < before {
				seen.Store(change.name, true)
			}
		}
	}
	if direct, proxied := c.direct.lines(), c.proxied.lines(); !slices.Equal(direct, proxied) {
		t.Errorf("%s (-directly, +through Envoy):\n%s", c.name, cmp.Diff(direct, proxied))
	}
}

// unmatched counts the lines that only one of the observations has.
func (c *comparison) unmatched() int {
	balance := map[string]int{}
	for _, line := range c.direct.lines() {
		balance[line]++
	}
	for _, line := range c.proxied.lines() {
		balance[line]--
	}
	maps.DeleteFunc(balance, func(_ string, n int) bool { return n == 0 })
	return len(balance)
}

func (o observation) clone() observation {
	o.Requests, o.Interim = slices.Clone(o.Requests), slices.Clone(o.Interim)
	o.eachHead(func(h *head) { h.Fields = slices.Clone(h.Fields) })
	return o
}

func (o *observation) eachHead(visit func(*head)) {
	for i := range o.Requests {
		visit(&o.Requests[i].Head)
	}
	for i := range o.Interim {
		visit(&o.Interim[i])
	}
	visit(&o.Reply.Head)
}

// lines has all of an observation, in a form that makes a readable diff.
func (o observation) lines() (lines []string) {
	describe := func(kind string, m received) {
		h := m.Head
		lines = append(lines, fmt.Sprint(kind, ": ", h.Method, " ", digest(h.Target), " ", h.Version, " ", h.Status, " ", h.Reason))
		for _, f := range h.Fields {
			lines = append(lines, kind+" header "+f.Name+": "+digest(f.Value))
		}
		lines = append(lines, fmt.Sprint(kind, " is broken: ", m.Broken), kind+" body: "+m.Body)
		for _, f := range m.Trailers {
			lines = append(lines, kind+" trailer "+f.Name+": "+digest(f.Value))
		}
	}
	for _, request := range o.Requests {
		describe("request", request)
	}
	for _, interim := range o.Interim {
		describe("interim", received{Head: interim})
	}
	describe("reply", o.Reply)
	return append(lines, "echo: "+o.Echo, fmt.Sprint("next request failed: ", o.NextRequestFailed))
}
