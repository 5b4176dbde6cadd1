package views

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

// sidecarRemembered is how long a sidecar that has disconnected may still be running with the ports it had.
const sidecarRemembered = 24 * time.Hour

// History is what it takes to tell whether a sidecar that is cut off may lead a port to an earlier service.
type History struct {
	Sidecars []SeenSidecar `json:"sidecars,omitempty"`
	Offers   []PastOffer   `json:"offers,omitempty"`
}

// Sidecar is the same for each connection that one makes, to any node.
type Sidecar struct {
	ID      string     `json:"id"`
	Address netip.Addr `json:"address"`
}

// SeenSidecar says when a sidecar was last connected.
type SeenSidecar struct {
	Sidecar
	Ago time.Duration `json:"ago"`
	// Stopped says that its process is known to have ended. A node id that is reported so is never used again.
	Stopped bool `json:"stopped,omitempty"`
}

// Offer is a port that leads to a service, in any view.
type Offer struct {
	Service string `json:"service"`
	Port    uint16 `json:"port"`
}

// PastOffer says when sidecars were first and last offered a port.
type PastOffer struct {
	Offer
	FirstAgo time.Duration `json:"firstAgo"`
	LastAgo  time.Duration `json:"lastAgo"`
}

type sighting struct {
	last    time.Time
	stopped bool
}

type period struct{ first, last time.Time }

// history is a History in this node's time. It is safe for concurrent use.
type history struct {
	mu     sync.Mutex
	seen   map[Sidecar]sighting
	offers map[Offer]period
}

// learn takes in what a node said at a time, and forgets what is too old. It reports whether anything is new.
func (h *history) learn(said History, at time.Time) (added bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.seen == nil {
		h.seen, h.offers = map[Sidecar]sighting{}, map[Offer]period{}
	}
	before := len(h.seen) + len(h.offers)
	for _, s := range said.Sidecars {
		if earlier, known := h.seen[s.Sidecar]; known || len(h.seen) < maxCallers {
			h.seen[s.Sidecar] = sighting{wait.Later(earlier.last, at.Add(-s.Ago)), earlier.stopped || s.Stopped}
		}
	}
	for _, o := range said.Offers {
		p, known := h.offers[o.Offer]
		if first := at.Add(-o.FirstAgo); !known || first.Before(p.first) {
			p.first = first
		}
		h.offers[o.Offer] = period{p.first, wait.Later(p.last, at.Add(-o.LastAgo))}
	}
	added = len(h.seen)+len(h.offers) > before
	maps.DeleteFunc(h.seen, func(_ Sidecar, s sighting) bool { return at.Sub(s.last) >= sidecarRemembered })
	maps.DeleteFunc(h.offers, func(_ Offer, p period) bool { return at.Sub(p.last) >= sidecarRemembered })
	return added
}

func (h *history) state() (state History) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	for sidecar, s := range h.seen {
		state.Sidecars = append(state.Sidecars, SeenSidecar{sidecar, now.Sub(s.last), s.stopped})
	}
	for offer, p := range h.offers {
		state.Offers = append(state.Offers, PastOffer{offer, now.Sub(p.first), now.Sub(p.last)})
	}
	return state
}

// obstacle names the sidecars that may have been offered a port for another service, and are connected to no node.
// A server cannot tell whether they have stopped, or are cut off and would take the new service's calls to the old one.
func (h *history) obstacle(port snapshot.ViewPort, c survey) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var earlier Offer
	for offer, p := range h.offers {
		if offer.Port == port.Port && offer.Service != port.Service && (earlier == Offer{} || p.first.Before(h.offers[earlier].first)) {
			earlier = offer
		}
	}
	if earlier == (Offer{}) {
		return ""
	}
	away := maps.Clone(h.seen)
	for _, node := range c.nodes {
		for _, sidecar := range node.Connected {
			delete(away, sidecar)
		}
	}
	var names []string
	for sidecar, s := range away {
		if !s.stopped && !s.last.Before(h.offers[earlier].first) {
			names = append(names, fmt.Sprintf("%s at %s", sidecar.ID, sidecar.Address))
		}
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return fmt.Sprintf("sidecars that have disconnected may still lead this port to %s: %s; choose another port, or wait until they are back or have been gone for a day",
		earlier.Service, words.Examples(names))
}

// noteOffers records which ports are open and which sidecars may have them. It reports whether any is new.
func (m *Manager) noteOffers(open []snapshot.ViewPort) bool {
	var now History
	for _, port := range open {
		now.Offers = append(now.Offers, PastOffer{Offer: Offer{port.Service, port.Port}})
	}
	if len(open) > 0 {
		for _, sidecar := range m.connectedSidecars() {
			now.Sidecars = append(now.Sidecars, SeenSidecar{Sidecar: sidecarOf(sidecar)})
		}
		// These cover a sidecar that came and went between two rounds.
		for _, absent := range m.opts.Proxies.Absent() {
			if absent.Profile.Role == snapshot.Sidecar {
				now.Sidecars = append(now.Sidecars, SeenSidecar{Sidecar: sidecarOf(absent.Identity), Ago: time.Since(absent.Left)})
			}
		}
	}
	return m.history.learn(now, time.Now())
}

// NoteStopped keeps a sidecar whose process has ended from holding up the reuse of a port.
func (m *Manager) NoteStopped(node, address string) {
	m.history.markStopped(sidecarOf(xds.Identity{Node: node, Address: address}))
}

// markStopped keeps the entry, since other nodes would teach a deleted one again.
func (h *history) markStopped(sidecar Sidecar) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s, known := h.seen[sidecar]; known {
		h.seen[sidecar] = sighting{s.last, true}
	}
}

func sidecarOf(proxy xds.Identity) Sidecar {
	return Sidecar{fmt.Sprintf("%.100s", proxy.Node), hostOf(proxy.Address)}
}
