package etcd

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// giveUpAfter is how long a session lasts without hearing from etcd. Shorter gaps cost no reload.
const giveUpAfter = 10 * time.Second

// noticeTime is how long a running node takes to reconnect to a restored etcd, and to find that it has lost writes.
const noticeTime = 4 * reportInterval

var errReplaced = errors.New("it no longer holds what this node wrote there")

// session is one client, one load and one watch. Whatever goes wrong with it, the cure is a new one.
type session struct {
	*Fleet
	client *client
	// header is the value that was loaded, and whole says that the prefix is marked complete.
	header string
	whole  atomic.Bool
	// applied is the revision that the registry has been brought up to.
	applied progress
	// lastReport is the revision of this node's latest report.
	lastReport int64
	rounds     rounds
	decisions  decisionRows
}

// runSession returns why the session ended.
func (f *Fleet) runSession(ctx context.Context) error {
	// The session outlives ctx by as long as leaving takes.
	alive, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	abandon := context.AfterFunc(ctx, func() { end(nil) })
	defer abandon()

	client, err := f.opts.dial(alive)
	if err != nil {
		return err
	}
	defer client.Close()
	if f.previous == nil && f.opts.InProcess == nil {
		if err := client.checkVersion(alive); err != nil {
			return err
		}
	}
	s := &session{Fleet: f, client: client, rounds: rounds{wanted: make(chan struct{}, 1)}}
	if err := s.load(alive); err != nil {
		return err
	}
	if f.previous != nil && f.opts.OnReload != nil {
		f.opts.OnReload()
	}
	f.previous = s
	f.session.Store(s)
	defer f.session.Store(nil)
	abandon()

	var all sync.WaitGroup
	defer all.Wait()
	defer end(nil)
	for _, task := range []func(context.Context) error{s.announceLoaded, s.watch, s.write, s.keepDecisions, s.catchUpReaders, s.deleteStale, s.compact} {
		all.Go(func() { end(task(alive)) })
	}
	serving, stopServing := context.WithCancel(alive)
	defer stopServing()
	defer context.AfterFunc(ctx, stopServing)()
	if err := s.keepReporting(serving); ctx.Err() == nil {
		end(err)
	} else if f.syncedSession() != nil {
		s.leave(alive)
	}
	return context.Cause(alive)
}

// announceLoaded lets the node serve what it has loaded. A prefix that no serving node reports to may be a backup that
// has just been restored, so running nodes first get time to notice, and to withdraw the mark that it is complete.
func (s *session) announceLoaded(ctx context.Context) error {
	if s.whole.Load() && !wait.Closed(s.loaded.Reached) {
		waiting, cancel := context.WithTimeout(ctx, noticeTime)
		defer cancel()
		wait.Until(waiting, s.confirmed.Reached)
	}
	if ctx.Err() == nil {
		if s.whole.Load() {
			s.noteComplete()
		}
		s.loaded.Reach()
	}
	<-ctx.Done()
	return ctx.Err()
}

// sameFleet guards every write, since the client reconnects by itself to whatever is at etcd's address.
func (s *session) sameFleet() clientv3.Cmp {
	return clientv3.Compare(clientv3.Value(s.keys.header), "=", s.header)
}

func (s *session) noteComplete() {
	s.whole.Store(true)
	s.trusted.Store(true)
	s.complete.Reach()
}

// progress is a revision that can be waited for.
type progress struct {
	mu       sync.Mutex
	revision int64
	advanced wait.Broadcast
}

func (p *progress) get() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.revision
}

func (p *progress) set(revision int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.revision = revision
	p.advanced.Send()
}

func (p *progress) await(ctx context.Context, revision int64) error {
	for {
		p.mu.Lock()
		if p.revision >= revision {
			p.mu.Unlock()
			return nil
		}
		advanced := p.advanced.Next()
		p.mu.Unlock()
		if !wait.Until(ctx, advanced) {
			return ctx.Err()
		}
	}
}
