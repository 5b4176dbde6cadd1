package registry

import (
	"container/list"
	"iter"
	"time"
)

// aging is a map that gives up its entries oldest first.
type aging[V any] struct {
	byKey map[Key]*list.Element
	order *list.List
}

type aged[V any] struct {
	key   Key
	value V
	since time.Duration
}

func newAging[V any]() aging[V] { return aging[V]{byKey: map[Key]*list.Element{}, order: list.New()} }

func (a aging[V]) len() int { return len(a.byKey) }

// get returns the stored value, which may be changed in place, or nil.
func (a aging[V]) get(key Key) *V {
	if element := a.byKey[key]; element != nil {
		return &element.Value.(*aged[V]).value
	}
	return nil
}

func (a aging[V]) put(key Key, value V, now time.Duration) {
	a.remove(key)
	a.byKey[key] = a.order.PushBack(&aged[V]{key, value, now})
}

func (a aging[V]) remove(key Key) {
	if element := a.byKey[key]; element != nil {
		a.order.Remove(element)
		delete(a.byKey, key)
	}
}

// oldestFirst allows the current entry to be removed.
func (a aging[V]) oldestFirst() iter.Seq[*aged[V]] {
	return func(yield func(*aged[V]) bool) {
		for element := a.order.Front(); element != nil; {
			next := element.Next()
			if !yield(element.Value.(*aged[V])) {
				return
			}
			element = next
		}
	}
}
