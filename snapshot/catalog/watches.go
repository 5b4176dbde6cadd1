package catalog

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// watches finds the views that a change concerns. It has its own lock, so that watching waits for no build.
type watches struct {
	mu      sync.Mutex
	byTopic index[snapshot.Ref, watch]
}

type watch struct {
	*view
	name string
}

// topicOf puts all of a service's assignments under its name, since they change together.
func topicOf(ref snapshot.Ref) snapshot.Ref {
	if ref.Type == snapshot.Endpoints {
		name, _ := snapshot.ParseClusterName(ref.Name)
		ref.Name = name.Service
	}
	return ref
}

func wildcardOf(t snapshot.Type) snapshot.Ref { return snapshot.Ref{Type: t, Name: snapshot.Wildcard} }

func (w *watches) add(v *view, ref snapshot.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byTopic.add(topicOf(ref), watch{v, ref.Name})
	v.watched[ref] = struct{}{}
}

func (w *watches) remove(v *view, ref snapshot.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byTopic.remove(topicOf(ref), watch{v, ref.Name})
	delete(v.watched, ref)
}

func (w *watches) removeAll(v *view) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ref := range v.watched {
		w.byTopic.remove(topicOf(ref), watch{v, ref.Name})
	}
	clear(v.watched)
}

// notify tells the views that watch a topic's resources by name.
func (w *watches) notify(topic snapshot.Ref, at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for watch := range w.byTopic[topic].all {
		watch.changed(snapshot.Ref{Type: topic.Type, Name: watch.name}, at)
	}
}

// notifyWildcard tells the views whose wildcard holds a resource.
func (w *watches) notifyWildcard(ref snapshot.Ref, at time.Time, holds func(*view) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for watch := range w.byTopic[wildcardOf(ref.Type)].all {
		if holds(watch.view) {
			watch.changed(ref, at)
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
