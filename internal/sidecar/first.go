package sidecar

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
)

// noViews is the value of --views that opens no view's port and no local port.
const noViews = "none"

// claimName fits the name of a socket or a file, whatever is claimed.
func claimName(what string) string {
	return fmt.Sprintf("rollcall-sidecar-%.8x", sha256.Sum256([]byte(what)))
}

// claimSharedPorts leaves the ports of views and TCP services, which are the same for every sidecar, to the first on
// the host. Envoy 1.40 can crash when two race for one. Sidecars of unrelated servers do not count.
func (s *sidecar) claimSharedPorts() {
	if len(s.node.Views) == 1 && strings.EqualFold(s.node.Views[0], noViews) {
		s.node.Views, s.node.NoExtraPorts = nil, true
		return
	}
	var claims []io.Closer
	release := func() {
		for _, claim := range claims {
			claim.Close()
		}
	}
	for _, server := range slices.Compact(slices.Sorted(slices.Values(s.node.Servers))) {
		claim, taken := claimOnHost(claimName(server))
		if claim != nil {
			claims = append(claims, claim)
		} else if taken && len(s.node.Views) == 0 {
			release()
			s.node.NoExtraPorts = true
			s.opts.Log.Info("another sidecar runs on this host, so this one opens no view's port and no local-port; --views changes that")
			return
		}
	}
	s.releases = append(s.releases, release)
}
