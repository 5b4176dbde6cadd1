package follow

import (
	"maps"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

// changes are a delta's last word on each instance.
type changes map[registry.Key]codec.Decoded

func changesOf(list codec.List) changes {
	latest := make(changes, len(list.Instances))
	for _, sent := range list.Instances {
		latest[sent.Instance.Key] = sent
	}
	return latest
}

// listing is what the server is believed to list, as far as its hash depends on it.
type listing struct {
	statuses map[registry.Key]registry.Status
	counts   map[registry.Status]int
}

func newListing() listing {
	return listing{statuses: map[registry.Key]registry.Status{}, counts: map[registry.Status]int{}}
}

func (l listing) put(instance *registry.Instance) {
	l.remove(instance.Key)
	l.statuses[instance.Key] = instance.Status
	l.counts[instance.Status]++
}

func (l listing) remove(key registry.Key) {
	if status, listed := l.statuses[key]; listed {
		l.counts[status]--
		delete(l.statuses, key)
	}
}

// hashAfter is the hash that the listing would have with a delta applied.
func (l listing) hashAfter(delta changes) string {
	counts := maps.Clone(l.counts)
	for key, sent := range delta {
		if status, listed := l.statuses[key]; listed {
			counts[status]--
		}
		if sent.Action != codec.Deleted {
			counts[sent.Instance.Status]++
		}
	}
	maps.DeleteFunc(counts, func(_ registry.Status, count int) bool { return count == 0 })
	return lists.Hash(counts)
}
