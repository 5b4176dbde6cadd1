package auth

import (
	"fmt"
	"net"
)

// mostDNSConnections is low, since most queries come over UDP and the other ports may use 80% of the open files.
const mostDNSConnections = 1024

// CheckDNS says why DNS may not be answered on an address, if so. A query carries no credentials, so beyond
// loopback it is an anonymous read. A reload can change the result.
func (g *Guard) CheckDNS(addr string) error {
	p := g.policy.Load()
	if IsLoopback(addr) || (len(p.byName) > 0 || g.opts.AllowAnonymous) && p.anonymous.has(Read) {
		return nil
	}
	return fmt.Errorf("--dns-addr %s can be reached from other hosts, and DNS queries carry no credentials. "+
		"Either configure credentials and add the read role to access.anonymous in the --config file, "+
		"or pass --allow-anonymous to let anyone who can connect read and change the registry", addr)
}

// DNSListener limits the connections to the DNS port.
func (g *Guard) DNSListener(listener net.Listener) net.Listener {
	limited := g.limit(&port{name: "dns"}, listener, "").(*limitedListener)
	limited.connections.Limit = min(limited.connections.Limit, int64(defaultMaxConnections()/4), mostDNSConnections)
	return limited
}
