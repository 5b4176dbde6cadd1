package protection

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// State is how a service's allow list and rate limit stand.
type State string

// The states. Only Enforced says that a service is protected.
const (
	NoRules     State = "no-rules"
	NoInstances State = "no-instances"
	DryRun      State = "dry-run"
	NotEnforced State = "not-enforced"
	Enforced    State = "enforced"
)

// Protection is the verdict on one service.
type Protection struct {
	Service string `json:"service"`
	State   State  `json:"state"`
	Verdict string `json:"verdict"`
	// Gaps say how the rules can be bypassed, or what is not known. A dry run may have some too.
	Gaps       []string             `json:"gaps"`
	Unanswered []cluster.Unanswered `json:"unanswered"`
}

// policiesOf returns all whose rules apply to the service's calls, by service.
func policiesOf(service catalog.Guarded) map[string]*policy.Service {
	all := map[string]*policy.Service{service.Name: service.Policy}
	maps.Copy(all, service.Shared)
	return all
}

func hasRules(service catalog.Guarded) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(policiesOf(service))), (*policy.Service).HasRules)
}

func judge(service catalog.Guarded, connected *proxies, exposureOf func(catalog.GuardedInstance) exposure) Protection {
	p := Protection{Service: service.Name, Gaps: []string{}, Unanswered: append([]cluster.Unanswered{}, connected.unanswered...)}
	if hasRules(service) {
		p.Gaps = append(p.Gaps, gaps(service, connected, exposureOf)...)
	}
	switch own := service.Policy; {
	case !own.HasRules():
		p.State, p.Verdict = NoRules, "It has no allow list and no rate-limit."
	case len(service.Instances) == 0:
		p.State, p.Verdict = NoInstances, "It has no instance to protect."
	case len(p.Gaps) > 0 && (own.Refuses() || own.RateLimit != nil):
		p.State, p.Verdict = NotEnforced, "It is not protected: "+strings.Join(p.Gaps, "; ")+"."
	case own.AllowDryRun:
		p.State, p.Verdict = DryRun, "Its allow list is a dry run, so it refuses nobody."
	default:
		p.State, p.Verdict = Enforced, "Its rules are enforced: every instance's sidecar has them, and no instance's own port accepts this node's connection."
	}
	return p
}

func gaps(service catalog.Guarded, connected *proxies, exposureOf func(catalog.GuardedInstance) exposure) (gaps []string) {
	var bare, unconfirmed []string
	byExposure := map[exposure][]string{}
	for _, i := range service.Instances {
		if i.Inbound == 0 {
			bare = append(bare, i.ID)
			continue
		}
		found := exposureOf(i)
		byExposure[found] = append(byExposure[found], i.ID)
		if sidecars := connected.rules[sidecarKey(i.App, processOf(i).inbound)]; sidecars.With == 0 || sidecars.Without > 0 {
			unconfirmed = append(unconfirmed, i.ID)
		}
	}
	note := func(format string, instances []string) {
		if len(instances) > 0 {
			gaps = append(gaps, fmt.Sprintf(format+" (%s)", words.Share(len(instances), len(service.Instances), "instance"), words.Examples(instances)))
		}
	}
	note("no inbound sidecar on %s", bare)
	note("the application's own port accepts connections on %s", byExposure[open])
	note("this node cannot reach the sidecar's port, and so cannot check the application's, on %s", byExposure[outOfReach])
	note("the application's own port is not yet checked on %s", byExposure[unchecked])
	note("the latest rules are not confirmed by the sidecar of %s", unconfirmed)
	if lenders := allowedAmong(connected.lenders, service.Policy.Allow); len(lenders) > 0 {
		gaps = append(gaps, "other machines can call as "+words.Examples(lenders)+", through a sidecar that listens beyond loopback")
	}
	if service.Policy.RateLimit != nil && isTCP(service) {
		gaps = append(gaps, "rate-limit does not apply to TCP")
	}
	return gaps
}

func allowedAmong(apps map[string]bool, list policy.AllowList) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(apps)), func(app string) bool {
		return !slices.ContainsFunc(list, func(entry policy.Allowed) bool { return entry.Names(app) })
	})
}

func isTCP(service catalog.Guarded) bool {
	return snapshot.IsTCP(slices.Collect(maps.Values(policiesOf(service))))
}
