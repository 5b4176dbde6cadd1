package registry

import (
	"slices"
	"time"
)

// Origin says where a write came from. Its JSON form is stored with overrides.
type Origin struct {
	Source Source `json:"source,omitempty"`
	// Actor is the caller's credential or the peer's name. It is empty for an anonymous caller.
	Actor string `json:"actor,omitempty"`
	// Addr is the IP address of the caller, peer or mirrored server, if it came over the network.
	Addr string `json:"addr,omitempty"`
}

// Source is the kind of an Origin. Followers use it to avoid sending a change back.
type Source string

// The places that writes come from.
const (
	FromClient   Source = "client"   // the Eureka API
	FromOperator Source = "operator" // the admin API
	FromLease    Source = "lease"    // this node's own clock
	FromBackup   Source = "backup"   // an operator's restore
	FromStore    Source = "store"
	FromPeer     Source = "peer"
	FromEtcd     Source = "etcd"
	FromMirror   Source = "mirror"
	// FromKubernetes imports instances, and writes no records.
	FromKubernetes Source = "kubernetes"
)

// Local reports whether a caller made the write on this node.
func (s Source) Local() bool { return s == FromClient || s == FromOperator || s == FromBackup }

// EventKind says what happened to an instance.
type EventKind string

// The kinds of event in the feed.
const (
	// Registered is also a lapsed lease that has been heard again, and Expired is this node's opinion that one has lapsed.
	Registered      EventKind = "registered"
	Cancelled       EventKind = "cancelled"
	Expired         EventKind = "expired"
	Overridden      EventKind = "overridden"
	OverrideRemoved EventKind = "override-removed"
	MetadataEdited  EventKind = "metadata-edited"
	// Reconciled brings a live record an earlier lease's tombstone, or its Sharing. Eureka's clients see no difference.
	Reconciled EventKind = "reconciled"
	// FellSilent and Resumed are this node's opinion of a lease. They change Entry.Silent and no Record.
	FellSilent EventKind = "fell-silent"
	Resumed    EventKind = "resumed"
)

// Event is one step of the feed.
type Event struct {
	At     time.Time
	Kind   EventKind
	Origin Origin
	// State is the instance's whole record after the event. Its Liveness is set only if there is then no lease.
	State
	// Before is nil for a lease that starts, After for one that ends, and both for a change to a record with no lease.
	Before, After *Entry
}

// ChangesRecord reports whether the record has changed, or a lease has started or ended.
func (e Event) ChangesRecord() bool { return e.Kind != FellSilent && e.Kind != Resumed }

// FollowRecords is Follow for a backend. It shows leases and records, and nothing that is imported.
func (r *Registry) FollowRecords(start func([]*Entry), follow func(Event)) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if start != nil {
		start(r.registrations())
	}
	return subscribe(r, &r.recordFollowers, &follow)
}

// ObserveHeartbeats calls observe for each heartbeat that renews a lease, under the same rules as Follow.
func (r *Registry) ObserveHeartbeats(observe func(*Entry, Origin)) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return subscribe(r, &r.observers, &observe)
}

func subscribe[F any](r *Registry, list *[]*F, callback *F) (stop func()) {
	*list = append(*list, callback)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		*list = slices.DeleteFunc(*list, func(other *F) bool { return other == callback })
	}
}

func (r *Registry) publish(event Event) {
	event.At = time.Now()
	r.capacity.note(event)
	for _, follow := range r.recordFollowers {
		(*follow)(event)
	}
	r.list(event)
}
