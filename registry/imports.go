package registry

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// overrideRenewal is how old an imported instance's override gets before it is written again.
const overrideRenewal = OverrideLife / 4

// ErrImported refuses a write that only an instance's own source can make.
var ErrImported = errors.New("the instance is imported, not registered: drain it, or change it where it comes from")

// imported is an instance that another system vouches for, such as a Kubernetes pod. It has no lease, so
// self-preservation, the limits and the backends know nothing of it. Only an operator's override gives it a record.
type imported struct {
	entry *Entry
	// departedAt is set once its source has dropped it while it was not UP. It stays until its twin is heard again.
	departedAt *time.Duration
}

// Import adds or changes an imported instance, and takes ownership of it. One that is unchanged causes no event.
func (r *Registry) Import(instance *Instance, source Source) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.putImport(instance, source)
}

// RelabelImports applies Options.Label again to the imported instance with a key, and to a registration's imported twins.
func (r *Registry) RelabelImports(key Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range append(r.twinsUnder(key), key) {
		if i := r.imports[key]; i != nil {
			r.putImport(i.entry.Instance, i.entry.Imported)
		}
	}
}

func (r *Registry) putImport(instance *Instance, source Source) {
	now, old, metadata := time.Now(), r.imports[instance.Key], instance.Metadata
	if r.opts.Label != nil {
		metadata = r.opts.Label(instance)
	}
	if old != nil && *old.entry.Instance == *instance && old.entry.Metadata == metadata {
		return
	}
	entry := &Entry{
		Instance: instance, Status: instance.Status, Metadata: metadata,
		Services: r.opts.Naming.Services(instance), Imported: source, RegisteredAt: now, UpdatedAt: now,
	}
	if old != nil {
		entry.RegisteredAt, entry.UpAt = old.entry.RegisteredAt, old.entry.UpAt
	}
	if entry.UpAt.IsZero() && instance.Status == Up {
		entry.UpAt = now
	}
	r.startMatchingTwins()
	r.imports[instance.Key] = &imported{entry: entry}
	r.swapImport(old, r.imports[instance.Key])
}

// DropImport removes an imported instance, if there is one.
func (r *Registry) DropImport(key Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.imports[key]; old != nil {
		delete(r.imports, key)
		r.swapImport(old, r.departure(old))
	}
}

// swapImport puts next in old's place among the twins, and relists what that touches. Either may be nil.
func (r *Registry) swapImport(old, next *imported) {
	entry := cmp.Or(old, next).entry
	touched := []Key{entry.Key}
	if old != nil {
		touched = append(touched, r.twinsOf(old.entry)...)
		r.twins.removeImport(old)
	}
	if next != nil {
		touched = append(touched, r.twinsOf(next.entry)...)
		r.twins.addImport(next)
	}
	r.relist(touched, Origin{Source: entry.Imported}, nil)
}

// onlyImported reports whether a key is an imported instance's and no lease's.
func (r *Registry) onlyImported(key Key) bool { return r.leases[key] == nil && r.imports[key] != nil }

// KeepImportsOverridden keeps the overrides of imported instances in force until ctx is done. Each is a record with
// no lease, which every node and store would otherwise forget after OverrideLife.
func (r *Registry) KeepImportsOverridden(ctx context.Context) {
	for wait.For(ctx, time.Minute) {
		for _, record := range r.renewOverrides() {
			_ = r.commit(ctx, record, Origin{Source: FromOperator}) // the next renewal comes long before it matters
		}
	}
}

// renewOverrides raises each version by the least step, so that a removal which this node has missed still wins.
func (r *Registry) renewOverrides() (renewed []Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.ended.overridden {
		if record := l.record.Expand(); record.Override.Status != "" && r.imports[record.Key] != nil && r.stateOf(l).Ago > overrideRenewal {
			record.Override.Version.Time++
			renewed = append(renewed, Record{Key: record.Key, Override: record.Override})
		}
	}
	for n, change := range renewed {
		renewed[n] = r.apply(State{Record: change}, Origin{Source: FromOperator})
	}
	return renewed
}
