package rollout

import (
	"fmt"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

const (
	// An outage holds a step once the new version has missed suspiciousMisses calls.
	suspiciousMisses = 20
	// It ends the trial at conclusiveMisses, if some calls were tried and failed, and it has outlasted a restart.
	conclusiveMisses   = 100
	conclusiveFailures = 2
)

// outage is the time since the new version last answered a call. Proxies keep away from instances that are frozen or
// refuse connections, so such a version fails too few calls for the judge.
type outage struct {
	// since is when the first of the failures was seen.
	since  time.Time
	failed traffic.Failures
	// missed is how many calls its share would have come to, going by those that the old version answered.
	missed float64
}

func (o *outage) observe(calls sides, percent int, now time.Time) {
	if calls.new.Succeeded > 0 {
		*o = outage{}
		return
	}
	o.missed += float64(calls.old.Succeeded) * float64(percent) / float64(100-percent)
	for cause, n := range calls.new.FailedAttempts {
		if o.failed[cause] += n; n > 0 && o.since.IsZero() {
			o.since = now
		}
	}
}

func (o *outage) isSuspicious() bool { return o.missed >= suspiciousMisses }

func (o *outage) isConclusive(grace time.Duration, now time.Time) bool {
	return o.missed >= conclusiveMisses && o.failed.Total() >= conclusiveFailures && now.Sub(o.since) >= grace
}

func (o *outage) describe(r record) string {
	text := fmt.Sprintf("%s has answered none of the last %.0f calls that were its share", Name(r.Version), o.missed)
	if o.failed.Total() == 0 {
		return text + ". Proxies cannot reach it, or routes lead elsewhere."
	}
	return fmt.Sprintf("%s. It failed %s (%s), and proxies sent the rest to %s.", text, words.Plural(int(o.failed.Total()), "call"), o.failed.Main(), names(r.From))
}
