package registry

import (
	"sync/atomic"
	"time"
)

// Entry is a live instance as readers see it. It is immutable: every change makes a new one.
type Entry struct {
	// Instance is the registration as sent. Its Status and Metadata are the client's own.
	*Instance
	// Status is the own status and the override taken together.
	Status   Status
	Override Status
	// Overridden says who set the override and when. It is nil without one.
	Overridden *Override
	// Metadata has operators' edits applied.
	Metadata Metadata
	Services []string
	// Registrant is the IP address that the registration came from, if known.
	Registrant string
	// SharesPortWith is the record's Sharing.
	SharesPortWith []string
	// Imported names the source of an instance that has no lease. It is empty for a registration.
	Imported Source
	// Silent is set while heartbeats are overdue.
	Silent bool
	// WasSilent marks a lease that was silent when the node stopped, and has not been heard since. It still gets a
	// full duration, so self-preservation takes no notice.
	WasSilent bool

	// These come from versions, so every node agrees on them. UpAt is zero until the instance is first UP.
	RegisteredAt, UpdatedAt time.Time
	UpAt                    time.Time

	renewedAt *atomic.Int64
}

// RenewedAt is the time of the lease's last heartbeat or registration. It alone moves on in an old Entry.
func (e *Entry) RenewedAt() time.Time {
	if e.renewedAt == nil {
		return e.RegisteredAt
	}
	return time.Unix(0, e.renewedAt.Load())
}

// Zone is the `zone` metadata, else the Amazon availability zone.
func (e *Entry) Zone() string {
	if zone := e.Metadata.Get("zone"); zone != "" {
		return zone
	}
	return e.DataCenter.Metadata.Get("availability-zone")
}

// shownStatus lets an instance that knows it cannot serve say so, whatever an operator has set.
func shownStatus(own, override Status) Status {
	if override == "" || own == Down || own == Starting {
		return own
	}
	return override
}

// InDoubt reports whether its heartbeats have stopped, in this run of the node or an earlier one.
func (e *Entry) InDoubt() bool { return e.Silent || e.WasSilent }
