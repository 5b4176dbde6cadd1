//go:build interop && linux

package main

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

//go:embed mtls.yaml
var bareEnvoy string

// mutualTLS alternates between the paths, so that each meets the same conditions.
func (b *bench) mutualTLS() {
	addr, ca := b.startEmptyBackend(), harness.NewAuthority(b, "mesh")

	rollcall := b.newRollcall().WriteConfig("services: {payments: {mtls: strict, allow: [checkout]}}").Start()
	inbound := rollcall.StartInbound(ca.IdentityDir("payments"), harness.Instance{App: "payments", Addr: addr})
	rollcall.Eureka().Register(inbound.Instance)
	ours := b.through(rollcall.StartProxy("--name", "checkout", "--identity-dir", ca.IdentityDir("checkout")), inbound.Envoy)

	bareInbound := b.startBare(addr, "$DOWNSTREAM", staticTLS(ca, "Downstream", "payments", "checkout", "require_client_certificate: true,"), 1)
	bare := b.through(b.startBare(bareInbound.Addr, "$UPSTREAM", staticTLS(ca, "Upstream", "checkout", "payments", ""), 1), bareInbound)

	direct, request, calls := load.NewClient(b, addr), load.Request("GET / HTTP/1.1\r\nHost: payments\r\nUser-Agent: rollcall-bench\r\n\r\n"), b.count(3000)
	median := func(client *load.Client) float64 {
		var took report.Series
		for range calls {
			took = append(took, timed(func() { client.Do(request) }))
		}
		return took.Median()
	}
	for range b.repeats {
		alone := median(direct)
		for _, path := range []*proxy{ours, bare} {
			cpu := cpuDuring(func() { path.added = append(path.added, median(path.Client)-alone) }, path.processes...)
			path.cpu = append(path.cpu, cpu/float64(calls))
		}
	}
	const peer, within = "two bare Envoys", 1 / 1.25
	b.add(
		report.Line{Work: "Latency added to a call, median", Unit: report.Seconds, Ours: ours.added, Peer: peer, Theirs: bare.added, Times: within},
		report.Line{Work: "CPU of both proxies for a call", Unit: report.Seconds, Ours: ours.cpu, Peer: peer, Theirs: bare.cpu, Times: within},
	)
}

func (b *bench) through(caller, callee *harness.Envoy) *proxy {
	caller.WaitRoute("payments")
	return &proxy{Client: load.NewClient(b, caller.Addr), processes: []*server{{Process: caller.Process}, {Process: callee.Process}}}
}

func (b *bench) startBare(next, side, socket string, workers int) *harness.Envoy {
	_, port := harness.SplitAddr(b, next)
	fill := strings.NewReplacer("$PORT", fmt.Sprint(port), side, socket, "$DOWNSTREAM", "", "$UPSTREAM", "")
	return harness.StartEnvoy(b, harness.EnvoyOptions{Bootstrap: fill.Replace(bareEnvoy), Workers: workers})
}

func staticTLS(ca *harness.Authority, side, own, peer, more string) string {
	return fmt.Sprintf(`transport_socket: {name: tls, typed_config: {`+
		`"@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.%sTlsContext, %s common_tls_context: {`+
		`tls_params: {tls_maximum_protocol_version: TLSv1_3}, `+
		`tls_certificates: [{certificate_chain: {filename: %[3]s/current/cert.pem}, private_key: {filename: %[3]s/current/key.pem}}], `+
		`validation_context: {trusted_ca: {filename: %[3]s/current/roots.pem}, match_typed_subject_alt_names: [{san_type: URI, matcher: {exact: %q}}]}}}}`,
		side, more, ca.IdentityDir(own), harness.AppID(peer))
}
