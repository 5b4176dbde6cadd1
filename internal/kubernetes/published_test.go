package kubernetes

import (
	"net/netip"
	"testing"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

func TestOneMoreEndpointRewritesOneSlice(t *testing.T) {
	at := func(ip netip.Addr, port uint16) snapshot.Endpoint {
		return snapshot.Endpoint{Candidate: &snapshot.Candidate{Port: port}, IP: ip}
	}
	endpoints := []snapshot.Endpoint{at(netip.MustParseAddr("127.0.0.1"), 80), at(netip.MustParseAddr("2001:db8::1"), 80), at(netip.MustParseAddr("10.0.0.1"), 81)}
	for ip := netip.MustParseAddr("10.1.0.0"); len(endpoints) < 16_000; ip = ip.Next() {
		endpoints = append(endpoints, at(ip, 80))
	}
	s := publishedService("orders", "rollcall", 80)
	before, _ := publishedSlices(s, endpoints[:len(endpoints)-1])
	after, refused := publishedSlices(s, endpoints)
	total, changed := refused, 0
	for name, slice := range after {
		if total += len(slice.Endpoints); len(slice.Endpoints) > 1000 {
			t.Errorf("%s has %d endpoints", name, len(slice.Endpoints))
		}
		if !before[name].holds(slice) {
			changed++
		}
	}
	if refused != 1 || total != len(endpoints) || changed != 1 || after["orders.rollcall-v6-80-0"] == nil || after["orders.rollcall-v4-81-0"] == nil {
		t.Errorf("%d endpoints in %d slices, %d refused, %d slices changed", total, len(after), refused, changed)
	}
}
