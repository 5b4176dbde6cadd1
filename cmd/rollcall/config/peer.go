package config

import "time"

// PeerSettings join a node to other Eureka servers, as their peer or their mirror.
type PeerSettings struct {
	Peer           []string      `yaml:"peer" help:"Eureka URL of a node to replicate with; every node can take the same list"`
	Mirror         []string      `yaml:"mirror" help:"Eureka URL of a server to follow without changing it; give several of one cluster to fail over"`
	MirrorInterval time.Duration `yaml:"mirror-interval" help:"how often a mirror asks for changes (default 1s)"`
	PeerCA         string        `yaml:"peer-ca" path:"true" help:"CA file that verifies other nodes and a mirrored server (default: the system's)"`
	PeerCert       string        `yaml:"peer-cert" path:"true" help:"client certificate file to show them"`
	PeerKey        string        `yaml:"peer-key" path:"true" help:"key file for peer-cert"`
}

func (s Settings) validatePeers(report func(message string, path ...string)) {
	if len(s.Mirror) > 0 && len(s.Peer)+len(s.Etcd) > 0 {
		report("cannot be combined with peer or etcd: a mirror holds only what the mirrored server does", "mirror")
	}
}
