package dns

import (
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// maxNameLength counts the final dot.
const maxNameLength = 254

// records are one service's answers, made once so that a query reads no more of them than it sends.
type records struct {
	node
	grpcTargets []target
	// hosts has each endpoint's address by its label. Suspects stay, for clients that hold an earlier SRV answer.
	hosts map[string]netip.Addr
}

// target is an SRV record.
type target struct {
	host   string
	addr   netip.AddrPort
	weight uint16
}

var dashes = strings.NewReplacer(".", "-", ":", "-")

func newRecords(service string, endpoints []snapshot.Endpoint) *records {
	// A DNS client cannot check a suspect as Envoy does, so it gets them only if there is nothing else.
	anySound := slices.ContainsFunc(endpoints, func(e snapshot.Endpoint) bool { return !e.Suspect })
	var heaviest uint32
	for _, e := range endpoints {
		heaviest = max(heaviest, e.Weight)
	}
	divisor := (heaviest-1)/math.MaxUint16 + 1

	r := &records{hosts: make(map[string]netip.Addr, len(endpoints))}
	listed, listedForGRPC := map[netip.Addr]bool{}, map[netip.AddrPort]bool{}
	for _, e := range endpoints {
		label := dashes.Replace(e.IP.StringExpanded())
		if r.hosts[label] = e.IP; e.Suspect && anySound {
			continue
		}
		if !listed[e.IP] {
			listed[e.IP] = true
			r.add(e.IP)
		}
		t := target{label + "." + service + "." + origin, e.Addr(), uint16(max(e.Weight/divisor, 1))}
		if len(t.host) > maxNameLength {
			continue
		}
		r.targets = append(r.targets, t)
		if t.addr = netip.AddrPortFrom(e.IP, e.GRPCPort); !listedForGRPC[t.addr] {
			listedForGRPC[t.addr], r.grpcTargets = true, append(r.grpcTargets, t)
		}
	}
	// Endpoints come sorted by address, and a sample of neighbours would often be all in one zone.
	shuffle(r.v4)
	shuffle(r.v6)
	shuffle(r.targets)
	shuffle(r.grpcTargets)
	return r
}
