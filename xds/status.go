package xds

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// State says how a proxy stands with a resource, or with the worst of several.
type State uint8

// The states, from best to worst.
const (
	InSync State = iota
	Behind
	Rejecting
)

func (s State) String() string { return [...]string{"in sync", "behind", "rejecting"}[s] }

// Identity tells one connected proxy from another.
type Identity struct {
	// ID is unique within this server's run. Node ids need not be.
	ID      uint64
	Node    string
	Cluster string
	Address string
	// Caller is the name of its credential, and empty if it is anonymous.
	Caller  string
	Profile snapshot.Profile
	Variant Variant
	// Aggregated is true for ADS, and false for the separate services.
	Aggregated bool
	Since      time.Time
}

// ProxyStatus describes one aggregated stream, or all the separate streams that a node has on one connection.
type ProxyStatus struct {
	Identity
	// State is the worst of Types.
	State State
	// Types has an entry for each type that the proxy has asked for.
	Types      []TypeStatus
	Unanswered Unanswered
}

// Unanswered is the oldest response that a proxy has neither acknowledged nor rejected. SentAt is zero if there is none.
type Unanswered struct {
	Type   snapshot.Type
	SentAt time.Time
}

func (p *proxy) unanswered() (oldest Unanswered) {
	for st := range p.streams {
		for _, sub := range st.subs {
			if sub != nil && sub.isPending() && (oldest.SentAt.IsZero() || sub.pending.sentAt.Before(oldest.SentAt)) {
				oldest = Unanswered{sub.typ, sub.pending.sentAt}
			}
		}
	}
	return oldest
}

// TypeStatus sums up a proxy's resources of one type.
type TypeStatus struct {
	Type  snapshot.Type
	State State
	// Resources counts what the proxy holds or has asked for.
	Resources int
	// Rejected is the first rejected resource by name, and Rejection is the proxy's reason.
	Rejected, Rejection string
}

// Watcher is a proxy that subscribes to a resource.
type Watcher struct {
	Identity
	// State is InSync once the proxy has acknowledged Version.
	State State
	// Version is the current one for this proxy, and Accepted is the last that it acknowledged.
	// Either is empty where there is no such resource.
	Version, Accepted string
	Rejection         string
}

// Stats holds the server's counters. All but Streams only rise.
type Stats struct {
	Streams int64
	// Refused counts streams ended for passing a limit or for a bad node, and Stuck those that stopped answering.
	Refused, Stuck        int64
	Responses, Rejections [snapshot.TypeCount]int64
}

// Stats is cheap enough to call on every scrape.
func (s *Server) Stats() Stats {
	stats := Stats{Streams: s.open.Load(), Refused: s.refused.Load(), Stuck: s.stuck.Load()}
	for t := range snapshot.TypeCount {
		stats.Responses[t], stats.Rejections[t] = s.responses[t].Load(), s.rejections[t].Load()
	}
	return stats
}

// Proxies lists the connected proxies by node id.
func (s *Server) Proxies() []ProxyStatus {
	var proxies []ProxyStatus
	s.eachProxy(func(p *proxy) {
		described := ProxyStatus{Identity: p.identity(), Unanswered: p.unanswered()}
		for t := range snapshot.TypeCount {
			if summary, subscribed := p.summarise(t); subscribed {
				described.Types = append(described.Types, summary)
				described.State = max(described.State, summary.State)
			}
		}
		proxies = append(proxies, described)
	})
	return proxies
}

// Watchers lists the proxies that subscribe to a resource, by node id. It compares each with what the source
// has now, so a change that the source has made is never reported as acknowledged before it is.
func (s *Server) Watchers(ref snapshot.Ref) []Watcher {
	var watchers []Watcher
	s.eachProxy(func(p *proxy) {
		var worst *Watcher
		for st := range p.streams {
			if found := st.subs[ref.Type].watcher(ref.Name); found != nil && (worst == nil || found.State > worst.State) {
				worst = found
			}
		}
		if worst != nil {
			worst.Identity = p.identity()
			watchers = append(watchers, *worst)
		}
	})
	return watchers
}

// eachProxy visits the proxies by node id, each under its lock.
func (s *Server) eachProxy(visit func(*proxy)) {
	s.mu.Lock()
	proxies := slices.Collect(maps.Values(s.proxies))
	s.mu.Unlock()
	slices.SortFunc(proxies, func(a, b *proxy) int {
		return cmp.Or(cmp.Compare(a.node.Id, b.node.Id), cmp.Compare(a.id, b.id))
	})
	for _, p := range proxies {
		p.mu.Lock()
		visit(p)
		p.mu.Unlock()
	}
}

func (p *proxy) identity() Identity {
	return Identity{
		ID: p.id, Node: p.node.Id, Cluster: p.node.Cluster, Address: p.key.address, Caller: p.key.caller, Profile: p.profile,
		Variant: p.variant, Aggregated: p.key.aggregated != nil, Since: p.since,
	}
}

func (p *proxy) summarise(t snapshot.Type) (summary TypeStatus, subscribed bool) {
	summary.Type = t
	for st := range p.streams {
		sub := st.subs[t]
		if sub == nil {
			continue
		}
		subscribed = true
		summary.Resources += len(sub.watches)
		if sub.isPending() || sub.isDue() {
			summary.State = max(summary.State, Behind)
		}
		for w, r := range sub.rejected {
			if summary.State != Rejecting || w.name < summary.Rejected {
				summary.State, summary.Rejected, summary.Rejection = Rejecting, w.name, r.reason
			}
		}
	}
	return summary, subscribed
}

// watcher returns nil unless there is a subscription and it covers the name.
func (s *subscription) watcher(name string) *Watcher {
	if s == nil {
		return nil
	}
	w := s.watches[name]
	if w == nil {
		if !s.wildcardHolds(s.stream.scope, name) {
			return nil
		}
		w = &watch{name: name}
	}
	latest := s.latest(w)
	found := &Watcher{State: s.stateOf(w, latest), Rejection: s.rejected[w].reason}
	if latest != nil {
		found.Version = latest.Version
	}
	if w.accepted != nil {
		found.Accepted = w.accepted.Version
	}
	return found
}

func (s *subscription) stateOf(w *watch, latest *snapshot.Resource) State {
	switch {
	case s.rejected[w].reason != "":
		return Rejecting
	// A response on its way may hold another version, even if the accepted one is current again.
	case sameVersion(latest, w.accepted) && sameVersion(latest, w.sent):
		return InSync
	}
	return Behind
}
