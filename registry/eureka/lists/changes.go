package lists

import (
	"container/list"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// Retention is how long a change stays in deltas. Clients send no cursor, so all of them get the same changes.
const Retention = 3 * time.Minute

// changeLog holds the latest change to each instance.
type changeLog struct {
	items     pagedList
	byKey     map[registry.Key]*list.Element
	byAge     *list.List
	keepUntil time.Time
}

type change struct {
	item codec.Item
	at   time.Time
}

func newChangeLog() changeLog {
	return changeLog{byKey: map[registry.Key]*list.Element{}, byAge: list.New()}
}

func (l *changeLog) add(item codec.Item, now time.Time) {
	if earlier := l.byKey[item.Key]; earlier != nil {
		l.drop(earlier)
	}
	l.items.put(item)
	l.byKey[item.Key] = l.byAge.PushBack(&change{item, now})
	l.prune(now)
}

func (l *changeLog) prune(now time.Time) {
	for now.After(l.keepUntil) && l.byAge.Len() > 0 && now.Sub(l.byAge.Front().Value.(*change).at) > Retention {
		l.drop(l.byAge.Front())
	}
}

func (l *changeLog) drop(element *list.Element) {
	item := l.byAge.Remove(element).(*change).item
	delete(l.byKey, item.Key)
	l.items.remove(item)
}
