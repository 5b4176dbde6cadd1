package catalog

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// runLength is the most changes in one run.
const runLength = 1024

// inbox holds changes until the catalog takes them in, since they arrive under other packages' locks.
type inbox struct {
	filled chan struct{}

	mu sync.Mutex
	// changes are in runs, so that the million of a start are never copied to make room.
	changes [][]change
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
	if len(in.changes) == 0 {
		in.changes = append(in.changes, nil)
	} else if len(in.changes[len(in.changes)-1]) == runLength {
		in.changes = append(in.changes, make([]change, 0, runLength))
	}
	last := &in.changes[len(in.changes)-1]
	*last = append(*last, c)
	in.mu.Unlock()
	wait.Wake(in.filled)
}

func (in *inbox) isEmpty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.changes) == 0
}

func (in *inbox) take() [][]change {
	in.mu.Lock()
	defer in.mu.Unlock()
	changes := in.changes
	in.changes = nil
	return changes
}
