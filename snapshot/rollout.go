package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// maxVersionBytes is far above a commit's hash. Longer values are told apart by their start.
const maxVersionBytes = 128

// RolloutPlan is what has been decided about a service's versions. Nothing modifies it: a change makes a new one.
type RolloutPlan struct {
	// Stable is nil until something has been decided. Versions that registered before Began are then stable.
	Stable []string
	Began  int64
	// Trial is at Step, counted from 1. There is no trial if that is 0.
	Trial string
	Step  int
	// Retired and RolledBack versions get only the calls that the others have no capacity for.
	Retired, RolledBack []string
	// Capacity is the weight of the instances that took all calls before another version came, or 0 if unknown.
	Capacity uint64
}

// VersionRole is a version's part in a rollout.
type VersionRole uint8

// The roles.
const (
	StableVersion VersionRole = iota
	NewVersion
	RetiredVersion
	RolledBackVersion
	roleCount
)

func (r VersionRole) String() string {
	return [roleCount]string{"stable", "new", "retired", "rolled-back"}[r]
}

// VersionOf is an instance's version under a rollout. It is empty if the instance has no such metadata.
func VersionOf(c *Candidate, rollout *policy.Rollout) string {
	return VersionText(c.Labels.Get(rollout.By))
}

// VersionText makes a label's value fit to be stored and sent as a version.
func VersionText(value string) string { return validText(value[:min(len(value), maxVersionBytes)]) }

// Knows reports whether something has been decided about a version.
func (p *RolloutPlan) Knows(version string) bool {
	return p.Step > 0 && version == p.Trial || slices.Contains(p.Stable, version) ||
		slices.Contains(p.Retired, version) || slices.Contains(p.RolledBack, version)
}

// Shares is how a service's calls divide among its versions.
type Shares struct {
	// Stable is the plan's, or what stands in for it until something has been decided.
	Stable  []string
	rollout *policy.Rollout
	roles   map[string]VersionRole
	// weight and fraction are by role, and the fractions add up to 1.
	weight   [roleCount]uint64
	fraction [roleCount]float64
	// stableInDoubt keeps the other versions listed, for proxies to turn to if no stable instance answers.
	stableInDoubt bool
	overflows     bool
}

// Shares returns nil for a service with no rollout. A version of which nothing has been decided is new, and at the
// first step, so its share is right before any decision is made.
func (s Service) Shares(endpoints []Endpoint) *Shares {
	if s.Policy.Rollout == nil || s.Plan == nil {
		return nil
	}
	plan, sh := *s.Plan, &Shares{rollout: s.Policy.Rollout, roles: map[string]VersionRole{}}
	endpoints = slices.DeleteFunc(slices.Clone(endpoints), func(e Endpoint) bool { return e.remote }) // their own region judges them
	if plan.Stable == nil {
		plan.Stable = firstVersions(endpoints, sh.rollout, plan.Began)
	}
	sh.Stable = plan.Stable
	for _, e := range endpoints {
		sh.roles[VersionOf(e.Candidate, sh.rollout)] = NewVersion
	}
	// A trial gives way to a version that arrives during it.
	superseded := false
	for version := range sh.roles {
		superseded = superseded || !plan.Knows(version)
	}
	for version := range sh.roles {
		if sh.roles[version] = plan.RoleOf(version); superseded && plan.Step > 0 && version == plan.Trial {
			sh.roles[version] = RetiredVersion
		}
	}
	if superseded {
		plan.Step = 1
	}

	// Capacity goes by leases alone. A report may be one proxy's word, and must not give a bad version more calls.
	var sound, capacity [roleCount]float64
	for _, e := range endpoints {
		role := sh.roleOf(e)
		if sh.weight[role] += uint64(e.Weight); !e.Suspect {
			sound[role] += float64(e.Weight)
		}
	}
	// Instances that are all silent may only be cut off from the registry. Proxies skip those that do not answer.
	for role := range capacity {
		capacity[role] = cmp.Or(sound[role], float64(sh.weight[role]))
	}
	sh.stableInDoubt = !slices.ContainsFunc(endpoints, func(e Endpoint) bool { return sh.roleOf(e) == StableVersion && !e.IsChecked() })
	sh.fraction, sh.overflows = divide(capacity, float64(plan.Capacity), float64(sh.rollout.Percent(plan.Step))/100)
	return sh
}

// RoleOf takes a version that the plan does not know for a new one.
func (p *RolloutPlan) RoleOf(version string) VersionRole {
	switch {
	case slices.Contains(p.Stable, version):
		return StableVersion
	case slices.Contains(p.RolledBack, version):
		return RolledBackVersion
	case slices.Contains(p.Retired, version):
		return RetiredVersion
	default:
		return NewVersion
	}
}

// firstVersions are those that were running when rollouts began, or else the first to have registered.
func firstVersions(endpoints []Endpoint, rollout *policy.Rollout, began int64) []string {
	if len(endpoints) == 0 {
		return nil
	}
	first := slices.MinFunc(endpoints, func(a, b Endpoint) int { return cmp.Compare(a.Since, b.Since) })
	var versions []string
	for _, e := range endpoints {
		if e.Since <= max(began, first.Since) {
			versions = append(versions, VersionOf(e.Candidate, rollout))
		}
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}

// The most that an instance is given, as a multiple of its load before the rollout: as a rule, and to keep calls from
// a version that has been rolled back.
const (
	usualHeadroom    = 1.5
	rollbackHeadroom = 2
)

// divide gives each role a fraction of the calls. before is the capacity that used to take them all. It reports
// whether the stable version lacks the capacity for what the step leaves to it.
func divide(capacity [roleCount]float64, before, step float64) (fraction [roleCount]float64, overflows bool) {
	total := capacity[StableVersion] + capacity[NewVersion] + capacity[RetiredVersion] + capacity[RolledBackVersion]
	if total == 0 {
		return fraction, false
	}
	needed, left := min(cmp.Or(before, capacity[StableVersion], total), total), 1.0
	give := func(role VersionRole, headroom, atMost float64) {
		const roundingError = 1e-9
		if more := min(left, min(headroom*capacity[role]/needed, atMost)-fraction[role]); more > roundingError {
			fraction[role], left = fraction[role]+more, left-more
		}
	}
	give(NewVersion, usualHeadroom, step)
	give(StableVersion, usualHeadroom, 1)
	planned := fraction[NewVersion]
	for _, headroom := range [...]float64{usualHeadroom, rollbackHeadroom} {
		for _, role := range [...]VersionRole{StableVersion, RetiredVersion, NewVersion} {
			give(role, headroom, 1)
		}
	}
	give(RolledBackVersion, rollbackHeadroom, 1)
	return fraction, fraction[NewVersion] > planned
}

func (sh *Shares) roleOf(e Endpoint) VersionRole {
	if e.remote {
		return StableVersion
	}
	return sh.roles[VersionOf(e.Candidate, sh.rollout)]
}

// Of is the fraction of all calls that an endpoint gets.
func (sh *Shares) Of(e Endpoint) float64 {
	role := sh.roleOf(e)
	return sh.fraction[role] * float64(e.Weight) / float64(sh.weight[role])
}

// uneven reports whether endpoints' own weights would give the wrong shares.
func (sh *Shares) uneven() bool {
	roles := 0
	for role := 0; sh != nil && role < len(sh.weight); role++ {
		roles += int(min(sh.weight[role], 1))
	}
	return roles > 1
}

// withoutIdleVersions drops the versions that get no calls. In a later tier they would still get retries and the
// callers that stick to them.
func (s Service) withoutIdleVersions(endpoints []Endpoint, skipped map[*Candidate]error) []Endpoint {
	sh := s.Shares(endpoints)
	if !sh.uneven() || sh.stableInDoubt {
		return endpoints
	}
	return slices.DeleteFunc(endpoints, func(e Endpoint) bool {
		role := sh.roleOf(e)
		if role == StableVersion || sh.fraction[role] > 0 {
			return false
		}
		what := "has been replaced in a rollout"
		if role == RolledBackVersion {
			what = "was rolled back"
		}
		skipped[e.Candidate] = fmt.Errorf("its %s, %q, %s", sh.rollout.By, VersionOf(e.Candidate, sh.rollout), what)
		return true
	})
}

// withoutTrial is for callers that cannot follow shares. They get a new version only once the old cannot do without it.
func (s Service) withoutTrial(endpoints []Endpoint) []Endpoint {
	sh := s.Shares(endpoints)
	if !sh.uneven() || sh.stableInDoubt || sh.overflows {
		return endpoints
	}
	_, others := partition(endpoints, func(e Endpoint) bool { return sh.roleOf(e) == NewVersion })
	return others
}

// keepsZone reports whether a proxy's zone has enough stable instances for it to stay there. If not, the other
// versions would get all of the zone's calls, or its last stable instance would.
func (sh *Shares) keepsZone(endpoints []Endpoint, zone string, zones policy.Zones) bool {
	if !sh.uneven() || zones.Mode != policy.PreferZone {
		return true
	}
	stable, _ := partition(endpoints, func(e Endpoint) bool { return !e.remote && sh.roleOf(e) == StableVersion })
	near, far := partition(stable, func(e Endpoint) bool { return e.ZoneName == zone })
	return len(far) == 0 || len(near) > 0 && soundWeight(near) >= spillWeight(far, zones)
}

// weightScale is about the sum of a tier's weights while shares are uneven.
const weightScale = 1_000_000

// weights returns what a tier's endpoints weigh in place of their own weights, so that each role gets its share.
func (sh *Shares) weights(tier []Endpoint) func(e Endpoint, own uint32) uint32 {
	if !sh.uneven() || tier[0].remote {
		return func(_ Endpoint, own uint32) uint32 { return own }
	}
	var inTier [roleCount]uint64
	for _, e := range tier {
		inTier[sh.roleOf(e)] += uint64(e.Weight)
	}
	return func(e Endpoint, _ uint32) uint32 {
		role := sh.roleOf(e)
		return max(uint32(weightScale*sh.fraction[role]*float64(e.Weight)/float64(inTier[role])), 1)
	}
}

const versionMark = "version="

// LocalityVersion returns the version of the instances in a locality of a service that has a rollout.
func LocalityVersion(subZone string) (version string, ok bool) {
	_, version, ok = strings.Cut(subZone, versionMark)
	return version, ok
}
