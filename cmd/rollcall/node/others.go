package node

import (
	"net/http"

	"github.com/rollcall-mesh/rollcall/cmd/rollcall/admin"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// otherServers returns clients of the node's peers or of the servers that it mirrors, and the transport they share.
func (n *node) otherServers(urls []string) ([]*client.Client, http.RoundTripper, error) {
	transport, err := n.settings.PeerTLS().Transport()
	if err != nil {
		return nil, nil, err
	}
	n.closers = append(n.closers, transport.CloseIdleConnections)
	servers, err := client.NewAll(urls, transport)
	return servers, transport, err
}

func memberOf(health client.Health, foreign bool, transport http.RoundTripper) admin.Member {
	return admin.Member{
		URL: health.Server.Root(), User: health.Server.User(), Transport: transport,
		Foreign: foreign, Problem: health.Problem, LastContact: health.LastContact,
	}
}
