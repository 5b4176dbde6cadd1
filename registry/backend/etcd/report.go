package etcd

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// keepReporting also tests the whole loop through etcd and back, and returns when that is broken.
func (s *session) keepReporting(ctx context.Context) error {
	for working := time.Now(); ; {
		sent := time.Now()
		all, err := s.report(ctx, false)
		if err == nil {
			err = s.awaitEcho(ctx, sent)
		}
		switch {
		case ctx.Err() != nil || errors.Is(err, errReplaced):
			return err
		case err == nil:
			working = time.Now()
			s.noteRecovery()
		case time.Since(working) > giveUpAfter:
			return err
		default:
			s.noteFault(err)
		}
		if (all || err != nil) && !wait.For(ctx, reportInterval-time.Since(sent)) {
			return ctx.Err()
		}
	}
}

// report publishes the heartbeats that this node has taken, and says whether that was all of them.
func (s *session) report(ctx context.Context, leaving bool) (all bool, err error) {
	sent, seen := time.Now(), s.applied.get()
	calls, all := s.heard.toReport()
	next := report{Identity: s.self, Beats: pack(calls), Left: leaving && all, Starting: !wait.Closed(s.loaded.Reached), ClockReading: s.registry.ReadClock()}
	if all {
		next.Seen = seen
	}
	// An earlier report that is missing shows an etcd that has been wiped or restored, or that has forgotten this node.
	remembered := clientv3.Compare(clientv3.ModRevision(s.reportKey()), ">", s.lastReport-1)
	response, err := s.client.txn(ctx, []clientv3.Cmp{s.sameFleet(), remembered}, clientv3.OpPut(s.reportKey(), encode(next)))
	if err != nil {
		return false, err
	}
	if !response.Succeeded {
		return false, errReplaced
	}
	s.lastReport = response.Header.Revision
	s.heard.reported(calls)
	s.roster.mark(s.lastReport, sent)
	return all, nil
}

func (s *session) reportKey() string { return s.keys.nodes + s.id }

func (s *session) awaitEcho(ctx context.Context, sent time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if s.applied.await(ctx, s.lastReport) != nil {
		return errors.New("the watch has fallen behind")
	}
	s.roster.echoed(sent)
	return nil
}

// leave hands over the last writes and heartbeats, so that a planned stop delays no eviction.
// If it fails, the others treat this node as one that has died.
func (s *session) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	for !s.backlog.empty() && wait.For(ctx, 10*time.Millisecond) {
	}
	for all := false; !all; {
		var err error
		if all, err = s.report(ctx, true); err != nil {
			return
		}
	}
	_, _ = s.client.txn(ctx, nil, clientv3.OpDelete(s.reportKey()))
}
