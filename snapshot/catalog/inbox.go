package catalog

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// inbox holds changes until the catalog takes them in, since they arrive under other packages' locks.
type inbox struct {
	filled chan struct{}

	mu      sync.Mutex
	changes []change
}

// change is an instance's new state, or a service for which a host name has new addresses.
type change struct {
	at  time.Time
	key registry.Key
	// entry is nil if the lease has ended.
	entry    *registry.Entry
	resolved string
}

func (in *inbox) addEntries(entries []*registry.Entry) {
	now := time.Now()
	for _, entry := range entries {
		in.add(change{at: now, key: entry.Key, entry: entry})
	}
}

func (in *inbox) addEvent(event registry.Event) {
	if event.Before != nil || event.After != nil {
		in.add(change{at: event.At, key: event.Record.Key, entry: event.After})
	}
}

func (in *inbox) addResolved(service string) { in.add(change{at: time.Now(), resolved: service}) }

func (in *inbox) add(c change) {
	in.mu.Lock()
	in.changes = append(in.changes, c)
	in.mu.Unlock()
	wait.Wake(in.filled)
}

func (in *inbox) isEmpty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.changes) == 0
}

func (in *inbox) take() []change {
	in.mu.Lock()
	defer in.mu.Unlock()
	changes := in.changes
	in.changes = nil
	return changes
}
