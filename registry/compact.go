package registry

// CompactRecord is a Record in under half the memory, for those who keep one for every instance.
type CompactRecord struct {
	Key
	Registration Registration
	// history is nil for an instance that has only ever registered. Nothing modifies it.
	history *history
}

type history struct {
	cancelled Version
	// amendments is nil for most, which have only been cancelled or restarted.
	amendments *amendments
}

type amendments struct {
	override Override
	edits    map[string]Edit
	sharing  Sharing
}

// Compact reverses Expand.
func (r Record) Compact() CompactRecord {
	compact := CompactRecord{Key: r.Key, Registration: r.Registration}
	if r.Override != (Override{}) || r.Edits != nil || !r.Sharing.Version.IsZero() || r.Sharing.Apps != nil {
		compact.history = &history{r.Cancelled, &amendments{r.Override, r.Edits, r.Sharing}}
	} else if !r.Cancelled.IsZero() {
		compact.history = &history{cancelled: r.Cancelled}
	}
	return compact
}

// Expand returns the whole record.
func (c *CompactRecord) Expand() Record {
	record := Record{Key: c.Key, Registration: c.Registration}
	if c.history != nil {
		record.Cancelled = c.history.cancelled
		if a := c.history.amendments; a != nil {
			record.Override, record.Edits, record.Sharing = a.override, a.edits, a.sharing
		}
	}
	return record
}
