package lists

import (
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// Retention is how long a change stays in deltas. Clients send no cursor, so all of them get the same changes.
const Retention = 3 * time.Minute

// prunedByAWrite bounds how long a write holds the registry's lock, three minutes after a flood of changes.
const prunedByAWrite = 1000

// changeLog holds the latest change to each instance.
type changeLog struct {
	items     pagedList
	keepUntil time.Time
}

func (l *changeLog) add(entry *registry.Entry, action codec.Action) {
	item := codec.Item{Entry: entry, Action: action, ChangedAt: time.Now()}
	l.put(item)
	l.prune(item.ChangedAt, prunedByAWrite)
}

// put replaces any earlier change to the instance.
func (l *changeLog) put(item codec.Item) {
	opposite := placeOf(item)
	opposite.deleted = !opposite.deleted
	l.items.remove(opposite)
	l.items.put(item)
}

// prune looks at every item, so it waits a while between looks, and until one can be due. Past the most that it may
// remove, the next call goes on.
func (l *changeLog) prune(now time.Time, most int) {
	if !now.After(l.keepUntil) {
		return
	}
	oldest, due := now, []place(nil)
	for item := range l.items.all {
		if now.Sub(item.ChangedAt) > Retention {
			if due = append(due, placeOf(item)); len(due) == most {
				break
			}
		} else if item.ChangedAt.Before(oldest) {
			oldest = item.ChangedAt
		}
	}
	for _, at := range due {
		l.items.remove(at)
	}
	if len(due) < most {
		l.keepUntil = now.Add(max(oldest.Add(Retention).Sub(now), replyLife))
	}
}
