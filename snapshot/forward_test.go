package snapshot

import (
	"net/netip"
	"slices"
	"testing"
)

func TestOnlyALoopbackSidecarWithAKnownAdminPortHasTheWayOut(t *testing.T) {
	for _, c := range []struct {
		role, listen string
		adminPort    uint16
		want         bool
	}{
		{Sidecar, "127.0.0.1:15001", 9901, true},
		{Sidecar, "[::1]:15001", 9901, true},
		{Sidecar, "127.0.0.1:15001", 0, false},
		{Sidecar, "0.0.0.0:15001", 9901, false},
		{Sidecar, "[::]:15001", 9901, false},
		{Sidecar, "192.0.2.1:15001", 9901, false},
		{Gateway, "127.0.0.1:8080", 9901, false},
	} {
		class := Class{Profile: Profile{Role: c.role, Listen: netip.MustParseAddrPort(c.listen)}, adminPort: c.adminPort}
		if got := slices.ContainsFunc(class.OwnClusters(), func(r *Resource) bool { return r.Name == PassthroughCluster }); got != c.want {
			t.Errorf("%+v: has the cluster is %t", c, got)
		}
	}
}
