package server

import (
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

const probeTimeout = time.Second

// refuses reports whether every address at which proxies would reach an instance refuses a connection.
// It sends nothing, and never dials an address that may not be an endpoint.
func (n *node) refuses(key registry.Key) bool {
	addresses := n.catalog.Addresses(key)
	for _, address := range addresses {
		conn, err := net.DialTimeout("tcp", address.String(), probeTimeout)
		if err == nil {
			_ = conn.Close() // nothing was sent
		}
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return false
		}
	}
	return len(addresses) > 0
}
