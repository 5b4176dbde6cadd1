package node

import "errors"

func (n *node) openMirror() (fill func() error, err error) {
	return nil, errors.New("--mirror is not built yet")
}
