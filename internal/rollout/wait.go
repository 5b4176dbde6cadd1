package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	pollInterval = 500 * time.Millisecond
	// repeatInterval is how often a wait says again what it waits for, so that a pipeline's log shows it is alive.
	repeatInterval = 30 * time.Second
	// justEnded is how long before a wait began its rollout may have ended.
	justEnded = time.Minute
)

// Outcome is how a wait ended.
type Outcome uint8

// The outcomes.
const (
	// Unknown is a rollout that has not ended, or that ended with no comparison.
	Unknown Outcome = iota
	// In is a version that is stable, and Out one that was rolled back or replaced.
	In
	Out
)

// Subject names the version that the status is about.
func (s Status) Subject() string {
	if s.State == Steady {
		return names(s.From)
	}
	return Name(s.Version)
}

// Wait polls until the rollout of a version has ended. With nil it follows the present rollout, or else the next. It
// outlasts a server's restart, but fails at once if the first request does. An error says why the version is not In.
func Wait(ctx context.Context, version *string, get func(context.Context) (Status, error), tell func(news string)) (Status, Outcome, error) {
	if version != nil {
		version = new(snapshot.VersionText(*version))
	}
	var first, last Status
	var told string
	var toldAt time.Time
	tried := false
	for {
		status, err := get(ctx)
		var topic, news string
		switch {
		case err == nil:
			if last = status; first.Service == "" {
				first = status
			}
			if version == nil {
				version = status.awaitedSince(first)
			}
			if version == nil {
				topic = "Waiting for a new version to be UP. To ask about an earlier one, give --version"
				news = topic
				break
			}
			var outcome Outcome
			if outcome, topic, err = status.outcomeOf(*version, tried); topic == "" {
				return last, outcome, err
			}
			if news = topic; status.State == InProgress && status.Version == *version {
				tried, news = true, topic+". "+status.Reason
			}
		case last.Service == "" || jsonapi.IsFinal(err):
			return last, Unknown, err
		default:
			topic, news = "unreachable", "Trying again: "+err.Error()
		}
		if ctx.Err() == nil && (topic != told || time.Since(toldAt) >= repeatInterval) {
			told, toldAt = topic, time.Now()
			tell(news)
		}
		if !wait.For(ctx, pollInterval) {
			return last, Unknown, context.Cause(ctx)
		}
	}
}

// awaitedSince is the version that a wait which names none is about, or nil if that has yet to come. The result of an
// earlier deploy must not pass for that of one whose instances are still starting.
func (s Status) awaitedSince(first Status) *string {
	runs := func(role snapshot.VersionRole) bool {
		return slices.ContainsFunc(s.Versions, func(v Version) bool { return v.Role == role.String() })
	}
	changed := s.State != first.State || s.Subject() != first.Subject()
	// A deploy that has stopped the old version has had its result.
	unclaimed := s.Ago <= words.SecondsOf(justEnded) && (s.State != Promoted || runs(snapshot.RetiredVersion))
	switch {
	case s.State == InProgress:
		return &s.Version
	case runs(snapshot.NewVersion): // it is not UP yet
		return nil
	case s.State == Steady && changed && len(s.From) > 0:
		return &s.From[0]
	case s.State != Steady && (changed || unclaimed):
		return &s.Version
	}
	return nil
}

// outcomeOf says what a wait must still wait for, or else how it ends. tried says that it has seen the version on trial.
func (s Status) outcomeOf(version string, tried bool) (outcome Outcome, awaited string, err error) {
	var role string
	if i := slices.IndexFunc(s.Versions, func(v Version) bool { return v.Version == version }); i >= 0 {
		role = s.Versions[i].Role
	}
	latest, name := s.State != Steady && s.Version == version, Name(version)
	// A version that lost only its instances needs no retry, since it is tried again when they return.
	isOut := latest && s.State == RolledBack && (tried || slices.Contains(s.Actions, Retry))
	switch {
	case latest && s.State == InProgress:
		return Unknown, fmt.Sprintf("%s: %s", name, s.Verdict), nil
	case latest && s.State == Unjudged:
		return Unknown, "", fmt.Errorf("%s took over without being judged", name)
	case role == snapshot.StableVersion.String():
		return In, "", nil
	case isOut, role == snapshot.RolledBackVersion.String():
		return Out, "", fmt.Errorf("%s was rolled back", name)
	case tried, role == snapshot.RetiredVersion.String():
		return Out, "", fmt.Errorf("%s was replaced by %s", name, s.Subject())
	default:
		return Unknown, fmt.Sprintf("Waiting for an instance of %s to be UP", name), nil
	}
}
