package rollout

import (
	"time"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// State is how far a service's latest rollout has come.
type State string

// The states.
const (
	// Steady is a service that has had no new version since its policy got a rollout.
	Steady State = "steady"
	// InProgress has a new version on trial, at one of the steps.
	InProgress State = "in-progress"
	Promoted   State = "promoted"
	RolledBack State = "rolled-back"
	// Unjudged is a version that took over before it had passed a step, because no old instance was left.
	Unjudged State = "unjudged"
)

// List answers GET rollouts, with those that need attention first.
type List struct {
	Rollouts []Status `json:"rollouts"`
}

// Status is a service's latest rollout. It answers GET rollout, and POST rollout/promote, abort and retry.
type Status struct {
	Service string `json:"service"`
	// By is the metadata key whose values are the versions.
	By    string     `json:"by"`
	State State      `json:"state"`
	Tone  admin.Tone `json:"tone"`
	// Verdict is the state in a few words, and Reason is a sentence on why, or on what it waits for.
	Verdict string `json:"verdict"`
	Reason  string `json:"reason"`
	// Version is the new one, and From are those that it is compared with. A Steady service has only From.
	Version string   `json:"version"`
	From    []string `json:"from"`
	// Step counts from 1, and Steps are percentages.
	Step  int   `json:"step,omitempty"`
	Steps []int `json:"steps"`
	// Since is when the step began or the rollout ended.
	Since time.Time     `json:"since,omitzero"`
	Ago   words.Seconds `json:"secondsAgo"`
	// Versions are those that are running.
	Versions []Version `json:"versions"`
	// Evidence covers the present step, or the one in which the rollout ended.
	Evidence Evidence `json:"evidence"`
	// Actions are those of promote, abort and retry that would change something now.
	Actions []Action `json:"actions"`
}

// Version is the instances that have one value of the metadata key.
type Version struct {
	Version string `json:"version"`
	// Role is stable, new, retired or rolled-back.
	Role      string `json:"role"`
	Instances int    `json:"instances"`
	// Percent is its share of the calls, which follows capacity and so may differ from the step's.
	Percent float64 `json:"percent"`
}

// Evidence compares the two sides over the same time.
type Evidence struct {
	New Side `json:"new"`
	Old Side `json:"old"`
}

// Side is what proxies saw of one side. It counts attempts, so that retries hide nothing.
type Side struct {
	Calls  uint64 `json:"calls"`
	Failed uint64 `json:"failed"`
	// Cause is the main cause of the failures, in words.
	Cause string `json:"cause,omitempty"`
	// The percentiles are absent if no latency was reported.
	P50 float64 `json:"p50Ms,omitempty"`
	P95 float64 `json:"p95Ms,omitempty"`
}

// Action is an operator's way to overrule the judge.
type Action string

// The actions.
const (
	Promote Action = "promote"
	Abort   Action = "abort"
	Retry   Action = "retry"
)

var actions = []Action{Promote, Abort, Retry}
