package peer

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	// maxQueued bounds each lane of a peer's queue. A lane holds an instance once, so only a larger fleet, or a peer
	// that is away while this many come and go, loses anything.
	maxQueued = 200_000
	// A batch takes this much from each lane.
	batchTasks = 250
	batchBytes = 4 << 20
)

// work is a set of things that a peer is yet to be told about an instance.
type work uint8

const (
	sendRegistration work = 1 << iota
	sendOverride
	sendCancel
	sendHeartbeat
	// sendDoubt asks a Rollcall peer when it last heard of a lease.
	sendDoubt

	changeWork = sendRegistration | sendOverride | sendCancel
)

// task is all that is queued for one instance in one lane.
type task struct {
	key  registry.Key
	what work
	// size estimates the record as of the latest change. What is sent is the record as it is by then.
	size int
	at   time.Time
}

func (t task) absorb(other task) task {
	t.what, t.size, t.at = t.what|other.what, max(t.size, other.size), wait.Later(t.at, other.at)
	return t
}

// sizeOf counts the parts of a record that can be large.
func sizeOf(record registry.Record) (bytes int) {
	if instance := record.Registration.Instance; instance != nil {
		bytes = instance.Metadata.Size()
	}
	for name, edit := range record.Edits {
		bytes += len(name) + len(edit.Value)
	}
	return bytes
}

// lane is a first-in, first-out queue in which tasks for one instance merge.
type lane struct {
	tasks map[registry.Key]task
	order []registry.Key
}

func (l *lane) push(t task) {
	if queued, ok := l.tasks[t.key]; ok {
		t = queued.absorb(t)
	} else {
		l.order = append(l.order, t.key)
	}
	l.tasks[t.key] = t
}

func (l *lane) pop() task {
	t := l.tasks[l.order[0]]
	delete(l.tasks, t.key)
	l.order = l.order[1:]
	return t
}

// queue holds what a peer is yet to be sent. Changes have a lane of their own, so that none waits behind heartbeats.
// It is filled under the registry's lock, and never blocks.
type queue struct {
	// pending is signalled by any task, and urgent by one that should not wait for company.
	pending, urgent chan struct{}

	mu             sync.Mutex
	changes, beats lane
	dropped        uint64
}

func newQueue() *queue {
	return &queue{
		pending: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		changes: lane{tasks: map[registry.Key]task{}}, beats: lane{tasks: map[registry.Key]task{}},
	}
}

func (q *queue) add(t task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := &q.beats
	if t.what&changeWork != 0 {
		l = &q.changes
	}
	if l.push(t); len(l.order) > maxQueued {
		l.pop()
		q.dropped++
	}
	q.announce()
}

func (q *queue) announce() {
	if len(q.changes.order) > 0 || len(q.beats.order) >= batchTasks {
		wait.Wake(q.urgent)
	} else if len(q.beats.order) > 0 {
		wait.Wake(q.pending)
	}
}

// take removes a batch, changes first.
func (q *queue) take() []task {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, wake := range []chan struct{}{q.pending, q.urgent} {
		select {
		case <-wake:
		default:
		}
	}
	var batch []task
	for _, l := range []*lane{&q.changes, &q.beats} {
		for taken, bytes := 0, 0; len(l.order) > 0 && taken < batchTasks && bytes < batchBytes; taken++ {
			t := l.pop()
			batch, bytes = append(batch, t), bytes+t.size
		}
	}
	q.announce()
	return batch
}

func (q *queue) stats() (queued int, dropped uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.changes.order) + len(q.beats.order), q.dropped
}
