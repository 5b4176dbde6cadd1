package eureka

import (
	"encoding/json"
	"html/template"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// recentPath is where Spring's server lists the latest registrations and cancels, and recentLimit how many of each.
const (
	recentPath  = "/lastn"
	recentLimit = 1000
)

type recentEvent struct {
	At   time.Time          `json:"at"`
	Kind registry.EventKind `json:"kind"`
	registry.Key
}

type recentEvents struct {
	Registered []recentEvent `json:"registered"`
	Cancelled  []recentEvent `json:"cancelled"`
}

// recent remembers the latest registrations and ended leases, oldest first.
type recent struct {
	mu     sync.Mutex
	events recentEvents
}

func (r *recent) note(event registry.Event) {
	var list *[]recentEvent
	switch {
	case event.Kind == registry.Registered && event.Origin.Source != registry.FromStore:
		list = &r.events.Registered
	case event.Before != nil && event.After == nil:
		list = &r.events.Cancelled
	default:
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(*list) == 2*recentLimit {
		*list = slices.Delete(*list, 0, recentLimit)
	}
	*list = append(*list, recentEvent{event.At.UTC(), event.Kind, event.Key})
}

func (r *recent) newestFirst() recentEvents {
	reversed := func(list []recentEvent) []recentEvent {
		list = append([]recentEvent{}, list[max(len(list)-recentLimit, 0):]...)
		slices.Reverse(list)
		return list
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return recentEvents{reversed(r.events.Registered), reversed(r.events.Cancelled)}
}

var recentPage = template.Must(template.New("page").Parse(`<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Recent leases · Rollcall</title>
<h1>Recent leases</h1>
<h2>Cancelled or expired</h2>{{template "table" .Cancelled}}
<h2>Registered</h2>{{template "table" .Registered}}
{{define "table"}}
<table><tr><th>Time (UTC)<th>App<th>Instance<th>Event
{{range .}}<tr><td>{{.At.Format "2006-01-02 15:04:05"}}<td>{{.App}}<td>{{.ID}}<td>{{.Kind}}
{{end}}</table>
{{end}}`))

func (h *Handler) readRecent(w http.ResponseWriter, r *http.Request) error {
	if _, err := h.admit(r, Need{Action: Read}); err != nil {
		return err
	}
	if !isRead(r) {
		return errMethod
	}
	// Neither writer fails unless the client has gone.
	if acceptedFormat(r) == codec.JSON {
		w.Header().Set("Content-Type", codec.JSON.ContentType())
		_ = json.NewEncoder(w).Encode(h.recent.newestFirst())
	} else {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = recentPage.Execute(w, h.recent.newestFirst())
	}
	return nil
}
