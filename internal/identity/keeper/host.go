package keeper

import (
	"net"
	"net/netip"
	"os"
	"slices"
)

// HostAddresses returns this host's loopback and unicast addresses, with those that other hosts can reach first.
func HostAddresses() []netip.Addr {
	var reachable, loopback []netip.Addr
	networks, _ := net.InterfaceAddrs() // without them there is no address
	for _, network := range networks {
		switch prefix, _ := netip.ParsePrefix(network.String()); {
		case prefix.Addr().IsGlobalUnicast():
			reachable = append(reachable, prefix.Addr())
		case prefix.Addr().IsLoopback():
			loopback = append(loopback, prefix.Addr())
		}
	}
	return slices.Concat(reachable, loopback)
}

// HostName has an address in it too, since cloned machines often share a name.
func HostName() string {
	name, _ := os.Hostname()
	if addresses := HostAddresses(); len(addresses) > 0 && !addresses[0].IsLoopback() {
		return name + "[" + addresses[0].String() + "]"
	}
	return name
}
