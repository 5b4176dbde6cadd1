package config

import (
	"time"

	"github.com/rollcall-mesh/rollcall/registry/eureka/serviceurl"
)

// PeerSettings join a node to other Eureka servers, as their peer or their mirror.
type PeerSettings struct {
	Peer                    []string      `yaml:"peer" help:"Eureka URL of a node to replicate with; every node can take the same list"`
	PeerWait                time.Duration `yaml:"peer-wait" help:"how long a starting node waits for peers that do not answer before it goes on without them (default 10s)"`
	Mirror                  []string      `yaml:"mirror" help:"Eureka URL of a server to follow without changing it; give several of one cluster to fail over"`
	MirrorInterval          time.Duration `yaml:"mirror-interval" help:"how often a mirror asks for changes (default 1s)"`
	MirrorReconcileInterval time.Duration `yaml:"mirror-reconcile-interval" help:"how often a mirror fetches everything, to find changes that it missed (default 1m)"`
	PeerPasswordFile        string        `yaml:"peer-password-file" path:"true" help:"file with the password or token for each peer or mirror URL that has a user but no password"`
	PeerCA                  string        `yaml:"peer-ca" path:"true" help:"CA file that verifies other nodes and a mirrored server (default: the system's)"`
	PeerCert                string        `yaml:"peer-cert" path:"true" help:"client certificate file to show them"`
	PeerKey                 string        `yaml:"peer-key" path:"true" help:"key file for peer-cert"`
}

func (s Settings) validatePeers(report func(message string, path ...string)) {
	checkURLs := func(key string, urls []string) {
		if _, err := serviceurl.ParseAll(urls); len(urls) > 0 && err != nil {
			report(err.Error(), key)
		}
	}
	checkURLs("peer", s.Peer)
	checkURLs("mirror", s.Mirror)
	if len(s.Mirror) > 0 && len(s.Peer)+len(s.Etcd) > 0 {
		report("cannot be combined with peer or etcd: a mirror holds only what the mirrored server does", "mirror")
	}
	if (s.PeerCert == "") != (s.PeerKey == "") {
		report("and peer-key go together", "peer-cert")
	}
}
