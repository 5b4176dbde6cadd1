package node

import "errors"

// openPeers opens the node's own state, with open, and replicates it.
func (n *node) openPeers(open opener) (fill func() error, err error) {
	return nil, errors.New("--peer is not built yet")
}
