package dns

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/rollcall-mesh/rollcall/internal/workload"
)

func TestNames(t *testing.T) {
	f := newFixture(t).listen()
	gone, long := instance("gone", "127.0.0.9:80"), strings.Repeat("a123456789.", 21)+"x"
	f.put(
		instance("orders", "127.0.0.1:80", "weight", "3", "gRPC_port", "90"), instance("orders", "127.0.0.1:81", "gRPC_port", "90"),
		instance("orders", "[::1]:80"), instance("order_api.eu.v2", "127.0.0.2:80"), gone, instance(long, "127.0.0.3:80"),
		instance("heavy", "127.0.0.4:80", "weight", "200000"), instance("heavy", "127.0.0.5:80", "weight", "100000"), instance("heavy", "127.0.0.6:80"),
		instance("_http._tcp.orders", "127.0.0.7:80"),
	)
	f.changed(workload.Change{Key: gone.Key})
	f.put()

	const v4, v6 = "127-0-0-1.orders." + origin, "0000-0000-0000-0000-0000-0000-0000-0001.orders." + origin
	const srv = "0 1 80 " + v6 + ", 0 1 81 " + v4 + ", 0 3 80 " + v4
	for _, c := range []struct {
		name string
		kind uint16
		want string
	}{
		{"orders." + origin, dns.TypeA, "127.0.0.1"},
		{"oRdErS.RollCall.INTERNAL.", dns.TypeA, "127.0.0.1"},
		{"orders." + origin, dns.TypeAAAA, "::1"},
		{"orders." + origin, dns.TypeSRV, srv},
		{"_HTTP._TCP.orders." + origin, dns.TypeSRV, srv},
		{"_postgresql._tcp.orders." + origin, dns.TypeSRV, srv},
		{"_grpc._tcp.orders." + origin, dns.TypeSRV, "0 1 80 " + v6 + ", 0 3 90 " + v4},
		{"heavy." + origin, dns.TypeSRV, "0 1 80 127-0-0-6.heavy." + origin + ", 0 25000 80 127-0-0-5.heavy." + origin + ", 0 50000 80 127-0-0-4.heavy." + origin},
		{v4, dns.TypeA, "127.0.0.1"},
		{v6, dns.TypeAAAA, "::1"},
		{"order_api.eu.v2." + origin, dns.TypeA, "127.0.0.2"},
		{long + "." + origin, dns.TypeA, "127.0.0.3"},
		{origin, dns.TypeSOA, origin + " hostmaster." + origin + " 1 3600 600 86400 2"},
		{"orders." + origin, dns.TypeANY, `"RFC8482" ""`},

		{"order_api.eu.v2." + origin, dns.TypeAAAA, "NOERROR"},
		{"orders." + origin, dns.TypeTXT, "NOERROR"},
		{"orders." + origin, dns.TypeSOA, "NOERROR"},
		{"gone." + origin, dns.TypeA, "NOERROR"},
		{v4, dns.TypeAAAA, "NOERROR"},
		{"eu.v2." + origin, dns.TypeA, "NOERROR"},
		{"v2." + origin, dns.TypeA, "NOERROR"},
		{"_tcp.heavy." + origin, dns.TypeA, "NOERROR"},
		{"_http._tcp.orders." + origin, dns.TypeA, "NOERROR"},
		{long + "." + origin, dns.TypeSRV, "NOERROR"},
		{origin, dns.TypeA, "NOERROR"},

		{"nothing." + origin, dns.TypeA, "NXDOMAIN"},
		{"127-0-0-2.orders." + origin, dns.TypeA, "NXDOMAIN"},
		{"_grpclb._tcp.orders." + origin, dns.TypeSRV, "NXDOMAIN"},
		{"_http._tcp.nothing." + origin, dns.TypeSRV, "NXDOMAIN"},
		{`order_api\.eu.v2.` + origin, dns.TypeA, "NXDOMAIN"},

		{"orders.", dns.TypeA, "REFUSED"},
		{".", dns.TypeNS, "REFUSED"},
		{"orders.not" + origin, dns.TypeA, "REFUSED"},
		{`orders\.` + origin, dns.TypeA, "REFUSED"},
		{origin, dns.TypeAXFR, "REFUSED"},
	} {
		f.expect(c.name, c.kind, c.want)
	}
	if reply, _ := f.exchange("udp", question("orders."+origin, dns.TypeSRV)); len(reply.Extra) != 2 {
		t.Errorf("want each target's address once:\n%v", reply)
	}
}

func TestSuspectsAreALastResort(t *testing.T) {
	f := newFixture(t).listen()
	f.put(instance("orders", "127.0.0.1:80"), instance("orders", "127.0.0.2:80"))
	f.expect("orders."+origin, dns.TypeA, "127.0.0.1, 127.0.0.2")
	f.put(suspect(instance("orders", "127.0.0.1:80")))
	f.expect("orders."+origin, dns.TypeA, "127.0.0.2")
	f.expect("orders."+origin, dns.TypeSRV, "0 1 80 127-0-0-2.orders."+origin)
	f.expect("127-0-0-1.orders."+origin, dns.TypeA, "127.0.0.1")
	f.put(suspect(instance("orders", "127.0.0.2:80")))
	f.expect("orders."+origin, dns.TypeA, "127.0.0.1, 127.0.0.2")
}

func TestNothingIsAnsweredOrDeniedWhileWithheld(t *testing.T) {
	f := newFixture(t).listen()
	f.put(instance("orders", "127.0.0.1:80"))
	f.warming.Store(true)
	f.expect("orders."+origin, dns.TypeA, "SERVFAIL")
	f.expect("nothing."+origin, dns.TypeA, "SERVFAIL")
	f.warming.Store(false)
	f.narrowed.Store(true)
	f.expect("orders."+origin, dns.TypeA, "REFUSED")
}

func TestOddQueries(t *testing.T) {
	f := newFixture(t).listen()
	for want, spoil := range map[int]func(*dns.Msg){
		dns.RcodeBadVers:        func(m *dns.Msg) { m.SetEdns0(1232, false).IsEdns0().SetVersion(1) },
		dns.RcodeNotImplemented: func(m *dns.Msg) { m.Opcode = dns.OpcodeNotify },
		dns.RcodeRefused:        func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS },
		dns.RcodeFormatError:    func(m *dns.Msg) { m.Question = nil },
	} {
		query := question(origin, dns.TypeSOA)
		spoil(query)
		if reply, _ := f.exchange("udp", query); reply.Rcode != want {
			t.Errorf("want code %d:\n%v", want, reply)
		}
	}
	// The library passes on a header that promises a question and has none.
	if reply := f.reply(new(dns.Msg), dns.MinMsgSize); reply.Rcode != dns.RcodeFormatError {
		t.Errorf("no question:\n%v", reply)
	}
}

func TestLargeServices(t *testing.T) {
	f := newFixture(t).listen()
	f.put(many("large", 5000)...)
	for _, kind := range []uint16{dns.TypeA, dns.TypeSRV} {
		for _, c := range []struct {
			network     string
			edns, limit int
		}{{"udp", 0, 512}, {"udp", 100, 512}, {"udp", 800, 800}, {"udp", 4096, 1232}, {"tcp", 0, 65535}} {
			query := question("Large."+origin, kind)
			if c.edns > 0 {
				query.SetEdns0(uint16(c.edns), false)
			}
			reply, size := f.exchange(c.network, query)
			if size > c.limit || size < c.limit-60 || reply.Truncated != (c.network == "udp") || (reply.IsEdns0() != nil) != (c.edns > 0) {
				t.Errorf("type %d, %+v: %d bytes, %d answers, truncated %v", kind, c, size, len(reply.Answer), reply.Truncated)
			}
		}
	}
	seen := map[string]bool{}
	for range 40 { // each leaves out an address with a chance of 18%
		for _, record := range f.reply(question("large."+origin, dns.TypeA), dns.MaxMsgSize).Answer {
			seen[string(record.(*dns.A).A)] = true
		}
	}
	if len(seen) != 5000 {
		t.Errorf("only %d addresses were ever given", len(seen))
	}
}

func TestALargeServiceIsReadAgainOnlyAfterAPause(t *testing.T) {
	f := newFixture(t)
	f.put(many("large", 1000)...)
	synctest.Test(t, func(t *testing.T) {
		first := f.zone.records("large")
		f.put(instance("large", "127.0.0.1:80"))
		if f.zone.records("large") != first {
			t.Error("it was read again at once")
		}
		time.Sleep(10 * time.Millisecond)
		second := f.zone.records("large")
		time.Sleep(time.Second)
		if len(second.v4) != 1001 || f.zone.records("large") != second {
			t.Errorf("it has %d addresses, or was read again with no change", len(second.v4))
		}
	})
}

func TestAdditionalRecordsGoWithoutTruncation(t *testing.T) {
	f := newFixture(t).listen()
	f.put(many("orders", 8)...)
	if reply, _ := f.exchange("udp", question("orders."+origin, dns.TypeSRV)); reply.Truncated || len(reply.Answer) != 8 || len(reply.Extra) == 8 {
		t.Errorf("want all answers and some additions:\n%v", reply)
	}
}

func TestEveryOrderIsGiven(t *testing.T) {
	f := newFixture(t)
	f.put(many("orders", 3)...)
	orders := map[string]bool{}
	for range 300 {
		orders[fmt.Sprint(f.reply(question("orders."+origin, dns.TypeA), dns.MinMsgSize).Answer)] = true
	}
	if len(orders) != 6 {
		t.Errorf("%d orders of 6", len(orders))
	}
}

// sink stands in for a UDP client, so that it can have any address and nothing is sent.
type sink struct {
	dns.ResponseWriter
	from net.UDPAddr
	last *dns.Msg
	sent int
}

func (s *sink) RemoteAddr() net.Addr { return &s.from }

func (s *sink) WriteMsg(reply *dns.Msg) error {
	wire, err := reply.Pack()
	s.last, s.sent = reply, s.sent+len(wire)
	return err
}

func TestAnswersToOneNetworkOutweighItsQueriesByLittle(t *testing.T) {
	f := newFixture(t)
	f.put(many("orders", 70)...)
	synctest.Test(t, func(t *testing.T) {
		query, victim := question("orders."+origin, dns.TypeA).SetEdns0(4096, false), &sink{}
		const queries = 1000
		for i := range queries {
			victim.from.IP = net.IPv4(192, 0, 2, byte(i))
			f.serveUDP(victim, query)
		}
		if excess := victim.sent - queries*query.Len(); excess > excessPerSecond || excess < excessPerSecond/2 || !victim.last.Truncated {
			t.Errorf("an excess of %d bytes, and last:\n%v", excess, victim.last)
		}
		time.Sleep(time.Second)
		if f.serveUDP(victim, query); len(victim.last.Answer) != 70 {
			t.Errorf("a second later:\n%v", victim.last)
		}
	})
}

func TestAClientThatSendsNothingIsDropped(t *testing.T) {
	t.Parallel()
	conn, err := net.Dial("tcp", newFixture(t).listen().tcp)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}

func TestAClientThatReadsNothingIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, _ := net.Pipe()
		if _, err := (timedConn{ours}).Write([]byte("answer")); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error(err)
		}
	})
}

// BenchmarkQuery times a UDP answer from the query to its bytes. A large service fills the answer.
func BenchmarkQuery(b *testing.B) {
	for _, size := range []struct{ instances, otherServices int }{{3, 0}, {3, 20_000}, {100, 0}, {20_000, 0}} {
		f := newFixture(b)
		all := many("orders", size.instances)
		for i := range size.otherServices {
			all = append(all, instance(fmt.Sprint("other-", i), fmt.Sprint("127.0.0.1:", 1+i)))
		}
		f.put(all...)
		for _, kind := range []uint16{dns.TypeA, dns.TypeSRV} {
			b.Run(fmt.Sprintf("%s/instances=%d/services=%d", dns.TypeToString[kind], size.instances, 1+size.otherServices), func(b *testing.B) {
				query, client := question("orders."+origin, kind).SetEdns0(maxUDPSize, false), &sink{from: net.UDPAddr{IP: net.IPv6loopback}}
				f.serveUDP(client, query) // the first after a change reads every endpoint
				b.ReportAllocs()
				for b.Loop() {
					f.serveUDP(client, query)
				}
			})
		}
	}
}

// BenchmarkFirstQueryAfterAChange times the one step that grows with a service.
func BenchmarkFirstQueryAfterAChange(b *testing.B) {
	f := newFixture(b)
	f.put(many("orders", 20_000)...)
	endpoints, _ := f.catalog.Endpoints("orders")
	for b.Loop() {
		newRecords("orders", endpoints)
	}
}
