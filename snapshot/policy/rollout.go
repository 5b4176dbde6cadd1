package policy

import (
	"cmp"
	"time"
)

const maxSteps = 20

// Rollout has Rollcall try each new version of a service on a share of its calls.
type Rollout struct {
	By       string         `yaml:"by,omitempty" help:"The metadata key whose value is an instance's version. The default is version."`
	Steps    []int          `yaml:"steps,omitempty" help:"The percentages of calls that a new version gets in turn, before it gets all. The default is 5, 25 and 50."`
	StepTime *time.Duration `yaml:"step-time,omitempty" help:"The least time at each step. The default is 5m."`
}

// Percent is the share of a step, counted from 1. A step that the policy has since lost is its last.
func (r *Rollout) Percent(step int) int { return r.Steps[min(max(step, 1), len(r.Steps))-1] }

func (r *Rollout) withDefaults() *Rollout {
	if r == nil {
		return nil
	}
	filled := Rollout{By: cmp.Or(r.By, "version"), Steps: r.Steps, StepTime: cmp.Or(r.StepTime, new(5*time.Minute))}
	if len(filled.Steps) == 0 {
		filled.Steps = []int{5, 25, 50}
	}
	return &filled
}

func (r *Rollout) check(c checker, s Service) {
	if r == nil {
		return
	}
	c.require(len(s.Endpoints) == 0, "needs instances that register, so it cannot stand beside endpoints")
	c.at("by").text(r.By)
	c.at("steps").require(r.Steps == nil || len(r.Steps) > 0 && len(r.Steps) <= maxSteps, "must have 1 to %d steps", maxSteps)
	for i, step := range r.Steps {
		at := c.at("steps").index(i)
		at.require(step >= 1 && step <= 99, "must be from 1 to 99, since the old version needs calls to be compared with; 100 follows the last step by itself")
		at.require(i == 0 || step > r.Steps[i-1], "must be more than the step before it")
	}
	between(c.at("step-time"), r.StepTime, time.Second, maxDuration)
}
