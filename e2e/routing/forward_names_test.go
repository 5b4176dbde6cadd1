package routing

import (
	"net"
	"testing"

	"github.com/miekg/dns"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// resolvingToLoopback has Envoy ask only a DNS server of the test's, for which every name is 127.0.0.1.
func resolvingToLoopback(t *testing.T) func(harness.Object) {
	t.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	server := dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if question := query.Question[0]; question.Qtype == dns.TypeA {
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 60}
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
		}
		_ = w.WriteMsg(reply) // Envoy asks again
	})}
	go func() { _ = server.ActivateAndServe() }() // ends with Close
	ip, port := harness.SplitAddr(t, conn.LocalAddr().String())
	return func(root harness.Object) {
		root["typed_dns_resolver_config"] = harness.Object{"name": "envoy.network.dns_resolver.cares", "typed_config": harness.Object{
			"@type":     "type.googleapis.com/envoy.extensions.network.dns_resolver.cares.v3.CaresDnsResolverConfig",
			"resolvers": []any{harness.Object{"socket_address": harness.Object{"address": ip, "port_value": port}}},
		}}
	}
}

func TestNamesPassThroughByPattern(t *testing.T) {
	m := startMesh(t, "passthrough: {only: ['*.shop.test', exact.test]}")
	outside := harness.StartBackend(t, "outside")
	m.add("orders.shop.test", "inside", nil)
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{m.XDSAddr}, Edit: resolvingToLoopback(t)})
	for host, want := range map[string]string{
		"a.shop.test": "outside", "A.b.Shop.test.": "outside", "exact.test": "outside",
		"shop.test": "", "myshop.test": "", "a.exact.test": "", "a.shop.test.other.test": "",
		"orders.shop.test": "inside", "ORDERS.shop.test.": "inside",
	} {
		harness.Must(t, reaches(t, envoy, at(t, host, outside.Addr), want))
	}
	harness.Must(t, reaches(t, envoy, at(t, "a.shop.test", envoy.AdminAddr), ""))
}
