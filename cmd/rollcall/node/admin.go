package node

import (
	"net/http"
	"net/http/pprof"

	"github.com/rollcall-mesh/rollcall/cmd/rollcall/access"
)

// observe must come before the Eureka handler and the xDS server are built, and after guardAccess.
func (n *node) observe() {}

// serveAdmin serves the admin API, the dashboard, the metrics and the profiles.
func (n *node) serveAdmin() error {
	if n.settings.Pprof {
		n.serveProfiles()
	}
	return nil
}

// serveProfiles leaves out cmdline, since a peer's URL there may hold a password.
func (n *node) serveProfiles() {
	for path, handler := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
		n.mux.Handle("GET /debug/pprof/"+path, n.guard.Require(access.Operate, handler))
	}
}

// operations is what operators see of the node.
type operations struct{}
