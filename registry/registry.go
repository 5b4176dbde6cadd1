package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/quota"
)

// Errors that writes return.
var (
	ErrNotFound = errors.New("no such instance")
	ErrFull     = errors.New("the registry is full")
	// ErrNotCommitted wraps the Committer's error. The write changed nothing.
	ErrNotCommitted = errors.New("the change could not be stored")
)

// DefaultMaxInstances lets a million instances register from one address, which may not take the last tenth.
const DefaultMaxInstances = 1_200_000

// Committer makes a write durable. It must Merge the record into what it holds, since concurrent commits
// arrive in any order. It reports its own faults: a failed registration or cancel still succeeds.
type Committer interface {
	Commit(ctx context.Context, record Record, origin Origin) error
}

// Options configure a Registry. The zero value is a registry in memory with no self-preservation.
type Options struct {
	Naming Naming
	// Label, if set, gives the metadata with which an instance is stored or imported. It runs under the registry's lock.
	Label func(*Instance) Metadata
	// Committer may be nil.
	Committer Committer
	// CommitDecisions, if set, returns once the registry's Decisions are durable.
	CommitDecisions func(context.Context) error
	// MayExpire, if set, can put off the expiry of a lease that has run out; it is then asked again shortly.
	// It runs under the registry's lock.
	MayExpire    func(entry *Entry, silentFor time.Duration) bool
	Preservation Preservation
	// SweepInterval, if set, batches expiries as Eureka does.
	SweepInterval time.Duration
	// NoLeases stops leases from falling silent or expiring, for a registry that copies another.
	NoLeases bool
	// Shared says that other nodes take writes too, so a cancel of an unknown instance leaves a tombstone, and a
	// heartbeat starts a lapsed lease again: it may have been going to another node.
	Shared bool
	// TombstoneTTL is how late a message may be and still not bring an instance back. The default is 5 minutes.
	TombstoneTTL time.Duration
	MaxInstances int
	// Now is this machine's clock, by which writes are dated. The default is time.Now.
	Now func() time.Time
	Log *zap.Logger
}

// Registry is safe for concurrent use. Leases expire only while Run is running.
type Registry struct {
	opts         Options
	node         string
	clusterClock clusterClock
	decisions    Decisions

	mu          sync.Mutex
	clock       clock
	lastVersion int64
	leases      map[Key]*lease
	queue       leaseQueue
	ended       endedLeases
	absences    map[string]absence
	guard       guard
	capacity    capacity
	challenged  map[Key][]Key
	fragileApps map[string]bool

	imports map[Key]*imported
	twins   twins
	// shown has what is listed under each key, where that is not just a lease's entry.
	shown       map[Key]*Entry
	listedCount int

	followers          []*func(Event)
	recordFollowers    []*func(Event)
	observers          []*func(*Entry, Origin)
	forgetters         []*func(Key)
	partitionObservers []*func([]*Entry)
}

// New returns an empty registry.
func New(opts Options) *Registry {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	opts.MaxInstances = cmp.Or(opts.MaxInstances, DefaultMaxInstances)
	opts.TombstoneTTL = cmp.Or(opts.TombstoneTTL, 5*time.Minute)
	if opts.Now == nil {
		opts.Now = time.Now
	}
	r := &Registry{
		opts:         opts,
		node:         rand.Text()[:8],
		clock:        newClock(),
		leases:       map[Key]*lease{},
		ended:        endedLeases{byKey: map[Key]*lease{}},
		absences:     map[string]absence{},
		clusterClock: clusterClock{members: map[string]memberClock{}},
		guard:        newGuard(opts.Preservation, opts.Log),
		challenged:   map[Key][]Key{},
		imports:      map[Key]*imported{},
		shown:        map[Key]*Entry{},
		fragileApps:  map[string]bool{},
		capacity:     newCapacity(opts.MaxInstances, quota.Memory()),
	}
	r.decisions = Decisions{node: r.node, now: r.Now, commit: opts.CommitDecisions, byName: map[string]Decision{}, kindBytes: map[string]int{}}
	r.ended.capacity = &r.capacity
	r.guard.probe = r.probe
	return r
}

// Naming is how this registry names services.
func (r *Registry) Naming() Naming { return r.opts.Naming }

// Len counts the leases.
func (r *Registry) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.leases)
}

// Registered returns the instance that has a lease, or nil. Unlike Get, it knows nothing of what is imported.
func (r *Registry) Registered(key Key) *Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.registered(key)
}

func (r *Registry) registered(key Key) *Entry {
	if l := r.leases[key]; l != nil {
		return l.entry
	}
	return nil
}

// Amendable reports whether an instance has a lease or an override that has outlasted one, or is imported.
func (r *Registry) Amendable(key Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.amendable(key) || r.imports[key] != nil
}

// Registrations returns every instance that has a lease, in no order.
func (r *Registry) Registrations() []*Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.registrations()
}

func (r *Registry) registrations() []*Entry {
	entries := make([]*Entry, 0, len(r.leases))
	for _, l := range r.queue { // after a start this is their order in memory, which the map's is not
		entries = append(entries, l.entry)
	}
	return entries
}

// Record returns an instance's versioned state, live or ended. Only its Key is set if nothing is known.
func (r *Registry) Record(key Key) Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recordLocked(key)
}

func (r *Registry) recordLocked(key Key) Record {
	if l := r.find(key); l != nil {
		return l.record.Expand()
	}
	return Record{Key: key}
}

// find returns an instance's lease, live or ended, or nil.
func (r *Registry) find(key Key) *lease {
	if l := r.leases[key]; l != nil {
		return l
	}
	return r.ended.byKey[key]
}
