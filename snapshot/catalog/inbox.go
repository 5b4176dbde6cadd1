package catalog

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// inbox holds changes until the catalog takes them in, since they arrive under other packages' locks.
type inbox struct {
	filled chan struct{}

	mu      sync.Mutex
	changes []change
}

// change is a workload's new state, or a service for which a host name has new addresses.
type change struct {
	workload.Change
	resolved string
}

func (in *inbox) addWorkload(c workload.Change) { in.add(change{Change: c}) }

func (in *inbox) addResolved(service string) {
	in.add(change{workload.Change{At: time.Now()}, service})
}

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
