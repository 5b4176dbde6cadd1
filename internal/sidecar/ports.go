package sidecar

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// portsToTry is how many sidecars one host can have without being told their ports.
const portsToTry = snapshot.AdminPorts

// reservation keeps other sidecars off a TCP port while Envoy is starting or restarting, and so is not listening.
// It is the UDP port of the same number, which the kernel frees however this process ends.
type reservation struct {
	netip.AddrPort
	lock *net.UDPConn
}

// reserve takes the first free one of so many ports from addr up. An error names the flag that chooses another.
func reserve(addr netip.AddrPort, tries int, flag string) (r reservation, err error) {
	for i := range tries {
		if r, err = reserveOne(netip.AddrPortFrom(addr.Addr(), addr.Port()+uint16(i))); err == nil {
			return r, nil
		} else if !errors.Is(err, syscall.EADDRINUSE) {
			return r, fmt.Errorf("%s: %w", flag, err)
		}
	}
	return r, fmt.Errorf("%s is in use, perhaps by another sidecar; stop that, or choose another port with %s", addr, flag)
}

func reserveOne(addr netip.AddrPort) (reservation, error) {
	lock, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return reservation{}, err
	}
	probe, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		lock.Close()
		return reservation{}, err
	}
	return reservation{addr, lock}, probe.Close()
}

func (r reservation) release() {
	if r.lock != nil {
		r.lock.Close()
	}
}
