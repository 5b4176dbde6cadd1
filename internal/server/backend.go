package server

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/kubernetes"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/backend/etcd"
	"github.com/rollcall-mesh/rollcall/registry/backend/mirror"
	"github.com/rollcall-mesh/rollcall/registry/backend/peer"
	"github.com/rollcall-mesh/rollcall/registry/backend/store"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// backend is the node's registry.Backend, and what only some kinds have. Only the functions that open one know
// which mode the node is in.
type backend struct {
	registry.Backend
	// standalone says that no other server takes this registry's writes or can serve its clients.
	standalone bool
	// dir is the data directory. It is empty on etcd, where nodes keep nothing of their own.
	dir string
	// key lets the members ask this node for its reports.
	key string

	// A mirror passes on clients' writes with forward, and operators' with writer.
	forward eureka.Delegate
	writer  admin.Writer
	// Peers take each other's batches with replicate.
	replicate eureka.Delegate
	replicas  func() []eureka.Replica
}

func (n *node) openBackend() (b backend, err error) {
	s := n.settings
	b.standalone = len(s.Mirror)+len(s.Etcd)+len(s.Peer) == 0
	if len(s.Etcd) > 0 {
		b.Backend, b.key, err = n.openEtcd()
	} else if b.dir, err = dataDir(s.DataDir); len(s.Mirror) > 0 {
		err = n.openMirror(&b)
	} else if err == nil {
		b.Backend, err = n.openStore(b.dir)
	}
	if err == nil && len(s.Peer) > 0 {
		cluster := peer.New(peer.Options{Peers: n.others.servers, Wait: s.PeerWait, Unregistered: n.unregistered(), Log: n.log})
		b.Backend, b.replicate, b.replicas = cluster.Over(b.Backend), cluster.Serve, cluster.Replicas
	}
	return b, err
}

// unregistered recognises pods and other regions' instances. It is nil on a node that lists neither.
func (n *node) unregistered() func(*registry.Instance) bool {
	if !n.settings.Kubernetes && len(n.loader.Current().RemoteRegions()) == 0 {
		return nil
	}
	return func(instance *registry.Instance) bool {
		return kubernetes.IsImported(instance) || n.regions.Hold(instance)
	}
}

func (n *node) openStore(dir string) (registry.Backend, error) {
	// The other files are checked first, so that a refused directory is left as it was found.
	if err := views.CheckDir(dir); err != nil {
		return nil, err
	}
	decisions, err := store.ReadDecisions(dir, n.log)
	if err != nil {
		return nil, err
	}
	opened, err := store.Open(dir, store.Options{Log: n.log})
	return decisions.Beside(store.Backend{Store: opened}), err
}

// openMirror does without a data directory if there is none, since only views and decisions use it.
func (n *node) openMirror(b *backend) error {
	s := n.settings
	if b.dir == "" {
		n.log.Warn("view ports will not be remembered across a restart; choose a directory with --data-dir")
	} else if err := views.CheckDir(b.dir); err != nil {
		return err
	}
	m := mirror.New(mirror.Options{Servers: n.others.servers, Interval: s.MirrorInterval, ReconcileInterval: s.MirrorReconcileInterval, Log: n.log})
	b.Backend, b.forward, b.writer = m, m.Forward, m
	if b.dir == "" {
		return nil
	}
	decisions, err := store.ReadDecisions(b.dir, n.log)
	if err == nil {
		b.Backend = decisions.Beside(m)
	}
	return err
}

// slot is in etcd for a node that keeps nothing of its own, and otherwise in the data directory.
func (n *node) slot(name string) (saved.Slot, error) {
	if s := n.settings.EtcdSettings; len(s.Etcd) > 0 {
		return etcd.Slot{Connection: etcdConnection(s), Prefix: s.EtcdPrefix, Name: name, Log: n.log}, nil
	}
	dir, err := dataDir(n.settings.DataDir)
	return saved.File(filepath.Join(dir, name+".json")), err
}

func dataDir(given string) (string, error) {
	if given != "" {
		return given, nil
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "rollcall"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no directory for the registry; choose one with --data-dir: %w", err)
	}
	return filepath.Join(home, ".local", "state", "rollcall"), nil
}
