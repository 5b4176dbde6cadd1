package lists

import (
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// pageSize bounds what a change re-encodes, whether it is in an app of thousands or among thousands of apps.
// Half of it would make replies a tenth larger, and twice would make them a twentieth smaller.
const pageSize = 128

// pagedList keeps items in reply order, in pages that are encoded apart. No page is empty.
type pagedList struct{ pages []page }

type page struct {
	// from follows every item of the page before and no item of this one.
	from place
	// places are those of the items. A search that read them from the instances would miss the CPU's cache at each step.
	places []place
	items  []codec.Item
	frozen *frozenPage // nil after a change; until then it shares items
}

// part copies a run of the page.
func (p *page) part(from place, start, end int) page {
	return page{from: from, places: slices.Clone(p.places[start:end]), items: slices.Clone(p.items[start:end])}
}

// thaw readies the page for a change.
func (p *page) thaw() {
	if p.frozen != nil {
		p.items, p.frozen = append(make([]codec.Item, 0, len(p.items)+1), p.items...), nil
	}
}

// place is an item's position in a list.
type place struct {
	registry.Key
	deleted bool
}

func placeOf(item codec.Item) place { return place{item.Key, item.Action == codec.Deleted} }

// compare puts an app's deletions last. A Java client that lacks the app adopts the delta's object for it
// whole, with any deleted instances that it has already passed.
func (a place) compare(b place) int {
	if order := strings.Compare(a.App, b.App); order != 0 {
		return order
	}
	switch {
	case a.deleted == b.deleted:
		return strings.Compare(a.ID, b.ID)
	case a.deleted:
		return +1
	default:
		return -1
	}
}

// locate returns where an item is, or belongs. The list must have a page.
func (l *pagedList) locate(at place) (pageIndex, index int, found bool) {
	pageIndex = sort.Search(len(l.pages)-1, func(i int) bool { return at.compare(l.pages[i+1].from) < 0 })
	index, found = slices.BinarySearchFunc(l.pages[pageIndex].places, at, place.compare)
	return pageIndex, index, found
}

// put returns the entry that it replaced, if any.
func (l *pagedList) put(item codec.Item) (old *registry.Entry) {
	if len(l.pages) == 0 {
		l.pages = []page{{}}
	}
	at := placeOf(item)
	pageIndex, index, found := l.locate(at)
	p := &l.pages[pageIndex]
	p.thaw()
	if found {
		old, p.items[index] = p.items[index].Entry, item
		return old
	}
	p.places, p.items = slices.Insert(p.places, index, at), slices.Insert(p.items, index, item)
	if len(p.items) >= pageSize {
		const half = pageSize / 2
		l.pages = slices.Replace(l.pages, pageIndex, pageIndex+1, p.part(p.from, 0, half), p.part(p.places[half], half, pageSize))
	}
	return nil
}

// remove returns the entry that it removed, if any.
func (l *pagedList) remove(at place) (old *registry.Entry) {
	if len(l.pages) == 0 {
		return nil
	}
	pageIndex, index, found := l.locate(at)
	if !found {
		return nil
	}
	p := &l.pages[pageIndex]
	old = p.items[index].Entry
	p.thaw()
	p.places, p.items = slices.Delete(p.places, index, index+1), slices.Delete(p.items, index, index+1)
	if len(p.items) == 0 {
		l.pages = slices.Delete(l.pages, pageIndex, pageIndex+1)
	} else if !l.joinIfSmall(pageIndex) {
		l.joinIfSmall(pageIndex - 1)
	}
	return old
}

func (l *pagedList) joinIfSmall(first int) bool {
	if first < 0 || first+1 >= len(l.pages) || len(l.pages[first].items)+len(l.pages[first+1].items) > pageSize*3/4 {
		return false
	}
	a, b := l.pages[first], l.pages[first+1]
	l.pages = slices.Replace(l.pages, first, first+2, page{from: a.from, places: slices.Concat(a.places, b.places), items: slices.Concat(a.items, b.items)})
	return true
}

func (l *pagedList) get(key registry.Key) *registry.Entry {
	if len(l.pages) > 0 {
		if pageIndex, index, found := l.locate(place{Key: key}); found {
			return l.pages[pageIndex].items[index].Entry
		}
	}
	return nil
}

func (l *pagedList) all(yield func(codec.Item) bool) {
	for _, p := range l.pages {
		for _, item := range p.items {
			if !yield(item) {
				return
			}
		}
	}
}

// freeze returns the pages as they are now.
func (l *pagedList) freeze(now time.Time) []*frozenPage {
	frozen := make([]*frozenPage, 0, len(l.pages))
	for i := range l.pages {
		frozen = append(frozen, l.pages[i].freeze(lastApp(frozen), now))
	}
	return frozen
}

// freezeApp appends the items of an app that pass a test. Pages in the middle of a large app are shared with the
// full list, so only its ends are encoded for each reply.
func (l *pagedList) freezeApp(frozen []*frozenPage, app string, keep func(codec.Item) bool, now time.Time) []*frozenPage {
	if len(l.pages) == 0 {
		return frozen
	}
	first, _, _ := l.locate(place{Key: registry.Key{App: app}})
	var kept []codec.Item
	for i := first; i < len(l.pages); i++ {
		p := &l.pages[i]
		if p.items[0].App > app {
			break
		}
		kept = kept[:0]
		for _, item := range p.items {
			if item.App == app && keep(item) {
				kept = append(kept, item)
			}
		}
		if len(kept) == len(p.items) && lastApp(frozen) == app {
			frozen = append(frozen, p.freeze(app, now))
		} else if len(kept) > 0 {
			frozen = append(frozen, newFrozenPage(lastApp(frozen), slices.Clone(kept), now))
		}
	}
	return frozen
}

// freeze reuses the page's encodings if they still hold.
func (p *page) freeze(previousApp string, now time.Time) *frozenPage {
	if p.frozen == nil || p.frozen.previousApp != previousApp || now.After(p.frozen.staleAt) {
		p.frozen = newFrozenPage(previousApp, p.items, now)
		p.frozen.shared = true
	}
	return p.frozen
}

func lastApp(pages []*frozenPage) string {
	if len(pages) == 0 {
		return ""
	}
	return pages[len(pages)-1].lastApp
}
