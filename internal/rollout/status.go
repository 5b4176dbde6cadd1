package rollout

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// List describes every service that has a rollout. It waits for no network.
func (c *Controller) List() (List, error) {
	list := List{Rollouts: []Status{}}
	if err := c.opts.Ready(); err != nil {
		return list, err
	}
	for _, service := range c.services() {
		if status, err := c.Status(service); err == nil {
			list.Rollouts = append(list.Rollouts, status)
		}
	}
	order := []admin.Tone{admin.Bad, admin.Caution, admin.Info, admin.Good, admin.Neutral}
	slices.SortStableFunc(list.Rollouts, func(a, b Status) int { return cmp.Compare(slices.Index(order, a.Tone), slices.Index(order, b.Tone)) })
	return list, nil
}

// Status describes a service, named in any letter case. A version that has only just registered is already on trial.
func (c *Controller) Status(service string) (Status, error) {
	if err := c.opts.Ready(); err != nil {
		return Status{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	service = strings.ToLower(service)
	w, err := c.watchOf(service)
	if err != nil {
		return Status{}, err
	}
	r, err := c.read(service, w)
	fleet, now := c.opts.Catalog.Fleet(service), c.opts.Now()
	status := w.status(service, r.withArrivals(fleet, now), fleet, now)
	if err = cmp.Or(err, w.refused); err != nil {
		status.Tone, status.Verdict, status.Actions = admin.Bad, "not judged", []Action{}
		status.Reason = "This node cannot follow the rollout: " + err.Error() + "."
	}
	return status, nil
}

func (c *Controller) watchOf(service string) (*watch, error) {
	if service == "" {
		return nil, jsonapi.BadRequest("name a service")
	}
	if w := c.watches[service]; w != nil {
		return w, nil
	}
	return nil, jsonapi.NotFound("service %.100q has no rollout; give it `rollout: {by: version}` in the config", service)
}

func (w *watch) status(service string, r record, fleet catalog.Fleet, now time.Time) Status {
	s := Status{
		Service: service, By: w.policy.By, State: r.State, Version: r.Version, From: append([]string{}, r.From...),
		Step: min(r.Step, len(w.policy.Steps)), Steps: w.policy.Steps, Since: r.Since.UTC(), Ago: words.SecondsOf(max(now.Sub(r.Since), 0)),
		Reason: r.Reason, Evidence: r.Evidence, Versions: []Version{}, Actions: []Action{},
	}
	plan := r.plan()
	for _, v := range fleet.Versions[:min(len(fleet.Versions), maxVersions)] {
		s.Versions = append(s.Versions, Version{v.Version, plan.RoleOf(v.Version).String(), v.Instances, math.Round(v.Share*1000) / 10})
	}
	for _, action := range actions {
		if next, err := r.overruled(action, r.Version, fleet, "", now); err == nil && next.State != r.State {
			s.Actions = append(s.Actions, action)
		}
	}
	switch r.State {
	case InProgress:
		w.describeTrial(&s, r, fleet, now)
	case Promoted:
		s.Tone, s.Verdict = admin.Good, "promoted"
		if r.Overruled {
			s.Tone = admin.Neutral
		}
	case Unjudged:
		s.Tone, s.Verdict = admin.Caution, "took over unjudged"
	case RolledBack:
		s.Tone, s.Verdict = admin.Caution, "rolled back"
	default:
		s.Tone, s.Verdict, s.From = admin.Neutral, "steady", append(s.From, r.Stable...)
		s.Reason = fmt.Sprintf("The next instance with a new %s starts a rollout.", w.policy.By)
		if len(fleet.Versions) == 0 {
			s.Reason = "No instance is registered."
		} else if slices.Equal(r.Stable, []string{""}) {
			s.Reason = fmt.Sprintf("No instance has the metadata key %q. The first that has starts a rollout.", w.policy.By)
		}
	}
	describeOverflow(&s, r, fleet)
	if len(fleet.Versions) > maxVersions {
		s.Tone, s.Verdict = admin.Bad, "not judged"
		s.Reason = fmt.Sprintf("Instances have %d values of %q, and the limit is %d. Choose a key that all instances of a release share.",
			len(fleet.Versions), w.policy.By, maxVersions)
	}
	return s
}

func (w *watch) describeTrial(s *Status, r record, fleet catalog.Fleet, now time.Time) {
	t := w.trialOf(r)
	j := &t.judge
	s.Tone, s.Verdict, s.Evidence = admin.Info, fmt.Sprintf("step %d of %d", s.Step, len(s.Steps)), j.evidence()
	left := *w.policy.StepTime - now.Sub(r.Since)
	switch finding := j.finding(); {
	case weightOf(fleet, r.Version) == 0:
		s.Tone, s.Reason = admin.Caution, fmt.Sprintf("No instance of %s is UP.", Name(r.Version))
	case weightOf(fleet, r.Stable...) == 0:
		s.Tone, s.Reason = admin.Caution, fmt.Sprintf("No instance of %s is UP, so there is nothing to compare %s with.", names(r.Stable), Name(r.Version))
		return
	case t.outage.isSuspicious():
		s.Tone, s.Reason = admin.Caution, t.outage.describe(r)
	case finding == tooFewCalls:
		s.Reason = fmt.Sprintf("Too little traffic to judge yet: %s has had %d of the %d calls that it needs, and %s %d of %d.",
			Name(r.Version), min(s.Evidence.New.Calls, j.callsNeeded()), j.callsNeeded(), names(r.Stable), min(s.Evidence.Old.Calls, minOldCalls), minOldCalls)
		if s.Evidence.New.Calls+s.Evidence.Old.Calls == 0 {
			s.Reason += " Only calls through a proxy that reports its traffic count."
		} else if s.Evidence.New.Failed > 0 {
			s.Tone, s.Reason = admin.Caution, s.Reason+" So far "+j.describeFailures(r)
		}
		if left < 0 {
			s.Tone, s.Verdict = admin.Caution, s.Verdict+", waiting for traffic"
		}
	case finding == warmingUp:
		s.Reason = "Its latency has yet to be compared, since its first calls do not count. So far " + j.describeFailures(r)
	case finding == passed:
		s.Reason = fmt.Sprintf("No worse so far, with %s of the step left: %s", words.Span(left), j.describeFailures(r))
	case j.slow.odds > j.failures.odds && j.slow.odds > 1:
		s.Tone, s.Reason = admin.Caution, "It may be slower, and more calls will tell: "+j.describeLatency(r)
	default:
		s.Tone, s.Reason = admin.Caution, "More calls are needed to tell whether it is worse: "+j.describeFailures(r)
	}
	share, planned := shareOf(fleet, r.Version), float64(w.policy.Percent(r.Step))/100
	if share > planned+0.005 {
		s.Reason += fmt.Sprintf(" It gets %s of calls, not %s, because few instances of %s are left.", percent(share), percent(planned), names(r.Stable))
	} else if share > 0 && share < planned-0.005 {
		s.Reason += fmt.Sprintf(" It gets %s of calls, not %s, because it has few instances.", percent(share), percent(planned))
	}
}

// describeOverflow tells of the versions that should get no calls, and do.
func describeOverflow(s *Status, r record, fleet catalog.Fleet) {
	for _, v := range fleet.Versions {
		switch role := r.plan().RoleOf(v.Version); {
		case v.Share > 0 && role == snapshot.RolledBackVersion:
			s.Tone = admin.Bad
			s.Reason += fmt.Sprintf(" %s was rolled back but still gets %s of calls, because too few instances of %s are left. Start more of them.",
				Name(v.Version), percent(v.Share), names(r.Stable))
		case v.Share > 0 && role == snapshot.RetiredVersion:
			s.Reason += fmt.Sprintf(" %s still gets %s of calls, until %s has more instances.", Name(v.Version), percent(v.Share), names(r.Stable))
		}
	}
}

func weightOf(fleet catalog.Fleet, versions ...string) (weight uint64) {
	for _, v := range fleet.Versions {
		if slices.Contains(versions, v.Version) {
			weight += v.Weight
		}
	}
	return weight
}

func shareOf(fleet catalog.Fleet, version string) float64 {
	if i := slices.IndexFunc(fleet.Versions, func(v catalog.VersionCount) bool { return v.Version == version }); i >= 0 {
		return fleet.Versions[i].Share
	}
	return 0
}

func names(versions []string) string {
	var named []string
	for _, version := range versions {
		named = append(named, Name(version))
	}
	return words.Examples(named)
}

func (j *judge) evidence() Evidence {
	return Evidence{New: sideOf(j.step.new), Old: sideOf(j.step.old)}
}

func sideOf(c traffic.Counts) Side {
	milliseconds := func(q float64) float64 { return float64(c.Latency.Quantile(q).Microseconds()) / 1000 }
	side := Side{Calls: c.Attempts(), Failed: c.FailedAttempts.Total(), P50: milliseconds(0.5), P95: milliseconds(0.95)}
	if side.Failed > 0 {
		side.Cause = c.FailedAttempts.Main().String()
	}
	return side
}

func (j *judge) describeFailures(r record) string {
	e, cause := j.evidence(), ""
	if e.New.Cause != "" {
		cause = " (" + e.New.Cause + ")"
	}
	return fmt.Sprintf("%s failed %s%s, and %s failed %d of %d.",
		Name(r.Version), words.Share(int(e.New.Failed), int(e.New.Calls), "call"), cause, names(r.From), e.Old.Failed, e.Old.Calls)
}

func (j *judge) describeLatency(r record) string {
	bucket := j.slowBucket()
	fresh, old := slowOf(j.step.new, bucket), slowOf(j.step.old, bucket)
	return fmt.Sprintf("%s took over %v for %s, and %s for %.0f of %.0f.",
		Name(r.Version), traffic.Bounds[bucket], words.Share(int(fresh.bad), int(fresh.all), "call"), names(r.From), old.bad, old.all)
}
