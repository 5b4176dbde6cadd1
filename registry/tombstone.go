package registry

import "time"

// tombstones keeps the versions of ended leases for a while, so that a late message cannot revive one.
type tombstones struct {
	aging[Record]
	ttl   time.Duration
	limit int
}

func newTombstones(ttl time.Duration, limit int) tombstones {
	return tombstones{aging: newAging[Record](), ttl: ttl, limit: limit}
}

func (t tombstones) get(key Key) Record {
	if record := t.aging.get(key); record != nil {
		return *record
	}
	return Record{Key: key}
}

func (t tombstones) add(record Record, now time.Duration) {
	record.Registration = Registration{Version: record.Registration.Version}
	t.put(record.Key, record, now)
	t.prune(now)
}

func (t tombstones) prune(now time.Duration) {
	for oldest := range t.oldestFirst() {
		if now-oldest.since < t.ttl && t.len() <= t.limit {
			return
		}
		t.remove(oldest.key)
	}
}

func (t tombstones) appendTo(records []Record) []Record {
	for tombstone := range t.oldestFirst() {
		records = append(records, tombstone.value)
	}
	return records
}
