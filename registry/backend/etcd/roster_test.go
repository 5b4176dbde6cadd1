package etcd

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

const leaseDuration = 10 * time.Second

// pair is a roster, the other node, and a lease that was last renewed when the pair was made.
type pair struct {
	*roster
	t        *testing.T
	revision int64
	renewed  time.Time
}

// What happens in one report interval.
type (
	step  func(p *pair)
	steps []step
)

func weReport(p *pair) {
	p.revision++
	p.mark(p.revision, time.Now())
	p.echoed(time.Now())
}

func itReports(p *pair) { p.reported("other", report{Seen: p.revision}, p.revision) }

func itAnswers(answered bool) step {
	return func(p *pair) {
		for _, q := range p.questions() {
			p.settle(q, answered)
		}
	}
}

func withPair(t *testing.T, test func(*pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pair{roster: newRoster(), t: t}
		p.loaded(time.Now(), false)
		p.run(time.Minute, steps{itReports, weReport})
		p.renewed = time.Now()
		test(p)
	})
}

// run returns when the lease could first expire, counted from its renewal, or 0 if it could not.
func (p *pair) run(length time.Duration, each steps) time.Duration {
	entry := &registry.Entry{Instance: &registry.Instance{LeaseDuration: leaseDuration}}
	for range length / reportInterval {
		time.Sleep(reportInterval)
		for _, step := range each {
			step(p)
		}
		if silentFor := time.Since(p.renewed); !p.renewed.IsZero() && p.mayExpire(entry, silentFor) {
			return silentFor
		}
	}
	return 0
}

func (p *pair) wantExpiry(from, to time.Duration, each ...step) {
	p.t.Helper()
	if got := p.run(time.Minute, each); got < from || got > to {
		p.t.Errorf("the lease could expire after %v, want %v to %v (0 is never)", got, from, to)
	}
}

func TestALeaseExpiresOnceEveryNodeHasReportedPastItsDeadline(t *testing.T) {
	withPair(t, func(p *pair) { p.wantExpiry(leaseDuration, leaseDuration+2*reportInterval, itReports, weReport) })
}

func TestANodeThatAnswersDirectlyDelaysLittle(t *testing.T) {
	withPair(t, func(p *pair) { p.wantExpiry(leaseDuration, leaseDuration+2*time.Second, weReport, itAnswers(true)) })
}

func TestReportsThatWereLongOnTheirWayProveNothing(t *testing.T) {
	withPair(t, func(p *pair) {
		seen := p.revision
		delayed := func(p *pair) { p.reported("other", report{Seen: seen}, p.revision) }
		p.wantExpiry(0, 0, weReport, delayed, itAnswers(false))
	})
}

func TestNothingExpiresWithoutEtcd(t *testing.T) {
	withPair(t, func(p *pair) { p.wantExpiry(0, 0, itAnswers(true)) })
}

func TestADeadNodeMayHaveRenewedAnyLease(t *testing.T) {
	withPair(t, func(p *pair) {
		const died = 8 * time.Second
		p.run(died, steps{itReports, weReport})
		p.wantExpiry(died+leaseDuration, died+leaseDuration+2*reportInterval, weReport, itAnswers(false))
		if time.Sleep(forgetAfter / 2); len(p.forget()) > 0 {
			t.Error("it was forgotten too soon")
		}
		if time.Sleep(forgetAfter); len(p.forget()) != 1 || len(p.list("")) > 0 {
			t.Error("it was not forgotten")
		}
	})
}

func TestSilenceDuringAnOutageIsNoSignOfDeath(t *testing.T) {
	withPair(t, func(p *pair) {
		const outage = 30 * time.Second
		p.run(outage, steps{itAnswers(false)})
		p.wantExpiry(outage+leaseDuration, outage+leaseDuration+3*reportInterval, weReport, itAnswers(false))
	})
}

func TestAReloadGivesEveryLeaseAFullDuration(t *testing.T) {
	withPair(t, func(p *pair) {
		const away = 30 * time.Second
		time.Sleep(away)
		p.loaded(time.Now(), false)
		p.wantExpiry(away+leaseDuration, away+leaseDuration+2*reportInterval, itReports, weReport)
	})
}
