package peer

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"sync"

	"github.com/rollcall-mesh/rollcall/registry"
)

// buckets is part of the protocol, as are bucketOf and sumOf.
const buckets = 256

// index summarises the records, so that two nodes find where they differ without listing everything. It covers those
// with no lease too, so that a new node learns of cancels and lapsed drains before the nodes that know them are gone.
type index struct {
	mu     sync.Mutex
	sums   [buckets]map[registry.Key]uint64
	totals [buckets]uint64
}

func newIndex() *index {
	x := &index{}
	for i := range x.sums {
		x.sums[i] = map[registry.Key]uint64{}
	}
	return x
}

func hashOf(version registry.Version, texts ...string) uint64 {
	data := binary.BigEndian.AppendUint64(make([]byte, 0, 128), uint64(version.Time))
	data = append(data, version.Node...)
	for _, text := range texts {
		data = append(append(data, 0), text...)
	}
	hash := fnv.New64a()
	hash.Write(data)
	return hash.Sum64()
}

func bucketOf(key registry.Key) uint8 {
	return uint8(hashOf(registry.Version{}, key.App, key.ID) % buckets)
}

// sumOf covers what readers see of a live instance, and every write to one that has no lease.
func sumOf(state registry.State) uint64 {
	record, override := state.Record, state.Override.Version
	sum := hashOf(record.Registration.Version, record.App, record.ID)
	if state.Lapsed {
		sum += hashOf(record.Cancelled, record.App, record.ID, "lapsed")
	} else if !record.OverrideWritten() {
		override = registry.Version{}
	}
	sum += hashOf(override, record.ID)
	if sharing := record.Sharing.Version; !sharing.IsZero() {
		sum += hashOf(sharing, record.App)
	}
	for name, edit := range record.Edits {
		sum += hashOf(edit.Version, name)
	}
	return sum
}

// set takes a sum of 0 for a record that has been forgotten.
func (x *index) set(key registry.Key, sum uint64) {
	bucket := bucketOf(key)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.totals[bucket] += sum - x.sums[bucket][key]
	if sum == 0 {
		delete(x.sums[bucket], key)
	} else {
		x.sums[bucket][key] = sum
	}
}

func (x *index) sum(key registry.Key) uint64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.sums[bucketOf(key)][key]
}

func (x *index) allTotals() [buckets]uint64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.totals
}

// within returns the sums of the records in some buckets.
func (x *index) within(wanted []uint8) map[registry.Key]uint64 {
	var done [buckets]bool
	sums := map[registry.Key]uint64{}
	for _, bucket := range wanted {
		if !done[bucket] {
			done[bucket] = true
			x.mu.Lock()
			maps.Copy(sums, x.sums[bucket])
			x.mu.Unlock()
		}
	}
	return sums
}
