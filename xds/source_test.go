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
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	cds = snapshot.Clusters
	eds = snapshot.Endpoints
	lds = snapshot.Listeners
	rds = snapshot.Routes
)

// source is a snapshot.Source whose resources are the text "name@version", padded with spaces if need be.
type source struct {
	mu        sync.RWMutex
	resources map[snapshot.Ref]*snapshot.Resource
	watchers  map[snapshot.Ref]map[*view]bool
	views     int
	// beforeGet, if set, can change the source between any two of the server's reads.
	beforeGet atomic.Pointer[func()]
}

func newSource() *source {
	return &source{resources: map[snapshot.Ref]*snapshot.Resource{}, watchers: map[snapshot.Ref]map[*view]bool{}}
}

// resource needs resources of the type that its own leads to.
func resource(t snapshot.Type, name, version string, needs ...string) *snapshot.Resource {
	r := &snapshot.Resource{
		Ref: snapshot.Ref{Type: t, Name: name}, Version: version,
		Body: &anypb.Any{TypeUrl: t.URL(), Value: []byte(name + "@" + version)},
	}
	for _, need := range needs {
		r.Needs = append(r.Needs, snapshot.Ref{Type: [...]snapshot.Type{cds: eds, lds: rds, rds: cds}[t], Name: need})
	}
	return r
}

func padded(r *snapshot.Resource, size int) *snapshot.Resource {
	r.Body.Value = append(r.Body.Value, strings.Repeat(" ", size)...)
	return r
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
			for v := range s.watchers[watched] {
				v.changed(r.Ref, now)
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

func (s *source) openViews() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.views
}

func (s *source) Open(node *corev3.Node, changed func(snapshot.Ref, time.Time)) (snapshot.View, error) {
	if node.Cluster == "misconfigured" {
		return nil, errors.New("rollcall.role: no such role")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.views++
	return &view{source: s, client: cmp.Or(node.UserAgentName, snapshot.Envoy), changed: changed, watched: map[snapshot.Ref]bool{}}, nil
}

type view struct {
	*source
	client  string
	changed func(snapshot.Ref, time.Time)
	watched map[snapshot.Ref]bool
}

func (v *view) Profile() snapshot.Profile { return snapshot.Profile{Client: v.client, Role: "sidecar"} }

func (v *view) Get(ref snapshot.Ref) *snapshot.Resource {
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

func (v *view) All(t snapshot.Type) []*snapshot.Resource {
	v.mu.RLock()
	all := slices.Collect(maps.Values(v.resources))
	v.mu.RUnlock()
	all = slices.DeleteFunc(all, func(r *snapshot.Resource) bool { return r.Type != t || !v.InWildcard(r.Ref) })
	slices.SortFunc(all, func(a, b *snapshot.Resource) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// InWildcard leaves out the resources named "lazy…", which must be asked for.
func (v *view) InWildcard(ref snapshot.Ref) bool {
	return !strings.HasPrefix(ref.Name, "lazy") && v.Get(ref) != nil
}

func (v *view) Watch(ref snapshot.Ref) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.watchers[ref] == nil {
		v.watchers[ref] = map[*view]bool{}
	}
	v.watchers[ref][v], v.watched[ref] = true, true
}

func (v *view) Unwatch(ref snapshot.Ref) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.watchers[ref], v)
	delete(v.watched, ref)
}

func (v *view) Close() {
	for ref := range v.watched {
		v.Unwatch(ref)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.views--
}
