package views

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollcall-mesh/rollcall/internal/migration/projection"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// assessment is what a service's instances say about moving it.
type assessment struct {
	members  []*registry.Entry
	identity projection.Identity
	// refusal says why callers would break. It ends a move that has been made, too.
	refusal string
	// unrouted describes the UP instances that callers can choose and a sidecar cannot.
	unrouted []string
	// byIPAddr says that a sidecar dials ipAddr, where callers dial hostName.
	byIPAddr bool
	// tcp says that a sidecar passes bytes unread, so its listener has no route table.
	tcp bool
}

func (m *Manager) assess(service string) assessment {
	report, found := m.opts.Mesh.Explain(service)
	if len(report.Placements) > 0 && !slices.ContainsFunc(report.Placements, catalog.Placement.Routed) {
		// Names that are still being looked up, as after a restart, are no reason to undo a move.
		m.opts.Mesh.Settle()
		report, found = m.opts.Mesh.Explain(service)
	}
	if !found {
		return assessment{}
	}
	static := len(report.Policy.Endpoints) > 0
	a, routed := assessment{byIPAddr: !static && report.Policy.Address != policy.ByHostName, tcp: report.Policy.Protocol == policy.TCP}, 0
	for _, placement := range report.Placements {
		if placement.Routed() {
			routed++
		}
		entry := m.opts.Registry.Get(placement.Instance)
		if entry == nil {
			continue
		}
		a.members = append(a.members, entry)
		a.refusal = cmp.Or(a.refusal, refusalOf(entry, report.Policy))
		if entry.Status == registry.Up && !placement.Routed() && !static {
			a.unrouted = append(a.unrouted, fmt.Sprintf("%s (%s)", entry.Key, placement.Reason))
		}
	}
	if len(a.members) == 0 {
		return a
	}
	a.identity = projection.IdentityOf(service, a.members, m.opts.Registry.Naming())
	if m.opts.Registry.Naming() == registry.ByApp {
		a.refusal = cmp.Or(a.refusal, mixedVIPs(a.members))
	}
	if routed == 0 && len(a.unrouted) > 0 {
		a.refusal = cmp.Or(a.refusal, "a sidecar can use none of its UP instances: "+words.Examples(a.unrouted))
	}
	return a
}

func refusalOf(entry *registry.Entry, p *policy.Service) string {
	switch {
	case entry.Metadata.Get("gRPC_port") != "" || entry.Metadata.Get("gRPC.port") != "":
		return fmt.Sprintf("%s has a gRPC port, which gRPC callers would no longer find; move them with xds:/// targets instead", entry.Key)
	case entry.Metadata.Get("configPath") != "" || slices.Contains(entry.Services, "configserver"):
		return fmt.Sprintf("%s is a Config Server, which callers need as they start, before a sidecar may be ready", entry.Key)
	case entry.SecurePort.Enabled && p.TLS.ServerName == "":
		return fmt.Sprintf("%s has its secure port enabled, so the sidecar must make the TLS connection in the caller's place; "+
			"give the service tls.server-name, and tls.ca-file if need be", entry.Key)
	}
	return ""
}

// mixedVIPs finds an app whose instances callers tell apart, though sidecars would not.
func mixedVIPs(members []*registry.Entry) string {
	first := registry.VIPNames(members[0].VIPAddress)
	for _, member := range members[1:] {
		if !slices.Equal(registry.VIPNames(member.VIPAddress), first) {
			return fmt.Sprintf("%s and %s have different VIPs, which service-names: app would merge", members[0].Key, member.Key)
		}
	}
	return ""
}
