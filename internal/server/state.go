package server

import "github.com/rollcall-mesh/rollcall/internal/migration/views"

// opener prepares the place where a registry lives, and adjusts the node's options to it.
// The function that it returns is called once the registry and its Eureka handler exist, to fill them.
type opener func() (fill func() error, err error)

// openState is the opener for the node's mode.
func (n *node) openState() (fill func() error, err error) {
	// This comes first, so that a refused directory is left as it was found.
	if dir, _ := n.viewsDir(); dir != "" {
		if err := views.CheckDir(dir); err != nil {
			return nil, err
		}
	}
	open := n.openStorage
	switch {
	case len(n.settings.Mirror) > 0:
		open = n.openMirror
	case len(n.settings.Etcd) > 0:
		open = n.openEtcd
	}
	if len(n.settings.Peer) > 0 {
		return n.openPeers(open)
	}
	return open()
}
