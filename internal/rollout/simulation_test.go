package rollout

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
)

// The simulation has the default steps, and gives the judge a report every five seconds, as proxies do. No proxy
// ejects an instance in it, which would only lower the number of failed calls.
const (
	reportEvery    = 5 * time.Second
	reportsPerStep = int(5 * time.Minute / reportEvery)
	warmUpReports  = int(maxWarmUp / reportEvery)
)

var defaultSteps = []float64{0.05, 0.25, 0.5}

// version gives the chances that a call in a report fails, and that it takes a second in place of 10 ms.
type version func(report int) (fails, slow float64)

func steadily(fails, slow float64) version {
	return func(int) (float64, float64) { return fails, slow }
}

type simulation struct {
	perSecond float64
	old, new  version
}

type result struct {
	finding     finding
	stepsPassed int
	failedCalls uint64
	reports     int
}

func (s simulation) run(random *rand.Rand) (r result) {
	var j judge
	for inStep := 1; r.reports < 20*reportsPerStep; inStep++ {
		all := int(s.perSecond*reportEvery.Seconds() + random.Float64())
		toNew := binomial(random, all, defaultSteps[r.stepsPassed])
		calls := sides{new: s.new.serve(random, r.reports, toNew), old: s.old.serve(random, r.reports, all-toNew)}
		j.observe(calls, r.reports >= warmUpReports)
		r.reports++
		r.failedCalls += calls.new.FailedAttempts.Total()
		if r.finding = j.finding(); r.finding == failsMore || r.finding == slower {
			return r
		}
		if r.finding == passed && inStep >= reportsPerStep {
			if r.stepsPassed, inStep = r.stepsPassed+1, 0; r.stepsPassed == len(defaultSteps) {
				return r
			}
			j.nextStep()
		}
	}
	return r
}

func (v version) serve(random *rand.Rand, report, calls int) (c traffic.Counts) {
	fails, slow := v(report)
	failed := binomial(random, calls, fails)
	late := binomial(random, calls-failed, slow)
	c.Succeeded, c.FailedAttempts[traffic.Application] = uint64(calls-failed), uint64(failed)
	c.Latency[2], c.Latency[8] = uint64(calls-failed-late), uint64(late)
	return c
}

// binomial skips from one success to the next, so its time goes with the result and not with n.
func binomial(random *rand.Rand, n int, p float64) (successes int) {
	if p <= 0 || p >= 1 {
		return n * int(p)
	}
	rate := -math.Log1p(-p)
	for at := 0.0; ; successes++ {
		if at += math.Floor(random.ExpFloat64()/rate) + 1; at > float64(n) {
			return successes
		}
	}
}

func (s simulation) repeat(runs int) (results []result) {
	for run := range runs {
		results = append(results, s.run(seed.Rand(uint64(run))))
	}
	return results
}

func (r result) rolledBack() bool { return r.finding == failsMore || r.finding == slower }

func TestUnderOnePercentOfEquallyGoodVersionsAreRolledBack(t *testing.T) {
	outage := func(report int) (float64, float64) {
		if report%40 < 4 {
			return 0.6, 0.5
		}
		return 0.001, 0.01
	}
	for name, s := range map[string]simulation{
		"no failures":          {20, steadily(0, 0.01), steadily(0, 0.01)},
		"1% fail":              {20, steadily(0.01, 0.04), steadily(0.01, 0.04)},
		"10% fail":             {20, steadily(0.1, 0.04), steadily(0.1, 0.04)},
		"1% fail, few calls":   {1, steadily(0.01, 0.04), steadily(0.01, 0.04)},
		"outages that hit all": {20, outage, outage},
	} {
		const runs = 1000
		rolledBack, promoted := 0, 0
		for _, r := range s.repeat(runs) {
			if r.rolledBack() {
				rolledBack++
			} else if r.stepsPassed == len(defaultSteps) {
				promoted++
			}
		}
		t.Logf("%s: of %d, %d rolled back and %d promoted", name, runs, rolledBack, promoted)
		if rolledBack*100 >= runs || promoted*100 < runs*95 {
			t.Errorf("%s: too many were rolled back, or too few promoted", name)
		}
	}
}

func TestAVersionThatFailsEveryCallIsOutAfterUnder25(t *testing.T) {
	for _, perSecond := range []float64{1, 5, 20} {
		var most, sum uint64
		results := simulation{perSecond, steadily(0.01, 0), steadily(1, 0)}.repeat(1000)
		for _, r := range results {
			if most, sum = max(most, r.failedCalls), sum+r.failedCalls; r.finding != failsMore || r.failedCalls >= 25 {
				t.Fatalf("at %v calls a second: %+v", perSecond, r)
			}
		}
		t.Logf("at %v calls a second: %d failed calls on average, and %d at most", perSecond, sum/uint64(len(results)), most)
	}
	for _, r := range (simulation{1000, steadily(0.01, 0), steadily(1, 0)}).repeat(20) {
		if r.finding != failsMore || r.reports != 1 {
			t.Fatalf("a busy service was not spared at the first report: %+v", r)
		}
	}
}

func TestAWorseVersionNeverPassesTheFirstStep(t *testing.T) {
	for name, s := range map[string]simulation{
		"20% fail against 1%":            {20, steadily(0.01, 0), steadily(0.2, 0)},
		"20% fail against 1%, few calls": {1, steadily(0.01, 0), steadily(0.2, 0)},
		"half are slow":                  {20, steadily(0, 0.01), steadily(0, 0.5)},
	} {
		var failed uint64
		for _, r := range s.repeat(1000) {
			if failed += r.failedCalls; r.stepsPassed > 0 || !r.rolledBack() {
				t.Fatalf("%s: %+v", name, r)
			}
		}
		t.Logf("%s: %d failed calls on average", name, failed/1000)
	}
}

func TestOnlyALastingFaultRollsAVersionBack(t *testing.T) {
	between := func(from, to int, fails, slow float64) version {
		return func(report int) (float64, float64) {
			if report >= from && report < to {
				return fails, slow
			}
			return 0, 0
		}
	}
	for name, c := range map[string]struct {
		new  version
		want finding
	}{
		"a slow warm-up":              {between(0, warmUpReports, 0, 1), passed},
		"one burst of failures":       {between(30, 31, 1, 0), passed},
		"a fault after a good start":  {between(150, math.MaxInt, 0.2, 0), failsMore},
		"slowness after a good start": {between(150, math.MaxInt, 0, 0.5), slower},
	} {
		for _, r := range (simulation{50, steadily(0, 0), c.new}).repeat(20) {
			if r.finding != c.want {
				t.Errorf("%s: %+v", name, r)
				break
			}
		}
	}
}

func TestAFixPassesAndAVersionAsBrokenDoesNot(t *testing.T) {
	if r := (simulation{20, steadily(1, 0), steadily(0, 0)}).run(seed.Rand(0)); r.stepsPassed != len(defaultSteps) {
		t.Errorf("a fix: %+v", r)
	}
	if r := (simulation{20, steadily(1, 0), steadily(1, 0)}).run(seed.Rand(0)); r.stepsPassed > 0 {
		t.Errorf("as broken: %+v", r)
	}
}
