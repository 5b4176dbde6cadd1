package dns

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// fixture is a server in front of a real catalog, for which it is the source of workloads.
type fixture struct {
	*Server
	tb                testing.TB
	catalog           *catalog.Catalog
	changed           func(workload.Change)
	warming, narrowed atomic.Bool
	udp, tcp          string
}

func (f *fixture) Watch(changed func(workload.Change)) func() {
	f.changed = changed
	return func() {}
}

func (f *fixture) Challenge(_, _ workload.Key) {}

func newFixture(tb testing.TB) *fixture {
	f := &fixture{tb: tb}
	f.catalog = catalog.New(catalog.Options{}, f)
	f.Server = New(Options{
		Catalog: f.catalog,
		Ready:   func() bool { return !f.warming.Load() }, Allowed: func() bool { return !f.narrowed.Load() },
	})
	return f
}

func (f *fixture) listen() *fixture {
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(f.tb, err)
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	must(f.tb, err)
	f.udp, f.tcp = udp.LocalAddr().String(), tcp.Addr().String()
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := f.Serve(f.tb.Context(), udp, tcp); err != nil {
			f.tb.Error(err)
		}
	})
	f.tb.Cleanup(serving.Wait)
	return f
}

func instance(service, addr string, labels ...string) *workload.Workload {
	at, pairs := netip.MustParseAddrPort(addr), map[string]string{}
	for pair := range slices.Chunk(labels, 2) {
		pairs[pair[0]] = pair[1]
	}
	return &workload.Workload{
		Key: workload.Key{App: service, ID: addr}, Services: []string{service}, Labels: workload.LabelsOf(pairs),
		Address: at.Addr().String(), Port: at.Port(), Up: true,
	}
}

func suspect(w *workload.Workload) *workload.Workload {
	w.Doubt = "its lease is silent"
	return w
}

func many(service string, count int) (all []*workload.Workload) {
	for i := range count {
		all = append(all, instance(service, fmt.Sprintf("127.%d.%d.%d:8080", 1+i>>16, i>>8&255, i&255)))
	}
	return all
}

func (f *fixture) put(workloads ...*workload.Workload) {
	for _, w := range workloads {
		f.changed(workload.Change{Key: w.Key, Workload: w})
	}
	f.catalog.Settle()
}

func question(name string, kind uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, kind) }

// exchange returns the reply and its size on the wire.
func (f *fixture) exchange(network string, query *dns.Msg) (*dns.Msg, int) {
	f.tb.Helper()
	conn, err := dns.Dial(network, map[string]string{"udp": f.udp, "tcp": f.tcp}[network])
	must(f.tb, err)
	defer conn.Close()
	must(f.tb, conn.WriteMsg(query))
	wire, reply := make([]byte, dns.MaxMsgSize), new(dns.Msg)
	size, err := conn.Read(wire)
	must(f.tb, err)
	must(f.tb, reply.Unpack(wire[:size]))
	return reply, size
}

// expect compares the answers' data, in any order, or else the reply's code, over both transports.
func (f *fixture) expect(name string, kind uint16, want string) {
	f.tb.Helper()
	for _, network := range []string{"udp", "tcp"} {
		reply, _ := f.exchange(network, question(name, kind))
		var data []string
		for _, record := range reply.Answer {
			data = append(data, strings.TrimPrefix(record.String(), record.Header().String()))
			if head := record.Header(); head.Name != name || head.Ttl != ttl {
				f.tb.Errorf("%s is answered with %v", name, record)
			}
		}
		slices.Sort(data)
		got := strings.Join(data, ", ")
		if got == "" {
			got = dns.RcodeToString[reply.Rcode]
		}
		if got != want {
			f.tb.Errorf("%s %s over %s: got %q, want %q", dns.TypeToString[kind], name, network, got, want)
		}
		denied := got == "NOERROR" || got == "NXDOMAIN"
		hasSOA := len(reply.Ns) == 1 && reply.Ns[0].(*dns.SOA).Minttl == ttl && reply.Ns[0].Header().Name == origin
		if denied != hasSOA || reply.Authoritative != (denied || data != nil) || reply.RecursionAvailable || reply.Truncated {
			f.tb.Errorf("wrong flags or authority:\n%v", reply)
		}
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
