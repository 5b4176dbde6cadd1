package peer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/registry"
)

func keyOf(i int) registry.Key { return registry.NewKey("cart", fmt.Sprint(i)) }

func TestAFullQueueDropsItsOldestAndRepeatsTakeNoRoom(t *testing.T) {
	q := newQueue()
	for i := range maxQueued + 10 {
		q.add(task{key: keyOf(i), what: sendRegistration})
		q.add(task{key: keyOf(i), what: sendOverride})
	}
	if queued, dropped := q.stats(); queued != maxQueued || dropped != 10 {
		t.Errorf("%d queued and %d dropped, want %d and 10", queued, dropped, maxQueued)
	}
	if first := q.take()[0]; first.key != keyOf(10) || first.what != sendRegistration|sendOverride {
		t.Errorf("the first task is %+v", first)
	}
}

func TestAChangeDoesNotWaitBehindHeartbeats(t *testing.T) {
	q := newQueue()
	for i := range 10 * batchTasks {
		q.add(task{key: keyOf(i), what: sendHeartbeat})
	}
	q.add(task{key: keyOf(-1), what: sendCancel})
	if batch := q.take(); len(batch) != 1+batchTasks || batch[0].key != keyOf(-1) {
		t.Errorf("a batch of %d starts with %+v", len(batch), batch[0])
	}
}

func TestLargeInstancesMakeSmallBatches(t *testing.T) {
	q := newQueue()
	large := &registry.Instance{Metadata: registry.MetadataOf(map[string]string{"": strings.Repeat("x", batchBytes/16)})}
	for i := range batchTasks {
		q.add(task{key: keyOf(i), what: sendRegistration, size: sizeOf(registry.Record{Registration: registry.Registration{Instance: large}})})
	}
	if got := len(q.take()); got != 16 {
		t.Errorf("a batch has %d instances, want 16", got)
	}
}
