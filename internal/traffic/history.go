package traffic

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

const (
	// Retention is how long a caller is remembered.
	Retention = 30 * 24 * time.Hour
	maxCalls  = 60_000
	// A caller that keeps calling is saved and passed on once every historyGrain.
	historyGrain = time.Hour
	// Every historySync a node takes in all that the others remember, in case it has missed their news.
	historySync   = 10 * time.Minute
	maxNews       = 10_000
	historyFormat = 1
)

// call says when a caller last called a service. It is stored, so a tag may not change.
type call struct {
	Service    string `json:"service"`
	Caller     string `json:"caller"`
	Credential string `json:"credential,omitempty"`
	// Last is in Unix seconds.
	Last int64 `json:"last"`
}

// savedHistory is also what nodes pass on. Merging keeps the later of two times, so every node can hold all of it.
type savedHistory struct {
	Format int `json:"format"`
	// Since is when the first report came, in Unix seconds.
	Since int64  `json:"since"`
	Calls []call `json:"calls"`
}

// history remembers who has called whom. Its lock comes after that of Traffic.
type history struct {
	mu    sync.Mutex
	since int64
	calls map[callKey]*lastCall
	// byCaller indexes calls, since every sidecar that connects asks for its own.
	byCaller map[string][]callKey
	room     allowance
	// fresh is the news for other nodes, oldest first.
	fresh []call
	// changed is told of what should be saved soon, and unsaved says that something, however small, has not been.
	changed func()
	unsaved bool
}

// callKey has the credential, so that one cannot hide another's calls by making them in the same name.
type callKey struct{ service, caller, credential string }

type lastCall struct{ at, saved int64 }

func newHistory() *history {
	return &history{calls: map[callKey]*lastCall{}, byCaller: map[string][]callKey{}, room: newAllowance(maxCalls), changed: func() {}}
}

func (h *history) note(service string, from Sender, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.since = cmp.Or(h.since, now.Unix())
	if c := (call{service, from.Caller, from.Credential, now.Unix()}); h.put(c) && len(h.fresh) < maxNews {
		h.fresh = append(h.fresh, c)
	}
}

// put reports whether the call is worth saving at once.
func (h *history) put(c call) bool {
	key := callKey{c.Service, c.Caller, c.Credential}
	last := h.calls[key]
	if last == nil && !h.room.hasRoom(c.Credential) {
		key.caller = Other
		last = h.calls[key]
	}
	if last == nil {
		if h.room.free <= -maxCalls { // services, too, can come and go for 30 days
			return false
		}
		last = &lastCall{}
		h.calls[key], h.byCaller[key.caller] = last, append(h.byCaller[key.caller], key)
		h.room.take(c.Credential)
	}
	if c.Last > last.at {
		last.at, h.unsaved = c.Last, true
	}
	if last.at-last.saved < int64(historyGrain.Seconds()) {
		return false
	}
	last.saved = last.at
	h.changed()
	return true
}

func (h *history) merge(calls []call) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	for _, c := range calls {
		// A time from a clock that was ahead would otherwise hide every later call.
		if c.Last = min(c.Last, now.Unix()); c.Last > now.Add(-Retention).Unix() {
			h.since = min(cmp.Or(h.since, c.Last), c.Last)
			h.put(c)
		}
	}
}

func (h *history) mergeSaved(saved savedHistory) {
	h.merge(saved.Calls)
	h.mu.Lock()
	defer h.mu.Unlock()
	if saved.Since > 0 {
		h.since = min(cmp.Or(h.since, saved.Since), saved.Since)
	}
}

func (h *history) news(now time.Time) []call {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fresh = slices.DeleteFunc(h.fresh, func(c call) bool { return c.Last < now.Add(-newsLife).Unix() })
	return slices.Clone(h.fresh)
}

// list returns the calls to a service, or to all if it is empty, and forgets those that are too old.
func (h *history) list(service string) savedHistory {
	h.mu.Lock()
	defer h.mu.Unlock()
	saved, oldest := savedHistory{Format: historyFormat, Since: h.since}, time.Now().Add(-Retention).Unix()
	before := len(h.calls)
	for key, last := range h.calls {
		if last.at <= oldest {
			delete(h.calls, key)
			h.room.giveBack(key.credential)
		} else if service == "" || key.service == service {
			saved.Calls = append(saved.Calls, call{key.service, key.caller, key.credential, last.at})
		}
	}
	if len(h.calls) < before {
		clear(h.byCaller)
		for key := range h.calls {
			h.byCaller[key.caller] = append(h.byCaller[key.caller], key)
		}
	}
	return saved
}

// CalledBy returns the services that a caller has called within the Retention, some perhaps more than once.
func (t *Traffic) CalledBy(caller string) (services []string) {
	t.history.mu.Lock()
	defer t.history.mu.Unlock()
	oldest := time.Now().Add(-Retention).Unix()
	for _, key := range t.history.byCaller[caller] {
		if t.history.calls[key].at > oldest {
			services = append(services, key.service)
		}
	}
	return services
}

// OnHistoryChange names what to call when History should be saved soon. It must be quick.
func (t *Traffic) OnHistoryChange(changed func()) {
	t.history.mu.Lock()
	defer t.history.mu.Unlock()
	t.history.changed = changed
}

// HasUnsavedHistory reports whether History has changed at all since it was last called.
func (t *Traffic) HasUnsavedHistory() bool {
	t.history.mu.Lock()
	defer t.history.mu.Unlock()
	return t.history.unsaved
}

// History encodes who has called whom, for RecallHistory. It is nil while no call has ever been reported.
func (t *Traffic) History() []byte {
	t.history.mu.Lock()
	t.history.unsaved = false
	t.history.mu.Unlock()
	saved := t.history.list("")
	if saved.Since == 0 {
		return nil
	}
	// In order, it compresses well.
	slices.SortFunc(saved.Calls, func(a, b call) int { return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Caller, b.Caller)) })
	text, _ := json.Marshal(saved) // it holds only strings and numbers
	return text
}

// RecallHistory adds what History returned to what is known.
func (t *Traffic) RecallHistory(text []byte) error {
	recalled, err := saved.Decode[savedHistory](text, historyFormat)
	if err == nil {
		t.history.mergeSaved(recalled)
	}
	return err
}

// followHistory asks again soon while any node is missing, since a new one has no other way to learn the past.
func (t *Traffic) followHistory(ctx context.Context) {
	for pause := surveyInterval; wait.For(ctx, pause); {
		nodes, unanswered, _ := t.askCallers(ctx, nil)
		for _, node := range nodes[1:] {
			t.history.mergeSaved(node.savedHistory)
		}
		if pause = min(2*pause, historySync); len(nodes) > 1 && len(unanswered) == 0 {
			pause = historySync
		}
	}
}

type nodeCallers struct {
	savedHistory
	Proxies Coverage `json:"proxies"`
}

func (t *Traffic) localCallers(_ context.Context, query url.Values) (nodeCallers, error) {
	return nodeCallers{t.history.list(query.Get("service")), t.opts.Coverage()}, nil
}

// Callers implements Reader.
func (t *Traffic) Callers(ctx context.Context, service string) (Callers, error) {
	if service = strings.ToLower(service); service == "" {
		return Callers{}, jsonapi.BadRequest("callers are listed for one service, so name it")
	}
	nodes, unanswered, err := t.askCallers(ctx, url.Values{"service": {service}})
	now := time.Now()
	answer, latest := Callers{Service: service, Callers: []Caller{}, Since: now, Unanswered: unanswered}, map[callKey]int64{}
	for _, node := range nodes {
		answer.Proxies.add(node.Proxies)
		if node.Since > 0 {
			answer.Since = time.Unix(max(min(answer.Since.Unix(), node.Since), now.Add(-Retention).Unix()), 0)
		}
		for _, c := range node.Calls {
			key := callKey{c.Service, c.Caller, c.Credential}
			latest[key] = max(latest[key], c.Last)
		}
	}
	for key, at := range latest {
		last := time.Unix(at, 0)
		answer.Callers = append(answer.Callers, Caller{key.caller, key.credential, last, words.SecondsOf(max(now.Sub(last), 0))})
	}
	slices.SortFunc(answer.Callers, func(a, b Caller) int {
		return cmp.Or(b.Last.Compare(a.Last), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Credential, b.Credential))
	})
	return answer, err
}
