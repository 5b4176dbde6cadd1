package server

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/backend/etcd"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// openEtcd also returns the key that the node publishes there.
func (n *node) openEtcd() (_ registry.Backend, key string, err error) {
	s := n.settings
	options := etcd.Options{
		Connection: etcdConnection(s.EtcdSettings), Prefix: s.EtcdPrefix,
		Name: n.name, URL: n.advertisedURL(), Transport: n.others, OnReload: n.rewriteKept, Log: n.log,
	}
	if !s.EtcdNoCompaction {
		options.History = cmp.Or(s.EtcdHistory, etcd.DefaultHistory)
	}
	fleet, err := etcd.New(options)
	if err != nil {
		return nil, "", err
	}
	n.mux.HandleFunc("GET "+etcd.HeartbeatsPath, fleet.ServeHeartbeats)
	return &etcd.Backend{Fleet: fleet}, fleet.Key(), nil
}

func etcdConnection(s config.EtcdSettings) etcd.Connection {
	connection := etcd.Connection{Endpoints: s.EtcdEndpoints(), User: s.EtcdUser}
	if strings.HasPrefix(connection.Endpoints[0], "https:") {
		connection.TLS = func() (*tls.Config, error) {
			transport, err := client.TLSFiles{CA: s.EtcdCA, Cert: s.EtcdCert, Key: s.EtcdKey, FlagPrefix: "--etcd-"}.Transport()
			if err != nil {
				return nil, err
			}
			return transport.TLSClientConfig, nil
		}
	}
	if s.EtcdPasswordFile != "" {
		connection.Password = func() (string, error) {
			password, err := client.ReadSecret(s.EtcdPasswordFile)
			if err != nil {
				return "", fmt.Errorf("--etcd-password-file: %w", err)
			}
			return password, nil
		}
	}
	return connection
}

// advertisedURL defaults to the host name with TLS, which a certificate is likelier to hold than an address,
// and otherwise to an address, since a container's name seldom resolves outside it.
func (n *node) advertisedURL() string {
	if given := n.settings.AdvertiseURL; given != "" {
		return strings.TrimRight(given, "/")
	}
	bound := n.eurekaListener.Addr().(*net.TCPAddr)
	scheme := "http://"
	host, _, _ := net.SplitHostPort(n.settings.EurekaAddr)
	if bound.IP.IsUnspecified() {
		host, _ = os.Hostname()
	}
	if n.settings.TLSCert != "" {
		scheme = "https://"
	} else if bound.IP.IsUnspecified() {
		host = cmp.Or(interfaceIP(), host)
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(bound.Port))
}

// interfaceIP returns this machine's first address that others can reach, if it has one.
func interfaceIP() string {
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if network, ok := addr.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			return network.IP.String()
		}
	}
	return ""
}
