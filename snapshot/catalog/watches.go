package catalog

import (
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// watches finds the watchers that a change concerns. It has its own lock, so that watching waits for no build.
type watches struct {
	mu     sync.Mutex
	topics map[snapshot.Ref]*topic
	// assignments holds the topics of each service's endpoints, which change together.
	assignments index[string, *topic]
}

// topic is a name that has watches.
type topic struct {
	snapshot.Ref
	watches []*watch
}

type watch struct {
	view  *view
	by    snapshot.Watcher
	topic *topic
	// position is the watch's own in its topic.
	position int
}

func (t *topic) service() string {
	name, _ := snapshot.ParseClusterName(t.Name)
	return name.Service
}

func (v *view) Watch(ref snapshot.Ref, by snapshot.Watcher) snapshot.Watch {
	ws, w := &v.catalog.watches, &watch{view: v, by: by}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	t := ws.topics[ref]
	if t == nil {
		t = &topic{Ref: ref}
		ws.topics[ref] = t
		if ref.Type == snapshot.Endpoints {
			ws.assignments.add(t.service(), t)
		}
	}
	w.topic, w.position = t, len(t.watches)
	t.watches = append(t.watches, w)
	if w.concernsOwn() {
		v.ownWatches = append(v.ownWatches, w)
	}
	return w
}

func (w *watch) Stop() {
	ws, t := &w.view.catalog.watches, w.topic
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.concernsOwn() {
		w.view.ownWatches = slices.DeleteFunc(w.view.ownWatches, func(other *watch) bool { return other == w })
	}
	last := len(t.watches) - 1
	moved := t.watches[last]
	t.watches[w.position], moved.position = moved, w.position
	t.watches[last], t.watches = nil, t.watches[:last]
	if last == 0 {
		delete(ws.topics, t.Ref)
		ws.assignments.remove(t.service(), t)
	}
}

// concernsOwn reports whether the watch may be for a resource that changes for one sidecar alone.
// Every sidecar has the same names for those, so their topics would wake them all.
func (w *watch) concernsOwn() bool {
	return w.topic.Name == snapshot.Wildcard || w.view.local.App != "" && snapshot.IsInbound(w.topic.Ref)
}

// notifyView tells one view of a change to a resource of its own.
func (ws *watches) notifyView(v *view, ref snapshot.Ref, at time.Time) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range v.ownWatches {
		if w.topic.Ref == ref || w.topic.Ref == (snapshot.Ref{Type: ref.Type, Name: snapshot.Wildcard}) {
			w.by.Changed(ref.Name, at)
		}
	}
}

func (t *topic) notify(at time.Time) {
	for _, w := range t.watches {
		w.by.Changed(t.Name, at)
	}
}

// notify tells those that watch a resource by name.
func (ws *watches) notify(ref snapshot.Ref, at time.Time) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if t := ws.topics[ref]; t != nil {
		t.notify(at)
	}
}

// notifyAssignments tells those that watch the endpoints of any of a service's clusters.
func (ws *watches) notifyAssignments(service string, at time.Time) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for t := range ws.assignments[service].all {
		t.notify(at)
	}
}

// notifyAllButAssignments tells of all that is watched by name and may exist without a service.
func (ws *watches) notifyAllButAssignments(at time.Time) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for ref, t := range ws.topics {
		if ref.Type != snapshot.Endpoints && ref.Name != snapshot.Wildcard {
			t.notify(at)
		}
	}
}

// each visits the watches of a name, which may be the wildcard.
func (ws *watches) each(ref snapshot.Ref, visit func(*watch)) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if t := ws.topics[ref]; t != nil {
		for _, w := range t.watches {
			visit(w)
		}
	}
}

// assignmentNames returns the names under which a service's endpoints are watched.
func (ws *watches) assignmentNames(service string) (names []string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for t := range ws.assignments[service].all {
		names = append(names, t.Name)
	}
	return names
}
