package dns

import (
	"strings"
	"testing"

	"github.com/miekg/dns"
)

func FuzzAReplyFitsAndAnswersOnlyWhatWasAsked(f *testing.F) {
	for _, name := range []string{"Orders.", "_grpc._tcp.orders.", "127-1-0-1.orders.", "b.", `a\.b.`, `orders\.`, ""} {
		for _, kind := range []uint16{dns.TypeA, dns.TypeSRV} {
			wire, err := question(name+origin, kind).Pack()
			must(f, err)
			f.Add(wire)
		}
	}
	server := newFixture(f)
	server.put(append(many("orders", 60), instance("a.b", "[::1]:80"))...)
	f.Fuzz(func(t *testing.T, wire []byte) {
		var query, reply dns.Msg
		if query.Unpack(wire) != nil {
			return
		}
		sent, err := server.reply(&query, dns.MinMsgSize).Pack()
		must(t, err)
		must(t, reply.Unpack(sent))
		if len(sent) > dns.MinMsgSize || reply.Id != query.Id || !reply.Response {
			t.Fatalf("the reply takes %d bytes:\n%v", len(sent), &reply)
		}
		for _, record := range reply.Answer {
			name := query.Question[0].Name
			lower := "." + strings.ToLower(name)
			if record.Header().Name != name || lower != "."+origin && !strings.HasSuffix(lower, ".orders."+origin) && !strings.HasSuffix(lower, "b."+origin) {
				t.Fatalf("%s is answered with %v", name, record)
			}
		}
	})
}
