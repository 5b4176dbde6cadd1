package server

import (
	"context"
	"net"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/dns"
)

// listenDNS binds UDP and TCP on one port, if DNS is asked for.
func (n *node) listenDNS() (err error) {
	if n.settings.DNSAddr == "" {
		return nil
	}
	if n.dnsListener, err = n.bind("DNS", "--dns-addr", n.settings.DNSAddr); err != nil {
		return err
	}
	if n.dnsPackets, err = net.ListenPacket("udp", n.dnsListener.Addr().String()); err != nil {
		return bindError("DNS", "--dns-addr", n.settings.DNSAddr, err)
	}
	n.onClose(func() { _ = n.dnsPackets.Close() })
	return nil
}

func (n *node) serveDNS() {
	if n.dnsListener == nil {
		return
	}
	server := dns.New(dns.Options{
		Catalog: n.catalog, Ready: n.gate.Ready,
		Allowed: func() bool { return n.guard.CheckDNS(n.settings.DNSAddr) == nil },
	})
	n.servers = append(n.servers, func(ctx context.Context) error {
		n.log.Info("serving DNS", zap.Stringer("dns", n.dnsListener.Addr()))
		return server.Serve(ctx, n.dnsPackets, n.guard.DNSListener(n.dnsListener))
	})
}
