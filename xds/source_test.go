package xds_test

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	cds = snapshot.Clusters
	eds = snapshot.Endpoints
	lds = snapshot.Listeners
	rds = snapshot.Routes
	sds = snapshot.Secrets
)

// source is a snapshot.Source whose resources are the text "name@version", padded with spaces if need be.
type source struct {
	mu        sync.RWMutex
	resources map[snapshot.Ref]*snapshot.Resource
	watchers  map[snapshot.Ref]map[*watch]bool
	scopes    int
	// beforeGet, if set, can change the source between any two of the server's reads.
	beforeGet atomic.Pointer[func()]
}

func newSource() *source {
	return &source{resources: map[snapshot.Ref]*snapshot.Resource{}, watchers: map[snapshot.Ref]map[*watch]bool{}}
}

// resource needs resources of the type that its own leads to.
func resource(t snapshot.Type, name, version string, needs ...string) *snapshot.Resource {
	r := snapshot.NewResource(snapshot.Ref{Type: t, Name: name}, version, []byte(name+"@"+version))
	for _, need := range needs {
		r.Needs = append(r.Needs, snapshot.Ref{Type: [...]snapshot.Type{cds: eds, lds: rds, rds: cds}[t], Name: need})
	}
	return r
}

func padded(r *snapshot.Resource, size int) *snapshot.Resource {
	return snapshot.NewResource(r.Ref, r.Version, []byte(string(r.Body.Value)+strings.Repeat(" ", size)), r.Needs...)
}

func cluster(name, version string) *snapshot.Resource { return resource(cds, name, version, name) }

func gone(t snapshot.Type, name string) *snapshot.Resource {
	return &snapshot.Resource{Ref: snapshot.Ref{Type: t, Name: name}}
}

// set applies its changes at once, and then announces them in the order given.
func (s *source) set(changes ...*snapshot.Resource) {
	s.setSilently(changes...)
	s.mu.RLock()
	defer s.mu.RUnlock()
	now := time.Now()
	for _, r := range changes {
		for _, watched := range []snapshot.Ref{r.Ref, {Type: r.Type, Name: snapshot.Wildcard}} {
			for w := range s.watchers[watched] {
				w.by.Changed(r.Name, now)
			}
		}
	}
}

func (s *source) setSilently(changes ...*snapshot.Resource) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range changes {
		if r.Body == nil {
			delete(s.resources, r.Ref)
		} else {
			s.resources[r.Ref] = r
		}
	}
}

func (s *source) openScopes() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.scopes
}

func (s *source) openWatches() (count int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, watches := range s.watchers {
		count += len(watches)
	}
	return count
}

func (s *source) Open(node *corev3.Node) (snapshot.Scope, error) {
	if node.Cluster == "misconfigured" {
		return nil, errors.New("rollcall.role: no such role")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scopes++
	return &scope{source: s, client: cmp.Or(node.UserAgentName, snapshot.Envoy)}, nil
}

type scope struct {
	*source
	client string
}

func (v *scope) Profile() snapshot.Profile {
	return snapshot.Profile{Client: v.client, Role: "sidecar"}
}

func (v *scope) Get(ref snapshot.Ref) *snapshot.Resource {
	if interrupt := v.beforeGet.Load(); interrupt != nil {
		(*interrupt)()
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	if r := v.resources[ref]; r != nil || ref.Type != eds {
		return r
	}
	return resource(eds, ref.Name, "empty")
}

// AtOnce reads a copy, so that beforeGet can change the source meanwhile.
func (v *scope) AtOnce(read func(snapshot.Reader)) {
	v.mu.RLock()
	still := &source{resources: maps.Clone(v.resources)}
	v.mu.RUnlock()
	still.beforeGet.Store(v.beforeGet.Load())
	read(&scope{source: still})
}

func (v *scope) All(t snapshot.Type) []*snapshot.Resource {
	v.mu.RLock()
	all := slices.Collect(maps.Values(v.resources))
	v.mu.RUnlock()
	all = slices.DeleteFunc(all, func(r *snapshot.Resource) bool { return r.Type != t || !v.InWildcard(r.Ref) })
	slices.SortFunc(all, func(a, b *snapshot.Resource) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func (v *scope) Use(ref snapshot.Ref) bool {
	return v.Get(snapshot.Ref{Type: cds, Name: ref.Name}) != nil
}

// InWildcard leaves out the resources named "lazy…", which must be asked for.
func (v *scope) InWildcard(ref snapshot.Ref) bool {
	return !strings.HasPrefix(ref.Name, "lazy") && v.Get(ref) != nil
}

type watch struct {
	*source
	ref snapshot.Ref
	by  snapshot.Watcher
}

func (v *scope) Watch(ref snapshot.Ref, by snapshot.Watcher) snapshot.Watch {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.watchers[ref] == nil {
		v.watchers[ref] = map[*watch]bool{}
	}
	w := &watch{v.source, ref, by}
	v.watchers[ref][w] = true
	return w
}

func (w *watch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.watchers[w.ref][w] {
		panic("a watch was stopped twice")
	}
	delete(w.watchers[w.ref], w)
}

func (v *scope) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.scopes--
}
