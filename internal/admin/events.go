package admin

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	maxWait = time.Minute
	// drained is the kind of event that sets the override OUT_OF_SERVICE.
	drained = "drained"
)

// Event is something that happened to an instance, or a change to the policy.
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
	// Subject and Detail are set, in place of an instance, for a change to the policy: see config.Change.
	Subject string `json:"subject,omitempty"`
	Detail  string `json:"detail,omitempty"`

	upAt time.Time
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

// text is what a search looks at. It has the kind both as the CLI and as the dashboard write it.
func (e Event) text() string {
	return strings.ToLower(strings.Join([]string{
		e.Kind, strings.ReplaceAll(e.Kind, "-", " "), e.String(), e.Address, string(e.Status), e.Cause(), e.Subject, e.Detail,
	}, " "))
}

// Events lists events, oldest first.
type Events struct {
	Events []Event `json:"events"`
	// Next is the value of after that continues from here. It is a time in microseconds, so it outlives a restart.
	Next int64 `json:"next"`
	// Missed says that some events since after have been forgotten.
	Missed bool `json:"missed,omitempty"`
}

// Note adds an event of the registry's feed to the recent ones.
func (a *API) Note(event registry.Event) {
	what, origin := happening{kind: string(event.Kind)}, event.Origin
	if event.After != nil {
		what.status = event.After.Status
	}
	// The record names the operator even where another node took the write.
	if by := event.Override.By; by.Source != "" && (event.Kind == registry.Overridden || event.Kind == registry.OverrideRemoved) {
		origin = by
	}
	switch {
	case event.Kind == registry.Overridden && event.Override.Status == registry.OutOfService:
		what.kind = drained
	case event.Kind == registry.OverrideRemoved && (event.Before == nil || event.Before.Override == registry.OutOfService):
		what.kind = "undrained"
	case event.Kind != registry.Overridden && event.After == nil && origin.Source == registry.FromOperator:
		what.kind = "evicted"
	}
	what.source, what.by = origin.Source, origin.Actor
	n := &note{at: event.At.UnixMicro(), key: event.Key, what: unique.Make(what), from: origin.Addr}
	if entry := cmp.Or(event.After, event.Before); entry != nil {
		n.upAt, n.ip, n.port, n.services = entry.UpAt.UnixMicro(), entry.IPAddr, portOf(entry.Instance), entry.Services
	} else {
		a.locate(n, event.Registration.Instance)
	}
	a.events.add(n)
}

// NoteConfig adds what differs between two configurations to the recent events.
func (a *API) NoteConfig(before, after *config.Config) {
	for _, change := range config.Changes(before, after) {
		n := &note{at: time.Now().UnixMicro(), what: unique.Make(happening{kind: "policy-changed", source: "config"}), services: []string{}, change: &change}
		if change.Service != "" {
			n.services = []string{change.Service}
		}
		a.events.add(n)
	}
}

// noteFilter takes a service or an app, and a search in lower case. Either may be empty.
func noteFilter(name, search string) func(*note) bool {
	name = strings.ToLower(name)
	return func(n *note) bool {
		return (name == "" || n.concerns(name)) && (search == "" || strings.Contains(n.event().text(), search))
	}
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
			return Events{}, jsonapi.BadRequest("after must be an earlier reply's next")
		}
	}
	matches := noteFilter(query.Get("service"), searchOf(query))
	ctx, cancel := context.WithTimeout(ctx, min(wait, maxWait))
	defer cancel()
	for {
		added := a.events.added()
		var page Events
		if after == 0 {
			page = a.latestEvents(limit, matches)
		} else {
			page = a.events.read(after, limit, matches)
		}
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
