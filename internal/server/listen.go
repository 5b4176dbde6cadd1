package server

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// listen binds every port before anything is opened or changed, so that a busy port leaves no trace.
func (n *node) listen() (err error) {
	if n.eurekaListener, err = n.bind("Eureka", "--eureka-addr", n.settings.EurekaAddr); err != nil {
		return err
	}
	if n.xdsListener, err = n.bind("xDS", "--xds-addr", n.settings.XDSAddr); err != nil {
		return err
	}
	return n.listenDNS()
}

func (n *node) bind(what, flag, addr string) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, bindError(what, flag, addr, err)
	}
	n.onClose(func() { _ = listener.Close() })
	return listener, nil
}

func bindError(what, flag, addr string, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot serve %s on %s: address already in use; stop what holds it, or choose another with %s", what, addr, flag)
	}
	return fmt.Errorf("cannot serve %s; check %s: %w", what, flag, err)
}

// onLoopback reports whether only this machine can reach the node.
func (n *node) onLoopback() bool {
	for _, listener := range []net.Listener{n.eurekaListener, n.xdsListener, n.dnsListener} {
		if listener != nil && !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
			return false
		}
	}
	return true
}
