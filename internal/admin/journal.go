package admin

import (
	"slices"
	"sort"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

const journalSize = 10_000

// note is an Event as the journal keeps it. It is small, and quick to make under the registry's lock.
type note struct {
	// at and upAt are in microseconds.
	at, upAt int64
	key      registry.Key
	what     unique.Handle[happening]
	from, ip string
	port     int
	services []string
	// change is set in place of key, ip and port.
	change *config.Change
}

// happening is the part of a note that many others have in common.
type happening struct {
	kind, by string
	status   registry.Status
	source   registry.Source
}

func (n *note) event() Event {
	what := n.what.Value()
	event := Event{
		At: time.UnixMicro(n.at), Kind: what.kind, Key: n.key, Services: n.services,
		Status: what.status, Source: what.source, By: what.by, From: n.from, upAt: time.UnixMicro(n.upAt),
	}
	if n.ip != "" {
		event.Address = hostPort(n.ip, n.port)
	}
	if n.change != nil {
		event.Subject, event.Detail = n.change.Subject, n.change.Detail
	}
	return event
}

// concerns takes a service or an app, in lower case.
func (n *note) concerns(name string) bool {
	return slices.Contains(n.services, name) || strings.EqualFold(n.key.App, name) || n.change != nil && n.change.Subject == "defaults"
}

// journal holds the latest events. No two have the same microsecond.
type journal struct {
	mu sync.Mutex
	// notes is only appended to and cut at the front, so a reader may keep a slice of it.
	notes     []*note
	last      int64
	forgotten int64
	signal    wait.Broadcast
}

func (j *journal) add(n *note) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last = max(n.at, j.last+1)
	n.at = j.last
	if len(j.notes) == journalSize {
		j.forgotten, j.notes = j.notes[0].at, j.notes[1:]
	}
	j.notes = append(j.notes, n)
	j.signal.Send()
}

// added is closed by the next event.
func (j *journal) added() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.signal.Next()
}

// read returns the first matching events after a cursor or, with none, the latest.
func (j *journal) read(after int64, limit int, matches func(*note) bool) Events {
	j.mu.Lock()
	notes := j.notes
	page := Events{Events: []Event{}, Next: max(j.last, after, 1), Missed: after > 0 && after < j.forgotten}
	j.mu.Unlock()
	if after == 0 {
		for _, n := range slices.Backward(notes) {
			if len(page.Events) == limit {
				break
			} else if matches(n) {
				page.Events = append(page.Events, n.event())
			}
		}
		slices.Reverse(page.Events)
		return page
	}
	start := sort.Search(len(notes), func(i int) bool { return notes[i].at > after })
	for _, n := range notes[start:] {
		if matches(n) {
			if page.Events = append(page.Events, n.event()); len(page.Events) == limit {
				page.Next = n.at
				break
			}
		}
	}
	return page
}

// all returns the notes, oldest first. Nothing may modify them.
func (j *journal) all() []*note {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.notes
}
