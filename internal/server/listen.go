package server

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// listen binds both ports before anything is opened or changed, so that a busy port leaves no trace.
func (n *node) listen() (err error) {
	if n.eurekaListener, err = n.bind("Eureka", "--eureka-addr", n.settings.EurekaAddr); err != nil {
		return err
	}
	n.xdsListener, err = n.bind("xDS", "--xds-addr", n.settings.XDSAddr)
	return err
}

func (n *node) bind(what, flag, addr string) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot serve %s on %s: address already in use; stop what holds it, or choose another with %s", what, addr, flag)
	} else if err != nil {
		return nil, fmt.Errorf("cannot serve %s; check %s: %w", what, flag, err)
	}
	n.onClose(func() { _ = listener.Close() })
	return listener, nil
}

// onLoopback reports whether only this machine can reach the node.
func (n *node) onLoopback() bool {
	return n.eurekaListener.Addr().(*net.TCPAddr).IP.IsLoopback() && n.xdsListener.Addr().(*net.TCPAddr).IP.IsLoopback()
}
