package admin

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	journalSize = 10_000
	maxWait     = time.Minute
)

// Event is something that happened to an instance.
type Event struct {
	At   time.Time `json:"at"`
	Kind string    `json:"kind"`
	registry.Key
	Address  string   `json:"address"`
	Services []string `json:"services"`
	// Status is empty once the instance is gone.
	Status registry.Status `json:"status,omitempty"`
	Source registry.Source `json:"source"`
	// By is a credential's or a peer's name, and From is its IP address.
	By   string `json:"by,omitempty"`
	From string `json:"from,omitempty"`
}

// Cause says who or what is behind the event.
func (e Event) Cause() string {
	cause := string(e.Source)
	if e.By != "" {
		cause += " " + e.By
	}
	if e.From != "" {
		cause += " at " + e.From
	}
	return cause
}

// Events lists events, oldest first.
type Events struct {
	Events []Event `json:"events"`
	// Next is the value of after that continues from here. It is a time in microseconds, so it outlives a restart.
	Next int64 `json:"next"`
	// Missed says that some events since after have been forgotten.
	Missed bool `json:"missed,omitempty"`
}

// Note adds an event of the registry's feed to the recent ones. It must have a Before or an After.
func (a *API) Note(event registry.Event) {
	noted := &Event{
		At: event.At, Kind: string(event.Kind), Key: event.Record.Key,
		Source: event.Origin.Source, By: event.Origin.Actor, From: event.Origin.Addr,
	}
	entry := cmp.Or(event.After, event.Before)
	noted.Address, noted.Services = addressOf(entry), entry.Services
	if event.After != nil {
		noted.Status = entry.Status
	}
	switch {
	case event.Kind == registry.Overridden && event.After != nil && event.After.Override == registry.OutOfService:
		noted.Kind = "drained"
	case event.Kind == registry.OverrideRemoved && event.Before != nil && event.Before.Override == registry.OutOfService:
		noted.Kind = "undrained"
	case event.After == nil && event.Origin.Source == registry.FromOperator:
		noted.Kind = "evicted"
	}
	a.events.add(noted)
}

func (a *API) listEvents(ctx context.Context, query url.Values) (Events, error) {
	limit, err := limitOf(query)
	if err != nil {
		return Events{}, err
	}
	wait, err := durationOf(query, "wait", 0)
	if err != nil {
		return Events{}, err
	}
	var after int64
	if query.Has("after") {
		if after, err = strconv.ParseInt(query.Get("after"), 10, 64); err != nil || after <= 0 {
			return Events{}, badRequest("after must be an earlier reply's next")
		}
	}
	service, search := strings.ToLower(query.Get("service")), searchOf(query)
	matches := func(e *Event) bool {
		return (service == "" || slices.Contains(e.Services, service) || strings.EqualFold(e.App, service)) &&
			(search == "" || strings.Contains(strings.ToLower(e.Kind+" "+e.String()+" "+e.Address+" "+e.Cause()), search))
	}
	ctx, cancel := context.WithTimeout(ctx, min(wait, maxWait))
	defer cancel()
	for {
		added := a.events.added()
		page := a.events.read(after, limit, matches)
		if len(page.Events) > 0 || page.Missed {
			return page, nil
		}
		select {
		case <-added:
			after = page.Next
		case <-ctx.Done():
			return page, nil
		case <-a.stopped:
			return page, nil
		}
	}
}

// journal holds the latest events. No two have the same microsecond.
type journal struct {
	mu sync.Mutex
	// events is only appended to and cut at the front, so a reader may keep a slice of it.
	events    []*Event
	last      int64
	forgotten int64
	signal    chan struct{}
}

func (j *journal) add(event *Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last = max(event.At.UnixMicro(), j.last+1)
	event.At = time.UnixMicro(j.last)
	if len(j.events) == journalSize {
		j.forgotten, j.events = j.events[0].At.UnixMicro(), j.events[1:]
	}
	j.events = append(j.events, event)
	if j.signal != nil {
		close(j.signal)
		j.signal = nil
	}
}

// about returns an instance's latest events.
func (j *journal) about(key registry.Key, limit int) []Event {
	return j.read(0, limit, func(e *Event) bool { return e.Key == key }).Events
}

// added is closed by the next event.
func (j *journal) added() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.signal == nil {
		j.signal = make(chan struct{})
	}
	return j.signal
}

// read returns the first matching events after a cursor or, with none, the latest.
func (j *journal) read(after int64, limit int, matches func(*Event) bool) Events {
	j.mu.Lock()
	events := j.events
	page := Events{Events: []Event{}, Next: max(j.last, after, 1), Missed: after > 0 && after < j.forgotten}
	j.mu.Unlock()

	if after == 0 {
		for _, event := range slices.Backward(events) {
			if len(page.Events) == limit {
				break
			} else if matches(event) {
				page.Events = append(page.Events, *event)
			}
		}
		slices.Reverse(page.Events)
		return page
	}
	start, _ := slices.BinarySearchFunc(events, time.UnixMicro(after+1), func(e *Event, at time.Time) int { return e.At.Compare(at) })
	for _, event := range events[start:] {
		if matches(event) {
			if page.Events = append(page.Events, *event); len(page.Events) == limit {
				page.Next = event.At.UnixMicro()
				break
			}
		}
	}
	return page
}
