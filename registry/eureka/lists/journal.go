package lists

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// Another region follows a cache with a cursor, since Eureka's delta repeats three minutes of changes at every poll.
// The cursor travels in headers, which other servers ignore.
const (
	// SinceHeader marks a follower's request, and holds its cursor.
	SinceHeader = "Rollcall-Since"
	// RegionHeader names the region of the server that answers a follower.
	RegionHeader = "Rollcall-Region"

	cursorHeader    = "Rollcall-Cursor"
	continuesHeader = "Rollcall-Continues"
	completeHeader  = "Rollcall-Complete"
)

// journalLength is the fewest changes that a journal holds. A follower that is further behind fetches in full.
const journalLength = 10_000

// Position is what a reply to a follower says about itself.
type Position struct {
	// Cursor stands for every change up to the reply.
	Cursor string
	// Continues says that the reply holds exactly the changes since the follower's cursor.
	Continues bool
	// Complete says that the server has the whole registry, so an instance that it does not list has gone.
	Complete bool
}

// Ask returns the headers of a follower's next request.
func (p Position) Ask() http.Header {
	if p.Cursor == "" {
		return http.Header{SinceHeader: {"start"}}
	}
	return http.Header{SinceHeader: {p.Cursor}}
}

// Tell writes the position into a reply's headers.
func (p Position) Tell(header http.Header) {
	header.Set(cursorHeader, p.Cursor)
	header.Set(continuesHeader, strconv.FormatBool(p.Continues))
	header.Set(completeHeader, strconv.FormatBool(p.Complete))
}

// PositionIn reverses Tell.
func PositionIn(header http.Header) Position {
	return Position{header.Get(cursorHeader), header.Get(continuesHeader) == "true", header.Get(completeHeader) == "true"}
}

// journal holds the latest changes in order. A cache has one from the first request of a follower.
type journal struct {
	// id keeps the cursors of another node, or of an earlier run, from passing for this journal's.
	id      string
	dropped int
	items   []codec.Item
}

func (j *journal) add(item codec.Item) {
	if len(j.items) == 2*journalLength {
		j.items, j.dropped = slices.Delete(j.items, 0, journalLength), j.dropped+journalLength
	}
	item.ChangedAt = time.Now()
	j.items = append(j.items, item)
}

func (j *journal) cursor() string { return j.id + "." + strconv.Itoa(j.dropped+len(j.items)) }

func (j *journal) since(cursor string) (items []codec.Item, known bool) {
	id, count, _ := strings.Cut(cursor, ".")
	seen, err := strconv.Atoi(count)
	if id != j.id || err != nil || seen < j.dropped || seen > j.dropped+len(j.items) {
		return nil, false
	}
	return j.items[seen-j.dropped:], true
}

// openJournal needs c.mu.
func (c *Cache) openJournal() *journal {
	if c.journal == nil {
		c.journal = &journal{id: rand.Text()[:12]}
		c.observers = append(c.observers, new(c.journal.add))
	}
	return c.journal
}

// FullWithCursor is Full for a follower.
func (c *Cache) FullWithCursor() (*Reply, Position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fullLocked(), Position{Cursor: c.openJournal().cursor()}
}

// DeltaSince lists what has changed since a cursor. For a cursor that it does not know, it is Delta.
func (c *Cache) DeltaSince(cursor string) (*Reply, Position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	items, known := c.openJournal().since(cursor)
	position := Position{Cursor: c.journal.cursor(), Continues: known}
	if !known {
		return c.deltaLocked(), position
	}
	var latest changeLog
	for _, item := range items {
		latest.put(item)
	}
	now := time.Now()
	return newReply(codec.Header{Version: c.version, Hash: Hash(c.counts)}, latest.items.freeze(now), now), position
}
