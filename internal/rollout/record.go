package rollout

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

const (
	recordFormat = 1
	// maxVersions is how many may run at once, and how many rollbacks are remembered.
	maxVersions = 32
)

var errUnreadable = errors.New("its state was written by a newer release of Rollcall, or is damaged")

// record is what all nodes agree on about a service. It is stored, so a tag may not change. Its methods return a new
// record, and modify no slice.
type record struct {
	Format int `json:"format"`
	// Round rises with each trial, and whenever an operator takes back a rollback.
	Round uint64 `json:"round"`
	State State  `json:"state"`
	// Version is the one last tried, against From.
	Version string    `json:"version,omitempty"`
	From    []string  `json:"from,omitempty"`
	Step    int       `json:"step,omitempty"`
	Since   time.Time `json:"since"`
	// Reason and Evidence say why the trial ended.
	Reason   string   `json:"reason,omitempty"`
	Evidence Evidence `json:"evidence,omitzero"`
	// Overruled says that an operator ended it.
	Overruled bool `json:"overruled,omitempty"`

	// The rest is as in a snapshot.RolloutPlan.
	Stable     []string `json:"stable"`
	Retired    []string `json:"retired,omitempty"`
	RolledBack []string `json:"rolledBack,omitempty"`
	Capacity   uint64   `json:"capacity,omitempty"`
}

// decisionName includes the key, so that nodes whose policies differ in it do not overwrite each other.
func decisionName(service, by string) string { return "rollout/" + service + "/" + by }

func decode(decision registry.Decision) (r record, err error) {
	if json.Unmarshal(decision.Value, &r) != nil || r.Format != recordFormat || len(r.Stable) == 0 {
		return record{}, errUnreadable
	}
	return r, nil
}

// decision ranks the outcomes of one round so that a later step beats an earlier one, and a rollback beats all.
func (r record) decision(name string) registry.Decision {
	stage := map[State]int{InProgress: r.Step, Unjudged: 100, Promoted: 101, RolledBack: 255}[r.State]
	r.Format = recordFormat
	value, _ := json.Marshal(r) // it holds only strings, finite numbers and a time
	return registry.Decision{Name: name, Rank: r.Round<<8 | uint64(stage), Value: value}
}

func (r record) plan() *snapshot.RolloutPlan {
	plan := &snapshot.RolloutPlan{Stable: r.Stable, Retired: r.Retired, RolledBack: r.RolledBack, Capacity: r.Capacity}
	if r.State == InProgress {
		plan.Trial, plan.Step = r.Version, r.Step
	}
	return plan
}

// withArrivals puts on trial the latest version of which nothing has been decided, as the catalog already has.
func (r record) withArrivals(fleet catalog.Fleet, now time.Time) record {
	if r.Stable == nil {
		r = record{State: Steady, Stable: fleet.Stable, Since: now}
	}
	plan := r.plan()
	arrived := slices.DeleteFunc(slices.Clone(fleet.Versions), func(v catalog.VersionCount) bool { return v.Weight == 0 || plan.Knows(v.Version) })
	if len(arrived) == 0 || r.Stable == nil || len(fleet.Versions) > maxVersions {
		return r
	}
	slices.SortStableFunc(arrived, func(a, b catalog.VersionCount) int { return cmp.Compare(b.Since, a.Since) })
	for _, earlier := range arrived[1:] {
		r.Retired = with(r.Retired, earlier.Version)
	}
	return r.try(arrived[0].Version, now)
}

// try starts a round. A version that was on trial is retired.
func (r record) try(version string, now time.Time) record {
	if r.State == InProgress {
		r.Retired = with(r.Retired, r.Version)
	}
	return record{
		Round: r.Round + 1, State: InProgress, Version: version, From: r.Stable, Step: 1, Since: now, Capacity: r.Capacity,
		Stable: r.Stable, Retired: without(r.Retired, version), RolledBack: without(r.RolledBack, version),
	}
}

// accept makes the version the stable one.
func (r record) accept(state State, now time.Time, reason string) record {
	r.State, r.Since, r.Reason = state, now, reason
	r.Stable, r.Retired = []string{r.Version}, with(r.Retired, r.Stable...)
	return r
}

// rollBack goes back to the versions that were stable before, even from a promotion.
func (r record) rollBack(now time.Time, reason string) record {
	r.State, r.Since, r.Reason = RolledBack, now, reason
	r.Stable, r.Retired, r.RolledBack = r.From, without(r.Retired, r.From...), with(r.RolledBack, r.Version)
	return r
}

// with keeps the latest maxVersions.
func with(list []string, versions ...string) []string {
	list = append(without(list, versions...), versions...)
	return list[max(len(list)-maxVersions, 0):]
}

func without(list []string, versions ...string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(version string) bool { return slices.Contains(versions, version) })
}

// Name is a version as sentences have it.
func Name(version string) string { return cmp.Or(version, "(no version)") }

func percent(fraction float64) string {
	if fraction >= 0.1 || fraction == 0 {
		return fmt.Sprintf("%.0f%%", 100*fraction)
	}
	return fmt.Sprintf("%.2g%%", 100*fraction)
}
