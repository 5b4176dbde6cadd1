package node

import "errors"

func (n *node) openEtcd() (fill func() error, err error) {
	return nil, errors.New("--etcd is not built yet")
}
