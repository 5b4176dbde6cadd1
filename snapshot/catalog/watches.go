package catalog

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// watches finds the views that a change concerns. It has its own lock, so that watching waits for no build.
type watches struct {
	mu    sync.Mutex
	byRef index[snapshot.Ref, *view]
}

func wildcardOf(t snapshot.Type) snapshot.Ref { return snapshot.Ref{Type: t, Name: snapshot.Wildcard} }

func (w *watches) add(v *view, ref snapshot.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byRef.add(ref, v)
	v.watched[ref] = struct{}{}
}

func (w *watches) remove(v *view, ref snapshot.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byRef.remove(ref, v)
	delete(v.watched, ref)
}

func (w *watches) removeAll(v *view) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ref := range v.watched {
		w.byRef.remove(ref, v)
	}
	clear(v.watched)
}

// notify tells the views that watch a resource by name.
func (w *watches) notify(ref snapshot.Ref, at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for v := range w.byRef[ref] {
		v.changed(ref, at)
	}
}

// notifyWildcard tells the views whose wildcard holds a resource.
func (w *watches) notifyWildcard(ref snapshot.Ref, at time.Time, holds func(*view) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for v := range w.byRef[wildcardOf(ref.Type)] {
		if holds(v) {
			v.changed(ref, at)
		}
	}
}

// notifyOne tells a view of a new config: of members of its wildcards, and of all that it watches by name and
// that may exist without a service.
func (w *watches) notifyOne(v *view, members []snapshot.Ref, at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, ref := range members {
		if _, watched := v.watched[wildcardOf(ref.Type)]; watched {
			v.changed(ref, at)
		}
	}
	for ref := range v.watched {
		if ref.Type != snapshot.Endpoints && ref.Name != snapshot.Wildcard {
			v.changed(ref, at)
		}
	}
}
