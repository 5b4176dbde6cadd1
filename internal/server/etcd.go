package server

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry/backend/etcd"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// openEtcd keeps the registry in etcd. It loads in the background, so a node can start while etcd is down.
func (n *node) openEtcd() (fill func() error, err error) {
	transport, err := n.peerTransport()
	if err != nil {
		return nil, err
	}
	s := n.settings
	options := etcd.Options{
		Connection: etcdConnection(s.EtcdSettings), Prefix: s.EtcdPrefix,
		Name: n.name, URL: n.advertisedURL(), Transport: transport, Log: n.log,
	}
	if !s.EtcdNoCompaction {
		options.History = cmp.Or(s.EtcdHistory, etcd.DefaultHistory)
	}
	fleet, err := etcd.New(options)
	if err != nil {
		return nil, err
	}
	fleet.Configure(&n.registryOptions)
	n.loaded, n.xdsOptions.MaxGateWait = fleet.Loaded(), gateWaitInCluster
	n.eurekaOptions.ServedUntil = time.Now()
	n.catchUpBefore(catchUpWith(fleet))
	n.adminOptions.Key = fleet.Key()
	n.adminOptions.Cluster = func() admin.Cluster { return describeFleet(fleet.Status(), transport) }
	n.mux.HandleFunc("GET "+etcd.HeartbeatsPath, fleet.ServeHeartbeats)
	return func() error {
		fleet.Attach(n.registry)
		n.tasks = append(n.tasks, fleet.Run)
		n.withholdUntilComplete(fleet)
		return nil
	}, nil
}

func etcdConnection(s config.EtcdSettings) etcd.Connection {
	connection := etcd.Connection{Endpoints: s.EtcdEndpoints(), User: s.EtcdUser}
	if strings.HasPrefix(connection.Endpoints[0], "https:") {
		connection.TLS = func() (*tls.Config, error) {
			transport, err := s.EtcdTLS().Transport()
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

// catchUpWith makes a request see what other nodes have acknowledged.
func catchUpWith(fleet *etcd.Fleet) func(*http.Request, eureka.Need) error {
	// A 404 would make a client register with a node that the fleet cannot see. This sends it to another.
	notLoaded := &eureka.Refusal{Status: http.StatusServiceUnavailable, Message: waitingForEtcd}
	return func(r *http.Request, need eureka.Need) error {
		if need.Action != eureka.Read && need.Stored == nil && !wait.Closed(fleet.Loaded()) {
			return notLoaded
		}
		fleet.CatchUp(r.Context())
		return nil
	}
}

func describeFleet(status etcd.Status, transport http.RoundTripper) admin.Cluster {
	cluster := admin.Cluster{Mode: admin.Etcd, Problem: status.Problem, SyncedAt: status.SyncedAt}
	for _, member := range status.Members {
		cluster.Members = append(cluster.Members, admin.Member{
			Name: member.Name, URL: member.URL, Key: member.Key, Transport: transport,
			Problem: member.Problem, LastContact: member.LastContact,
		})
	}
	return cluster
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
