package node

// serveViews serves /views/NAME/eureka/. It must come after serveAdmin.
func (n *node) serveViews() {}
