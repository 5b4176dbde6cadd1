package etcd

import "testing"

func TestAKeyThatChangesWhileABatchIsBuiltWaitsForTheNext(t *testing.T) {
	b := newBacklog()
	b.add(orders)
	b.take()
	b.add(orders)
	if _, again := b.take(); again {
		t.Error("one batch got the key twice")
	}
	b.release(nil)
	if key, ok := b.take(); !ok || key != orders {
		t.Errorf("the next batch got %v, %v", key, ok)
	}
}
