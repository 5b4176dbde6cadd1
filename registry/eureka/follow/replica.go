package follow

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

const (
	// Instances that vanish with no DELETED entry are kept for up to KeepFor if they are over keepShare of all.
	keepShare = 0.15
	KeepFor   = 15 * time.Minute
)

// replica writes a server's lists to the registry.
type replica struct {
	registry  *registry.Registry
	opts      Options
	keptCount atomic.Int64

	mu     sync.Mutex
	listed listing
	// filled is set by the first full list.
	filled bool
	// kept says when each instance vanished that is in the registry but no longer listed.
	kept map[registry.Key]time.Time
}

func newReplica(into *registry.Registry, opts Options) *replica {
	return &replica{registry: into, opts: opts, listed: newListing(), kept: map[registry.Key]time.Time{}}
}

func (r *replica) unlock() {
	r.keptCount.Store(int64(len(r.kept)))
	r.mu.Unlock()
}

// advance applies a delta, unless its hash shows that something was missed.
func (r *replica) advance(delta codec.List, ignoreHash bool, origin registry.Origin) (applied bool) {
	r.mu.Lock()
	defer r.unlock()
	latest := changesOf(delta)
	if !ignoreHash && r.listed.hashAfter(latest) != delta.Hash {
		return false
	}
	r.write(latest, origin)
	return true
}

// seed applies a full list, unless there has been one.
func (r *replica) seed(full codec.List, origin registry.Origin) (applied bool) {
	r.mu.Lock()
	defer r.unlock()
	if r.filled {
		return false
	}
	r.write(changesOf(full), origin)
	noteSharedPorts(r.registry, full.Instances)
	return true
}

// reset applies a full list. The delta explains what the list lacks. The server caches the two apart, so where
// the delta's hash fits the list it is applied too, lest an older list undo it.
func (r *replica) reset(full, delta codec.List, complete bool, origin registry.Origin) {
	r.mu.Lock()
	defer r.unlock()
	before, wanted, latest := r.listed, changes{}, changesOf(delta)
	r.listed, r.filled = newListing(), true
	for _, sent := range full.Instances {
		sent.Action = codec.Added
		wanted[sent.Instance.Key] = sent
		r.listed.put(sent.Instance)
	}
	fits := r.listed.hashAfter(latest) == delta.Hash
	for key, sent := range latest {
		if _, listed := wanted[key]; fits || !listed && sent.Action == codec.Deleted {
			wanted[key] = sent
		}
	}
	total := r.registry.Len()
	r.write(wanted, origin)

	var vanished []registry.Key
	for key := range before.statuses {
		if _, explained := wanted[key]; !explained {
			vanished = append(vanished, key)
		}
	}
	r.judge(vanished, total, complete, origin)
}

// write adds before it removes, so that a service whose instances were replaced is never empty.
// It adds in the order of registration, since the later of two instances at one address displaces the earlier.
func (r *replica) write(wanted changes, origin registry.Origin) {
	byAge := func(a, b codec.Decoded) int { return a.RegisteredAt.Compare(b.RegisteredAt) }
	for _, sent := range slices.SortedFunc(maps.Values(wanted), byAge) {
		if sent.Action != codec.Deleted {
			r.put(sent, origin)
		}
	}
	for key, sent := range wanted {
		if sent.Action == codec.Deleted {
			r.remove(key, origin)
		}
	}
}

func (r *replica) put(sent codec.Decoded, origin registry.Origin) {
	instance := sent.FromServer()
	r.listed.put(instance)
	override := sent.Override
	if amend := r.opts.Owner.Amend; amend != nil {
		_, returning := r.kept[instance.Key]
		override, origin = amend(instance.Key, override, origin, returning)
	}
	delete(r.kept, instance.Key)
	if held := r.registry.Registered(instance.Key); held == nil || held.Override != override || *held.Instance != *instance {
		r.registry.Replace(instance, override, origin)
	}
}

func (r *replica) remove(key registry.Key, origin registry.Origin) {
	r.listed.remove(key)
	delete(r.kept, key)
	if r.opts.Owner.Removed != nil {
		r.opts.Owner.Removed(key)
	}
	_ = r.registry.Cancel(context.Background(), key, origin) // deltas repeat a removal for minutes
}

func many(missing, total int) bool { return float64(missing) > keepShare*float64(total) }

// judge keeps or removes the instances that have just vanished. A server that knows its list to be complete is believed.
func (r *replica) judge(vanished []registry.Key, total int, complete bool, origin registry.Origin) {
	if complete || !many(len(vanished)+len(r.kept), total) {
		for _, key := range vanished {
			r.remove(key, origin)
		}
	} else if len(vanished) > 0 {
		r.opts.Log.Warn("instances vanished from "+r.opts.Subject+", as they do when it restarts; keeping them while they register again",
			zap.Int("instances", len(vanished)), zap.Duration("at_most", KeepFor))
		for _, key := range vanished {
			r.kept[key] = time.Now()
		}
	}
}

// review lets go of the instances that have been kept for long enough.
func (r *replica) review(complete bool) {
	r.mu.Lock()
	defer r.unlock()
	mostAreBack := !many(len(r.kept), r.registry.Len())
	for key, since := range r.kept {
		limit := KeepFor
		if mostAreBack {
			// A straggler gets as long as Eureka, which doubles leases, would have given it.
			limit = min(limit, 2*registry.TimingOf(r.registry.Registered(key).Instance).Duration)
		}
		if complete || time.Since(since) >= limit {
			r.remove(key, registry.Origin{Source: registry.FromMirror})
		}
	}
}

// Keeps reports whether only the copy still holds an instance.
func (f *Follower) Keeps(key registry.Key) bool {
	f.copy.mu.Lock()
	defer f.copy.unlock()
	_, kept := f.copy.kept[key]
	return kept
}

// DropKept removes an instance that only the copy still holds, and reports whether there was one.
func (f *Follower) DropKept(key registry.Key, origin registry.Origin) bool {
	f.copy.mu.Lock()
	defer f.copy.unlock()
	_, kept := f.copy.kept[key]
	if kept {
		f.copy.remove(key, origin)
	}
	return kept
}
