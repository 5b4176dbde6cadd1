package rollout

import (
	"math"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/traffic"
)

// The test for harm. It is run twice, on failures and on slow calls.
const (
	// harmRatio is how many times the old version's rate the test is tuned to find.
	harmRatio = 3
	// harmOdds is the evidence that rolls a version back. One that is as good as the old reaches it in under one
	// rollout of this many, however long that lasts and however often the evidence is looked at (Ville's inequality).
	harmOdds = 250
	// Tolerances are added to the old version's rates, so that a difference too small to matter is no harm.
	failureTolerance = 0.002
	slowTolerance    = 0.05
	// batchCalls is how many of the old version's calls a comparison waits for. Both sides then span the same time.
	batchCalls = 20
	// minSlow keeps a few milliseconds from counting as slow.
	minSlow = 25 * time.Millisecond
)

// The test that a step must pass.
const (
	// passOdds is the evidence needed against a failure rate that is passMargin above one and a half times the old.
	passOdds   = 100
	passMargin = 0.05
	// minOldCalls is enough to estimate the old version's rate.
	minOldCalls = 50
	// minWarmCalls keeps a step from passing before latency has been compared.
	minWarmCalls = 20
)

// finding is what the evidence says.
type finding uint8

const (
	tooFewCalls finding = iota
	warmingUp
	// undecided has enough calls for a version that fails none, but this one leans towards harm.
	undecided
	passed
	failsMore
	slower
)

// judge weighs one version against those before it. It is pure: the same calls give the same finding.
type judge struct {
	// step has the calls of the present step, and batch those that have yet to be compared.
	step, batch sides
	// oldLatency covers all steps, and says what is slow.
	oldLatency     traffic.Latency
	failures, slow harmTest
	// warmCalls counts the new version's calls after its warm-up, over all steps.
	warmCalls uint64
}

type sides struct{ new, old traffic.Counts }

func (s *sides) add(other sides) {
	s.new.Add(other.new)
	s.old.Add(other.old)
}

// observe takes the calls of one interval. While the new version is warming up its latency does not count.
func (j *judge) observe(calls sides, warm bool) {
	j.step.add(calls)
	for i, n := range calls.old.Latency {
		j.oldLatency[i] += n
	}
	if warm {
		j.warmCalls += calls.new.Attempts()
	} else {
		calls.new.Latency, calls.old.Latency = traffic.Latency{}, traffic.Latency{}
	}
	if j.batch.add(calls); j.batch.old.Attempts() < batchCalls {
		return
	}
	mostlyFails := 2*j.step.new.FailedAttempts.Total() > j.step.new.Attempts()
	j.failures.add(failuresOf(j.batch.new), failuresOf(j.batch.old), failureTolerance, mostlyFails)
	bucket := j.slowBucket()
	j.slow.add(slowOf(j.batch.new, bucket), slowOf(j.batch.old, bucket), slowTolerance, false)
	j.batch = sides{}
}

// nextStep keeps the evidence of harm, since the odds of a wrong rollback hold for the rollout as a whole.
func (j *judge) nextStep() { j.step = sides{} }

func (j *judge) finding() finding {
	switch {
	case j.failures.proven:
		return failsMore
	case j.slow.proven:
		return slower
	case j.step.old.Attempts() < minOldCalls || j.step.new.Attempts() < j.callsNeeded():
		return tooFewCalls
	case j.passEvidence(failuresOf(j.step.new)) < math.Log(passOdds) || j.failures.odds > 1 || j.slow.odds > 1:
		return undecided
	case j.warmCalls < minWarmCalls && j.step.new.Latency.Total() > 0: // some proxies report none
		return warmingUp
	default:
		return passed
	}
}

// passEvidence is the log of the odds that calls came from a version as good as the old, and not from a worse one.
func (j *judge) passEvidence(calls tally) float64 {
	old := failuresOf(j.step.old)
	// The cap lets a fix for a broken version pass, and not a version that is as broken.
	good := min(old.bad/max(old.all, 1), 0.4) + failureTolerance
	bad := 1.5*good + passMargin
	return calls.bad*math.Log(good/bad) + (calls.all-calls.bad)*math.Log((1-good)/(1-bad))
}

// callsNeeded is the fewest with which a step can pass.
func (j *judge) callsNeeded() uint64 {
	return uint64(math.Ceil(math.Log(passOdds) / j.passEvidence(tally{all: 1})))
}

// slowBucket is the last bucket that is not slow. It ends well above the old version's 95th percentile.
func (j *judge) slowBucket() int {
	bucket, _ := slices.BinarySearch(traffic.Bounds[:], max(j.oldLatency.Quantile(0.95)*5/4, minSlow))
	return min(bucket, len(traffic.Bounds)-1)
}

// tally counts calls, and the bad ones among them.
type tally struct{ bad, all float64 }

func failuresOf(c traffic.Counts) tally {
	return tally{float64(c.FailedAttempts.Total()), float64(c.Attempts())}
}

func slowOf(c traffic.Counts, bucket int) tally {
	calls := tally{all: float64(c.Latency.Total())}
	for _, n := range c.Latency[bucket+1:] {
		calls.bad += float64(n)
	}
	return calls
}

// harmTest is a sequential test of which side the bad calls fall on. If the versions are alike, each falls on the new
// one with that one's share of the calls, whatever the rate. So an outage that hits both is no evidence.
type harmTest struct {
	// odds sums a likelihood ratio for each batch at which the harm may have begun, with weights that add up to 1.
	// A long good start therefore cannot hide a later fault.
	odds    float64
	batches float64
	proven  bool
}

// add takes one batch. Bad calls come in bursts, so one batch is not enough for a rollback unless it is conclusive.
func (h *harmTest) add(fresh, old tally, tolerance float64, conclusive bool) {
	if fresh.all == 0 || old.all == 0 {
		return
	}
	share := fresh.all / (fresh.all + old.all)
	scale := 1 - share + harmRatio*share
	evidence := fresh.bad*math.Log(harmRatio/scale) - (old.bad+tolerance*old.all)*math.Log(scale)
	limit := 0.75 * math.Log(harmOdds)
	if conclusive {
		limit = 100 // which keeps the odds finite
	}
	h.batches++
	h.odds = min((h.odds+1/(h.batches*(h.batches+1)))*math.Exp(min(evidence, limit)), harmOdds)
	h.proven = h.proven || h.odds >= harmOdds
}
