package dns

import (
	"math/rand/v2"
	"net/netip"

	"github.com/miekg/dns"
)

// ttl is in seconds, for answers and denials alike. It is well within the agent's default drain.
const ttl = 2

// The least that a record takes, with its name compressed. An SRV record's target comes on top.
const (
	minAddressSize = 16
	minSRVSize     = 18
)

// reply answers a query in at most size bytes. It is marked as truncated if answers were left out.
func (s *Server) reply(query *dns.Msg, size int) *dns.Msg {
	reply := emptyReply(query)
	if reply.Rcode = s.refusal(query); reply.Rcode != dns.RcodeSuccess {
		return reply
	}
	reply.Authoritative = true
	question := query.Question[0]
	if found, exists := s.zone.find(question.Name); exists {
		reply.Answer, reply.Extra = answer(question, found, size, reply.Extra)
	} else {
		reply.Rcode = dns.RcodeNameError
	}
	answers := len(reply.Answer)
	if answers == 0 {
		reply.Ns = []dns.RR{soa(origin)} // tells resolvers how long to remember the denial
	}
	reply.Truncate(size)
	// Truncate also sets the flag for additional records, which a client can do without.
	reply.Truncated, reply.Compress = len(reply.Answer) < answers, true
	return reply
}

func emptyReply(query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	if edns := query.IsEdns0(); edns != nil {
		reply.SetEdns0(maxUDPSize, edns.Do())
	}
	return reply
}

// refusal returns the code for a query that gets no answer, and otherwise RcodeSuccess.
func (s *Server) refusal(query *dns.Msg) int {
	if len(query.Question) != 1 {
		return dns.RcodeFormatError
	}
	switch question, edns := query.Question[0], query.IsEdns0(); {
	case query.Opcode != dns.OpcodeQuery:
		return dns.RcodeNotImplemented
	case edns != nil && edns.Version() != 0:
		return dns.RcodeBadVers
	case !s.opts.Allowed(), question.Qclass != dns.ClassINET, !dns.IsSubDomain(origin, question.Name),
		question.Qtype == dns.TypeAXFR, question.Qtype == dns.TypeIXFR:
		return dns.RcodeRefused
	case !s.opts.Ready():
		return dns.RcodeServerFailure // resolvers try their next server, or keep what they have
	default:
		return dns.RcodeSuccess
	}
}

// answer returns a name's records of one type, a few more than fit in size at most, and appends to the additional
// ones. They repeat the name as it was asked, since some resolvers check its letter case.
func answer(question dns.Question, found node, size int, extra []dns.RR) (answers, _ []dns.RR) {
	switch name := question.Name; question.Qtype {
	case dns.TypeA, dns.TypeAAAA:
		ips := found.v4
		if question.Qtype == dns.TypeAAAA {
			ips = found.v6
		}
		for _, ip := range sample(ips, size/minAddressSize) {
			answers = append(answers, addressRecord(name, ip))
		}
	case dns.TypeSRV:
		listed := map[netip.Addr]bool{}
		for _, t := range sample(found.targets, size/(minSRVSize+len(origin))) {
			answers = append(answers, &dns.SRV{Hdr: header(name, dns.TypeSRV), Weight: t.weight, Port: t.addr.Port(), Target: t.host})
			if ip := t.addr.Addr(); !listed[ip] {
				listed[ip], extra = true, append(extra, addressRecord(t.host, ip))
			}
		}
	case dns.TypeSOA:
		if found.apex {
			answers = []dns.RR{soa(name)}
		}
	case dns.TypeANY: // the small answer that RFC 8482 suggests
		answers = []dns.RR{&dns.HINFO{Hdr: header(name, dns.TypeHINFO), Cpu: "RFC8482"}}
	}
	return answers, extra
}

// sample returns up to most items in random order, each as likely as any other, at a cost that depends on most alone.
func sample[T any](all []T, most int) []T {
	if len(all) == 0 {
		return nil
	}
	some, start := make([]T, min(most, len(all))), rand.IntN(len(all))
	copy(some[copy(some, all[start:]):], all)
	shuffle(some)
	return some
}

func shuffle[T any](items []T) {
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}

func addressRecord(name string, ip netip.Addr) dns.RR {
	if ip.Is4() {
		return &dns.A{Hdr: header(name, dns.TypeA), A: ip.AsSlice()}
	}
	return &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: ip.AsSlice()}
}

// soa has a fixed serial and timers, since the zone is never transferred.
func soa(name string) dns.RR {
	return &dns.SOA{
		Hdr: header(name, dns.TypeSOA), Ns: origin, Mbox: "hostmaster." + origin,
		Serial: 1, Refresh: 3600, Retry: 600, Expire: 86400, Minttl: ttl,
	}
}
