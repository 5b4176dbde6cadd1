package registry

import (
	"container/list"
	"time"
)

// fallenLeases holds the leases that fell silent within the window and have not come back, oldest first.
type fallenLeases struct {
	byKey map[Key]*list.Element
	order list.List
	// evicted of them were evicted under the guard. These still count, or evicting would switch the guard off.
	evicted int
}

type fall struct {
	key     Key
	at      time.Duration
	evicted bool
}

func newFallenLeases() *fallenLeases { return &fallenLeases{byKey: map[Key]*list.Element{}} }

func (f *fallenLeases) len() int { return len(f.byKey) }

func (f *fallenLeases) add(key Key, now time.Duration) {
	f.forget(key)
	f.byKey[key] = f.order.PushBack(&fall{key: key, at: now})
}

func (f *fallenLeases) markEvicted(key Key) {
	if element := f.byKey[key]; element != nil {
		element.Value.(*fall).evicted = true
		f.evicted++
	}
}

func (f *fallenLeases) forget(key Key) {
	if element := f.byKey[key]; element != nil {
		delete(f.byKey, key)
		if f.order.Remove(element).(*fall).evicted {
			f.evicted--
		}
	}
}

func (f *fallenLeases) forgetUpTo(at time.Duration) {
	for f.len() > 0 && f.order.Front().Value.(*fall).at <= at {
		f.forget(f.order.Front().Value.(*fall).key)
	}
}
