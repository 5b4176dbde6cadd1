package server

import (
	"github.com/rollcall-mesh/rollcall/internal/protection"
)

// serveProtection must come after serveTraffic.
func (n *node) serveProtection() {
	n.spawn(protection.New(protection.Options{
		API: n.api, Catalog: n.catalog, XDS: n.xds, Traffic: n.traffic, Policy: n.catalog.Policy,
	}).Run)
}
