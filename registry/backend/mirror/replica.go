package mirror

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
	// Instances that vanish with no DELETED entry are kept for up to keepFor if they are over keepShare of all.
	keepShare = 0.15
	keepFor   = 15 * time.Minute
)

// replica writes a server's lists to the registry.
type replica struct {
	registry  *registry.Registry
	log       *zap.Logger
	keptCount atomic.Int64

	mu     sync.Mutex
	listed listing
	// kept says when each instance vanished that is in the registry but no longer listed.
	kept map[registry.Key]time.Time
	// passed remembers who sent the registrations that went through the mirror, which the server does not say.
	passed    map[registry.Key]passage
	overrides map[registry.Key]*passedOverride
}

type passage struct {
	from string
	at   time.Time
}

func newReplica(reg *registry.Registry, log *zap.Logger) *replica {
	return &replica{
		registry: reg, log: log,
		listed: newListing(), kept: map[registry.Key]time.Time{}, passed: map[registry.Key]passage{},
		overrides: map[registry.Key]*passedOverride{},
	}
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

// reset applies a full list. The delta explains what the list lacks. The server caches the two apart, so where
// the delta's hash fits the list it is applied too, lest an older list undo it.
func (r *replica) reset(full, delta codec.List, origin registry.Origin) {
	r.mu.Lock()
	defer r.unlock()
	before, wanted, latest := r.listed, changes{}, changesOf(delta)
	r.listed = newListing()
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
	r.judge(vanished, total, origin)
	maps.DeleteFunc(r.passed, func(key registry.Key, p passage) bool {
		return time.Since(p.at) > keepFor && r.registry.Registered(key) == nil
	})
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
	override := r.overrideToShow(instance.Key, sent.Override)
	delete(r.kept, instance.Key)
	if p, passed := r.passed[instance.Key]; passed {
		origin.Addr = p.from
	}
	if held := r.registry.Registered(instance.Key); held == nil || held.Override != override || *held.Instance != *instance {
		r.registry.Replace(instance, override, origin)
	}
}

func (r *replica) remove(key registry.Key, origin registry.Origin) {
	r.listed.remove(key)
	delete(r.kept, key)
	delete(r.overrides, key)
	_ = r.registry.Cancel(context.Background(), key, origin) // deltas repeat a removal for minutes
}

func many(missing, total int) bool { return float64(missing) > keepShare*float64(total) }

// judge keeps or removes the instances that have just vanished.
func (r *replica) judge(vanished []registry.Key, total int, origin registry.Origin) {
	if !many(len(vanished)+len(r.kept), total) {
		for _, key := range vanished {
			r.remove(key, origin)
		}
	} else if len(vanished) > 0 {
		r.log.Warn("instances vanished from the mirrored server, as they do when it restarts; keeping them while they register again",
			zap.Int("instances", len(vanished)), zap.Duration("at_most", keepFor))
		for _, key := range vanished {
			r.kept[key] = time.Now()
		}
	}
}

// review lets go of the instances that have been kept for long enough.
func (r *replica) review() {
	r.mu.Lock()
	defer r.unlock()
	mostAreBack := !many(len(r.kept), r.registry.Len())
	for key, since := range r.kept {
		limit := keepFor
		if mostAreBack {
			// A straggler gets as long as Eureka, which doubles leases, would have given it.
			limit = min(limit, 2*registry.TimingOf(r.registry.Registered(key).Instance).Duration)
		}
		if time.Since(since) >= limit {
			r.remove(key, registry.Origin{Source: registry.FromMirror})
		}
	}
}

// keeps reports whether only the mirror still holds an instance.
func (r *replica) keeps(key registry.Key) bool {
	r.mu.Lock()
	defer r.unlock()
	_, kept := r.kept[key]
	return kept
}

// dropKept removes an instance that only the mirror still holds, and reports whether there was one.
func (r *replica) dropKept(key registry.Key, origin registry.Origin) bool {
	r.mu.Lock()
	defer r.unlock()
	_, kept := r.kept[key]
	if kept {
		r.remove(key, origin)
	}
	return kept
}

func (r *replica) notePassage(key registry.Key, from string) {
	r.mu.Lock()
	defer r.unlock()
	r.passed[key] = passage{from, time.Now()}
}
