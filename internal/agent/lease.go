package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

const (
	// longestExchange is the most that a silent server can delay the move to the next.
	longestExchange = 3 * time.Second
	cancelRetry     = 250 * time.Millisecond
)

// lease is the instance's side of its registration.
type lease struct {
	instance registry.Instance
	servers  []*client.Client
	log      *zap.Logger

	current    int    // the server that answered last
	dirty      bool   // no server has the present status
	registered bool   // some server has accepted the instance
	fault      string // the present trouble, logged once
	wasUp      bool
}

// keep sends each status at once, and heartbeats in between, until ctx ends. It
// gives up only if every server refuses an instance that none has ever accepted:
// that is a mistake in the flags, whereas a later fault must not stop a service.
func (l *lease) keep(ctx context.Context, statuses <-chan registry.Status) error {
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case l.instance.Status = <-statuses:
			// Servers keep the registration with the highest stamp, even if our clock steps back.
			l.instance.LastDirty = max(time.Now().UnixMilli(), l.instance.LastDirty+1)
			l.dirty, l.wasUp = true, l.wasUp || l.instance.Status == registry.Up
		case <-due:
		}
		interval := l.instance.RenewalInterval
		due = time.After(interval)
		errs := l.reportToAny(ctx)
		if errs == nil {
			l.fault = ""
			continue
		}
		fault := "no server took the registration or heartbeat; still trying"
		if !slices.ContainsFunc(errs, mayPass) {
			if !l.registered {
				return fmt.Errorf("the registration was refused: %w", errors.Join(errs...))
			}
			fault = "every server refuses the instance; still trying"
		}
		if fault != l.fault && ctx.Err() == nil {
			l.log.Warn(fault, zap.Error(errors.Join(errs...)))
		}
		l.fault = fault
		// Soon enough to save the lease, and spread out so that a fleet does not return as one.
		due = time.After(interval/8 + rand.N(interval/4))
	}
}

// mayPass reports whether trying again could help.
func mayPass(err error) bool {
	status, ok := errors.AsType[*client.StatusError](err)
	return !ok || status.Code >= http.StatusInternalServerError ||
		status.Code == http.StatusRequestTimeout || status.Code == http.StatusTooManyRequests
}

// reportToAny tries each server, starting with the last that answered. It
// returns nil as soon as one does, and otherwise their errors.
func (l *lease) reportToAny(ctx context.Context) []error {
	var errs []error
	for range l.servers {
		if ctx.Err() != nil {
			return append(errs, ctx.Err())
		}
		server := l.servers[l.current]
		err := l.report(server)
		if err == nil {
			if errs != nil || l.fault != "" {
				l.log.Info("reached a server", zap.Stringer("server", server), zap.NamedError("after", errors.Join(errs...)))
			}
			return nil
		}
		errs = append(errs, err)
		l.current = (l.current + 1) % len(l.servers)
	}
	return errs
}

func (l *lease) report(server *client.Client) error {
	if !l.dirty {
		err := l.exchange(func(ctx context.Context) error { return server.Heartbeat(ctx, l.instance.Key, l.instance.LastDirty) })
		if !errors.Is(err, registry.ErrNotFound) {
			return err
		}
	}
	entry := &registry.Entry{Instance: &l.instance, Status: l.instance.Status, Metadata: l.instance.Metadata}
	if err := l.exchange(func(ctx context.Context) error { return server.Register(ctx, entry) }); err != nil {
		return err
	}
	l.dirty, l.registered = false, true
	l.log.Info("registered", zap.Stringer("instance", l.instance.Key), zap.String("status", string(entry.Status)),
		zap.String("url", l.instance.HomePageURL), zap.Stringer("server", server))
	return nil
}

// exchange is not cut short by a shutdown, since an abandoned registration
// could reach the server after the cancel.
func (l *lease) exchange(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), min(l.instance.RenewalInterval, longestExchange))
	defer cancel()
	return call(ctx)
}

// cancel returns after one try. If no server took it, it goes on trying until ctx ends, since one may be restarting.
func (l *lease) cancel(ctx context.Context) {
	if l.instance.Status == "" {
		return // nothing was ever sent
	}
	err := l.cancelAtAll()
	if err == nil {
		return
	}
	l.log.Warn("could not deregister; unless a later try does, the instance stays listed until its lease ends", zap.Error(err))
	go func() {
		for wait.For(ctx, cancelRetry) && l.cancelAtAll() != nil {
		}
	}()
}

// cancelAtAll tells every server at once, so that one which hangs, or is cut off from
// the others, keeps no traffic coming. It fails only if all do.
func (l *lease) cancelAtAll() error {
	errs := make([]error, len(l.servers))
	var calls sync.WaitGroup
	for i, server := range l.servers {
		calls.Go(func() {
			err := l.exchange(func(ctx context.Context) error { return server.Cancel(ctx, l.instance.Key) })
			if !errors.Is(err, registry.ErrNotFound) {
				errs[i] = err
			}
		})
	}
	calls.Wait()
	if !slices.Contains(errs, nil) {
		return errors.Join(errs...)
	}
	l.log.Info("deregistered", zap.Stringer("instance", l.instance.Key))
	return nil
}
