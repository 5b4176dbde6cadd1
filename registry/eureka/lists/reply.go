package lists

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

const (
	// maxLeaseLag is how old the lease timestamps in a list may be, since heartbeats re-encode nothing.
	maxLeaseLag = 30 * time.Second
	// replyLife is how long an unchanged reply is used before its pages and the delta's retention are looked at again.
	replyLife = time.Second
)

// perStyle holds a value for each style, made when it is first asked for.
type perStyle[T any] [4]struct {
	once  sync.Once
	value T
}

func (p *perStyle[T]) get(style codec.Style, build func() T) T {
	index := 2 * int(style.Format)
	if style.Compact {
		index++
	}
	slot := &p[index]
	slot.once.Do(func() { slot.value = build() })
	return slot.value
}

// frozenPage is an immutable run of items and its encodings.
type frozenPage struct {
	previousApp, lastApp string
	items                []codec.Item
	staleAt              time.Time
	// shared says that the list keeps the page for other replies.
	shared bool

	// Text is kept only for readers that do not take gzip, since it is some twenty times larger.
	plain    perStyle[[]byte]
	deflated perStyle[segment]
}

func newFrozenPage(previousApp string, items []codec.Item, now time.Time) *frozenPage {
	return &frozenPage{
		previousApp: previousApp,
		lastApp:     items[len(items)-1].App,
		items:       items,
		// Pages go stale at different times, so that no one reader pays for all of them.
		staleAt: now.Add(maxLeaseLag - replyLife - rand.N(maxLeaseLag/2)),
	}
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// encodePage lends the page's text to keep, which must not hold on to it.
func encodePage[T any](p *frozenPage, style codec.Style, keep func(text []byte) T) T {
	buf := scratch.Get().(*[]byte)
	defer scratch.Put(buf)
	*buf = style.AppendItems((*buf)[:0], p.previousApp, p.items)
	return keep(*buf)
}

// Reply is a list at one moment. It is encoded on demand, outside any lock that writes need.
type Reply struct {
	codec.Header
	pages []*frozenPage
	// oneApp is set for the document of one app, which has no header.
	oneApp  bool
	staleAt time.Time
	gzipped perStyle[[]byte]
}

func newReply(header codec.Header, pages []*frozenPage, now time.Time) *Reply {
	return &Reply{Header: header, pages: pages, staleAt: now.Add(replyLife)}
}

func (r *Reply) freshAt(now time.Time) bool { return r != nil && now.Before(r.staleAt) }

func (r *Reply) start(style codec.Style) []byte {
	if r.oneApp {
		return style.AppendApplicationStart(nil)
	}
	return style.AppendListStart(nil, r.Header)
}

func (r *Reply) end(style codec.Style) []byte {
	if r.oneApp {
		return style.AppendApplicationEnd(nil)
	}
	return style.AppendListEnd(nil, len(r.pages) == 0)
}

// OwnBytes estimates the memory that encoding this reply takes, besides the pages that it shares with others.
func (r *Reply) OwnBytes() (bytes int) {
	const markup, copies = 1 << 10, 3
	for _, p := range r.pages {
		for i := 0; !p.shared && i < len(p.items); i++ {
			bytes += markup + copies*p.items[i].TextSize()
		}
	}
	return bytes
}

// Plain returns the reply's text in pieces, which are shared and must not be modified.
func (r *Reply) Plain(style codec.Style) [][]byte {
	pieces := append(make([][]byte, 0, len(r.pages)+2), r.start(style))
	for _, p := range r.pages {
		pieces = append(pieces, p.plain.get(style, func() []byte { return encodePage(p, style, bytes.Clone) }))
	}
	return append(pieces, r.end(style))
}

// Gzip returns the reply as one gzip member, the only kind that every Java client reads whole. It is shared too.
func (r *Reply) Gzip(style codec.Style) []byte {
	return r.gzipped.get(style, func() []byte {
		segments := append(make([]segment, 0, len(r.pages)+2), deflate(r.start(style)))
		for _, p := range r.pages {
			segments = append(segments, p.deflated.get(style, func() segment { return encodePage(p, style, deflate) }))
		}
		return joinGzip(append(segments, deflate(r.end(style))))
	})
}
