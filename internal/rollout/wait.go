package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	pollInterval = 500 * time.Millisecond
	// repeatInterval is how often a wait says again what it waits for, so that a pipeline's log shows it is alive.
	repeatInterval = 30 * time.Second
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

// Wait polls until the rollout of a version has ended. With nil it follows the one last tried. It outlasts a server's
// restart, but fails at once if the first request does. An error says why the version is not In.
func Wait(ctx context.Context, version *string, get func(context.Context) (Status, error), tell func(news string)) (Status, Outcome, error) {
	if version != nil {
		version = new(snapshot.VersionText(*version))
	}
	var last Status
	var told string
	var toldAt time.Time
	tried := false
	for {
		status, err := get(ctx)
		var topic, news string
		switch {
		case err == nil:
			if last = status; version == nil && status.State == InProgress {
				version = &status.Version
			}
			var outcome Outcome
			if outcome, topic, err = status.outcomeOf(version, tried); topic == "" {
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

// outcomeOf says what a wait must still wait for, or else how it ends. tried says that it has seen the version on trial.
func (s Status) outcomeOf(version *string, tried bool) (outcome Outcome, awaited string, err error) {
	role := func(version string) string {
		if i := slices.IndexFunc(s.Versions, func(v Version) bool { return v.Version == version }); i >= 0 {
			return s.Versions[i].Role
		}
		return ""
	}
	if version == nil {
		if i := slices.IndexFunc(s.Versions, func(v Version) bool { return v.Role == snapshot.NewVersion.String() }); i >= 0 {
			return Unknown, fmt.Sprintf("Waiting for an instance of %s to be UP", Name(s.Versions[i].Version)), nil
		} else if s.State == Steady && len(s.From) == 0 {
			return Unknown, "Waiting for a first instance to be UP", nil
		} else if version = &s.Version; s.State == Steady {
			version = &s.From[0]
		}
	}
	latest, name := s.State != Steady && s.Version == *version, Name(*version)
	switch {
	case latest && s.State == InProgress:
		return Unknown, fmt.Sprintf("%s: %s", name, s.Verdict), nil
	case latest && s.State == Unjudged:
		return Unknown, "", fmt.Errorf("%s took over without being judged", name)
	case role(*version) == snapshot.StableVersion.String():
		return In, "", nil
	case latest && s.State == RolledBack, role(*version) == snapshot.RolledBackVersion.String():
		return Out, "", fmt.Errorf("%s was rolled back", name)
	case tried, role(*version) == snapshot.RetiredVersion.String():
		return Out, "", fmt.Errorf("%s was replaced by %s", name, s.Subject())
	default:
		return Unknown, fmt.Sprintf("Waiting for an instance of %s to be UP", name), nil
	}
}
