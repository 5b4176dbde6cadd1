package registry

// CompactRecord is a Record in under half the memory, for those who keep one for every instance.
type CompactRecord struct {
	Key
	Registration Registration
	// rest is nil for most instances, which have only ever registered. Nothing modifies it.
	rest *amendments
}

type amendments struct {
	override  Override
	edits     map[string]Edit
	sharing   Sharing
	cancelled Version
}

// Compact reverses Expand.
func (r Record) Compact() CompactRecord {
	compact := CompactRecord{Key: r.Key, Registration: r.Registration}
	if r.Override != (Override{}) || r.Edits != nil || !r.Sharing.Version.IsZero() || r.Sharing.Apps != nil || !r.Cancelled.IsZero() {
		compact.rest = &amendments{r.Override, r.Edits, r.Sharing, r.Cancelled}
	}
	return compact
}

// Expand returns the whole record.
func (c *CompactRecord) Expand() Record {
	record := Record{Key: c.Key, Registration: c.Registration}
	if rest := c.rest; rest != nil {
		record.Override, record.Edits, record.Sharing, record.Cancelled = rest.override, rest.edits, rest.sharing, rest.cancelled
	}
	return record
}
