package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/quota"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// The routes below jsonapi.Prefix. Both need the operate role.
const (
	BackupRoute  = "backup"
	RestoreRoute = "restore"
)

const (
	// maxRequest holds a part that has just reached partSize with the longest line.
	maxRequest = 16 << 20
	// stateBytes is what a backup keeps of each instance until its reader has finished.
	stateBytes = 512
	// restorers is how many commits can share a write to the disk or to etcd.
	restorers = 128
)

// Server serves the two routes.
type Server struct {
	Registry *registry.Registry
	// Complete returns nil if the registry is fit to serve, and so is worth a backup.
	Complete func(context.Context) error
	// Writable returns nil if a restore can be stored. It may be while the registry is not complete.
	Writable func(context.Context) error
	// LeftOut starts the names of the decisions that are neither saved nor restored.
	LeftOut []string
	Log     *zap.Logger

	// restoring bounds the memory that restores take to one request's.
	restoring atomic.Bool
}

// Restored counts a backup's instances by what a restore made of them.
type Restored struct {
	// Leases were changed and are registered. Waiting ones were changed and are not, but have an override for when
	// they return.
	Leases  int `json:"leases"`
	Waiting int `json:"waiting"`
	// Unchanged ones were the same or newer in the registry, or had ended.
	Unchanged int `json:"unchanged"`
	// Decisions counts what else was changed, such as the state of a rollout.
	Decisions int `json:"decisions,omitempty"`
}

func (s *Server) portable(decisions []registry.Decision) []registry.Decision {
	return slices.DeleteFunc(slices.Clone(decisions), func(decision registry.Decision) bool {
		return slices.ContainsFunc(s.LeftOut, func(prefix string) bool { return strings.HasPrefix(decision.Name, prefix) })
	})
}

// ServeBackup answers with a backup of one moment.
func (s *Server) ServeBackup(w http.ResponseWriter, r *http.Request) {
	if err := cmp.Or(s.Complete(r.Context()), quota.Reserve(w, s.Registry.Len()*stateBytes)); err != nil {
		jsonapi.Handler[any](func(context.Context, url.Values) (any, error) { return nil, err }).ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Cache-Control", "no-store")
	states, now := s.Registry.States(), time.Now().UTC()
	if err := write(w, now, s.portable(s.Registry.Decisions().List("")), len(states), func(i int) item {
		return item{Record: states[i].Record, HeardAt: now.Add(-states[i].Ago), Lapsed: states[i].Lapsed}
	}); err == nil { // otherwise the caller has gone, or finds no checksum
		s.Log.Info("sent a backup", zap.String("by", auth.CallerOf(r.Context()).Actor()), zap.Int("instances", len(states)))
	}
}

// ServeRestore merges the backup in the request's body, once all of it has been checked.
func (s *Server) ServeRestore(w http.ResponseWriter, r *http.Request) {
	jsonapi.Handler[Restored](func(ctx context.Context, _ url.Values) (Restored, error) {
		if err := s.Writable(ctx); err != nil {
			return Restored{}, err
		}
		if !s.restoring.CompareAndSwap(false, true) {
			return Restored{}, errors.New("another restore is in progress")
		}
		defer s.restoring.Store(false)
		var items []item
		header, err := read(http.MaxBytesReader(w, r.Body, maxRequest), func(it item, _ int) error {
			items = append(items, it)
			return nil
		})
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return Restored{}, &jsonapi.Error{
				Status:  http.StatusRequestEntityTooLarge,
				Message: fmt.Sprintf("the backup is over %d MiB; `rollcall restore` sends one in parts", maxRequest>>20),
			}
		} else if err != nil {
			return Restored{}, jsonapi.BadRequest("the backup was refused, and nothing was changed: %v", err)
		}
		caller := auth.CallerOf(ctx)
		// Decisions come first, so that no instance of a version that was rolled back gets a request.
		decisions, err := s.Registry.Decisions().Adopt(s.portable(header.decisions)...)
		if err == nil && len(header.decisions) > 0 {
			err = s.Registry.Decisions().Commit(ctx)
		}
		if err != nil {
			return Restored{}, fmt.Errorf("the restore is incomplete, and can be run again: %w", err)
		}
		restored, err := s.restore(ctx, items, registry.Origin{Source: registry.FromBackup, Actor: caller.Actor(), Addr: caller.Addr().String()})
		restored.Decisions = decisions
		return restored, err
	}).ServeHTTP(w, r)
}

func (s *Server) restore(ctx context.Context, items []item, origin registry.Origin) (Restored, error) {
	var leases, waiting atomic.Int64
	var group errgroup.Group
	group.SetLimit(restorers)
	for _, it := range items {
		group.Go(func() error {
			if err := codec.CheckRecord(it.Record); err != nil {
				s.Log.Warn("restored only the override of an instance", zap.Stringer("instance", it.Record.Key), zap.Error(err))
				it.Record.Registration, it.Record.Edits = registry.Registration{}, nil
			}
			ago := min(max(time.Since(it.HeardAt), 0), registry.Unheard.Ago)
			changed, err := s.Registry.Restore(ctx, registry.State{Record: it.Record, Liveness: registry.Liveness{Ago: ago, Lapsed: it.Lapsed}}, origin)
			if err != nil {
				return fmt.Errorf("the restore is incomplete, and can be run again: %s: %w", it.Record.Key, err)
			}
			if now := s.Registry.State(it.Record.Key); changed && !now.Lapsed {
				leases.Add(1)
			} else if changed && now.Override.Status != "" {
				waiting.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	restored := Restored{Leases: int(leases.Load()), Waiting: int(waiting.Load())}
	restored.Unchanged = len(items) - restored.Leases - restored.Waiting
	s.Log.Info("restored from a backup", zap.String("by", origin.Actor), zap.Int("leases", restored.Leases),
		zap.Int("waiting", restored.Waiting), zap.Error(err))
	return restored, err
}
