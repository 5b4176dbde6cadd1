//go:build interop && linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// nameServer is a Rollcall that answers DNS queries.
type nameServer struct {
	*server
	addr string
}

func (b *bench) startNameServer(shape load.Shape) nameServer {
	addr := harness.FreeAddr(b)
	s := nameServer{b.fill(b.measured(b.newRollcall("--dns-addr", addr).Start()), shape), addr}
	// The catalog takes changes in order, so it has the rest once it has a later one.
	b.untilAnswered(s, s.Next())
	return s
}

// resolve asks for each name in turn on one connection, as a resolver with EDNS does.
func (b *bench) resolve(s nameServer, network string, kind uint16, names []string) (replies []*dns.Msg) {
	client := dns.Client{Net: network, Timeout: harness.Patience}
	conn, err := client.Dial(s.addr)
	harness.Must(b, err)
	defer conn.Close()
	for _, name := range names {
		reply, _, err := client.ExchangeWithConn(new(dns.Msg).SetQuestion(name+".rollcall.internal.", kind).SetEdns0(1232, false), conn)
		harness.Must(b, err)
		replies = append(replies, reply)
	}
	return replies
}

// untilAnswered is the time from a registration until a query finds the instance's own name.
func (b *bench) untilAnswered(s nameServer, change load.Change) float64 {
	request, name := change.Request(b), strings.ReplaceAll(change.IP, ".", "-")+"."+change.Service
	return timed(func() {
		s.Do(request)
		load.Poll(b, time.Millisecond, "an answer for "+name, func() bool { return len(b.resolve(s, "udp", dns.TypeA, []string{name})[0].Answer) > 0 })
	})
}

// cpuPerAnswer asks for each name once in a repeat. Every reply must have the code, and records if that is a success.
func (b *bench) cpuPerAnswer(s nameServer, network string, kind uint16, code int, names []string) report.Series {
	const perConnection = 100 // the server takes a few more
	askAll := func() {
		for batch := range slices.Chunk(names, perConnection) {
			for _, reply := range b.resolve(s, network, kind, batch) {
				if reply.Rcode != code || code == dns.RcodeSuccess && len(reply.Answer) == 0 {
					b.Fatalf("a wrong answer over %s: %v", network, reply)
				}
			}
		}
	}
	askAll()
	return b.repeat(func() float64 { return s.cpuUntilAsleep(askAll) / float64(len(names)) })
}

func (b *bench) dnsOfFleet() []figure {
	s := b.startNameServer(b.shape(18_000, 1500))
	defer s.Kill()
	b.settle(s.server)
	defer b.profile("dns-fleet", s.server)()
	var known, unknown []string
	for i := range b.count(6000) {
		known, unknown = append(known, s.Services[i%len(s.Services)]), append(unknown, fmt.Sprint("missing-", i))
	}
	const size = "DNS for 1,500 services: CPU per "
	return []figure{
		{size + "answer over UDP", notAtAll, b.cpuPerAnswer(s, "udp", dns.TypeA, dns.RcodeSuccess, known)},
		{size + "SRV answer over TCP", notAtAll, b.cpuPerAnswer(s, "tcp", dns.TypeSRV, dns.RcodeSuccess, known)},
		{size + "unknown name", notAtAll, b.cpuPerAnswer(s, "udp", dns.TypeA, dns.RcodeNameError, unknown)},
	}
}

func (b *bench) dnsOfLargeService() []figure {
	s := b.startNameServer(b.shape(3500, 1))
	defer s.Kill()
	b.settle(s.server)
	defer b.profile("dns-large-service", s.server)()
	const size = "DNS for one service of 3,500: "
	return []figure{
		{size + "CPU per answer over UDP", notAtAll, b.cpuPerAnswer(s, "udp", dns.TypeA, dns.RcodeSuccess, slices.Repeat(s.Services, b.count(4000)))},
		{size + "CPU per answer over TCP", inProportion, b.cpuPerAnswer(s, "tcp", dns.TypeA, dns.RcodeSuccess, slices.Repeat(s.Services, min(b.count(1000), 200)))},
		{size + "a registration, until it is answered", inProportion, b.repeat(func() float64 {
			b.settle(s.server)
			return b.untilAnswered(s, load.Change{Instance: s.NewInstance(s.Services[0])})
		})},
	}
}
