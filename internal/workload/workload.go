// Package workload describes a thing that can be called, in terms that belong to no one source of them.
package workload

import (
	"cmp"
	"time"
)

// Key identifies a workload among those of all sources. Ids are unique only within an app.
type Key struct {
	App string `json:"app"`
	ID  string `json:"id"`
}

func (k Key) String() string { return k.App + "/" + k.ID }

// Compare orders keys by app, then by id.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.App, other.App), cmp.Compare(k.ID, other.ID))
}

// Workload is what a source says of one instance. Nothing modifies it: a change makes a new one.
type Workload struct {
	Key
	Services []string
	Labels   Labels
	Zone     string
	// Region is empty for this one.
	Region string
	// Address and HostName are as the source was given them. Either may be an IP address, a name or neither.
	Address, HostName string
	// HealthURL is empty, or has the scheme that TLS implies.
	HealthURL string
	// Registrant is the IP address that supplied the workload. It is empty for this machine.
	Registrant string
	// Since is when it claimed its address, in epoch nanoseconds. A later claim to the same address displaces it.
	Since int64
	// SharesPortWith lists the apps that are known to serve at its address too, and so do not displace it.
	SharesPortWith []string
	// Unfit, if set, is the source's reason why it must get no traffic.
	Unfit string
	// Doubt, if set, is the reason to check that it answers before calling it.
	Doubt string

	// Port is 0 if there is no usable one.
	Port uint16
	TLS  bool
	// Up and Drained sum up its status for operators.
	Up, Drained bool
	// Imported marks one that its source drops as soon as it has gone. It neither displaces nor is displaced.
	Imported bool
	// EveryAddress makes each address of a host name an endpoint, where an instance has only one.
	EveryAddress bool
}

// Change is a workload's new state, which is nil once it has gone.
type Change struct {
	Key      Key
	Workload *Workload
	At       time.Time
}

// Source supplies workloads.
type Source interface {
	// Watch calls changed for each present workload and then for each change, in order, until stop is called.
	// changed must be quick, and must not call the source.
	Watch(changed func(Change)) (stop func())
	// Challenge says that a rival has displaced a workload. If the workload then shows that it is alive,
	// the source adds the rival's app to its SharesPortWith. Keys of other sources are ignored.
	Challenge(key, rival Key)
}
