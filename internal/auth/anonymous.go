package auth

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxAnonymous = 10_000
	// anonymousMemory is how long a caller stays listed after its last request.
	anonymousMemory = time.Hour
	maxListedText   = 128
)

// AnonymousCaller is one use of a role, from one address, without credentials.
type AnonymousCaller struct {
	Address netip.Addr `json:"address"`
	// Port is "eureka" or "xds".
	Port string `json:"port"`
	Role Role   `json:"role"`
	// App is the app that it wrote to.
	App       string `json:"app,omitempty"`
	UserAgent string `json:"userAgent,omitempty"`
	// SentCredentials says that it sent some to a server with none configured. Adding any credential refuses them.
	SentCredentials bool      `json:"sentCredentials,omitempty"`
	Allowed         uint64    `json:"allowed"`
	Refused         uint64    `json:"refused"`
	OpenStreams     int       `json:"openStreams"`
	FirstSeen       time.Time `json:"firstSeen"`
	LastSeen        time.Time `json:"lastSeen"`
}

// AnonymousReport lists who has come without credentials in the last hour.
type AnonymousReport struct {
	Callers []AnonymousCaller `json:"callers"`
	// Truncated says that the list was full at some time in that hour.
	Truncated bool `json:"truncated"`
}

type anonymousKey struct {
	addr netip.Addr
	port *port
	role Role
	app  string
}

type anonymousList struct {
	mu                sync.Mutex
	callers           map[anonymousKey]*AnonymousCaller
	swept, overflowed time.Time
}

// note counts a request or, where streams is not zero, a stream's start or end. It reports whether there was room.
func (l *anonymousList) note(c *Caller, role Role, app string, refused bool, streams int) bool {
	now := time.Now()
	if refused {
		app = "" // or a caller with no rights at all could fill the list
	}
	key := anonymousKey{c.addr, c.port, role, clip(app)}
	l.mu.Lock()
	defer l.mu.Unlock()
	listed := l.callers[key]
	if listed == nil {
		if now.Sub(l.swept) > time.Minute {
			l.sweep(now)
		}
		if len(l.callers) >= maxAnonymous {
			l.overflowed = now
			return false
		}
		key.app = strings.Clone(key.app)
		listed = &AnonymousCaller{
			Address: c.addr, Port: c.port.name, Role: role, App: key.app,
			UserAgent: c.Agent(), FirstSeen: now,
		}
		l.callers[key] = listed
	}
	listed.LastSeen, listed.SentCredentials = now, listed.SentCredentials || c.unchecked
	switch {
	case streams != 0:
		listed.OpenStreams += streams
	case refused:
		listed.Refused++
	default:
		listed.Allowed++
	}
	return true
}

func (l *anonymousList) sweep(now time.Time) {
	l.swept = now
	maps.DeleteFunc(l.callers, func(_ anonymousKey, listed *AnonymousCaller) bool {
		return listed.OpenStreams == 0 && now.Sub(listed.LastSeen) > anonymousMemory
	})
}

// Anonymous lists who still comes without credentials, by address.
func (g *Guard) Anonymous() AnonymousReport {
	l, now := &g.anonymous, time.Now()
	l.mu.Lock()
	l.sweep(now)
	report := AnonymousReport{make([]AnonymousCaller, 0, len(l.callers)), now.Sub(l.overflowed) <= anonymousMemory}
	for _, listed := range l.callers {
		report.Callers = append(report.Callers, *listed)
	}
	l.mu.Unlock()
	slices.SortFunc(report.Callers, func(a, b AnonymousCaller) int {
		return cmp.Or(a.Address.Compare(b.Address), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Role, b.Role), cmp.Compare(a.App, b.App))
	})
	return report
}

// ServeAnonymous answers with Anonymous as JSON.
func (g *Guard) ServeAnonymous(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(g.Anonymous()) // the caller has gone
}
