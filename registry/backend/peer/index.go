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

// index summarises the live records, so that two nodes find where they differ without listing everything.
// Tombstones need no place in it: one matters only where the other node still has the instance, and then they differ.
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

// sumOf covers what readers see of a record. It is zero if the record is not live.
func sumOf(record registry.Record) uint64 {
	if !record.Live() {
		return 0
	}
	sum := hashOf(record.Registration.Version, record.App, record.ID) + hashOf(record.Override.Version, record.ID)
	if sharing := record.Sharing.Version; !sharing.IsZero() {
		sum += hashOf(sharing, record.App)
	}
	for name, edit := range record.Edits {
		sum += hashOf(edit.Version, name)
	}
	return sum
}

func (x *index) note(record registry.Record) {
	bucket, sum := bucketOf(record.Key), sumOf(record)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.totals[bucket] += sum - x.sums[bucket][record.Key]
	if sum == 0 {
		delete(x.sums[bucket], record.Key)
	} else {
		x.sums[bucket][record.Key] = sum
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
