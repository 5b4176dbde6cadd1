package server

import (
	"fmt"
	"net/http"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// gateWaitInCluster is how long a proxy waits at a node that is still syncing before it is sent to try the next.
const gateWaitInCluster = 5 * time.Second

// peerTransport calls other servers with the node's peer-ca, peer-cert and peer-key.
func (n *node) peerTransport() (http.RoundTripper, error) {
	transport, err := n.settings.PeerTLS().Transport()
	if err != nil {
		return nil, err
	}
	n.closers = append(n.closers, transport.CloseIdleConnections)
	return transport, nil
}

// otherServers returns clients of the node's peers or of the servers that it mirrors, and the transport they share.
func (n *node) otherServers(urls []string) ([]*client.Client, http.RoundTripper, error) {
	transport, err := n.peerTransport()
	if err != nil {
		return nil, nil, err
	}
	servers, err := client.NewAll(urls, transport)
	if err != nil || n.settings.PeerPasswordFile == "" {
		return servers, transport, err
	}
	password, err := client.ReadSecret(n.settings.PeerPasswordFile)
	if err != nil {
		return nil, nil, fmt.Errorf("--peer-password-file: %w", err)
	}
	for _, server := range servers {
		server.DefaultPassword(password)
	}
	return servers, transport, nil
}

func memberOf(health client.Health, foreign bool, transport http.RoundTripper) admin.Member {
	return admin.Member{
		URL: health.Server.Root(), User: health.Server.User(), Transport: transport,
		Foreign: foreign, Problem: health.Problem, LastContact: health.LastContact,
	}
}
