package identity

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/identity/inbound"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
)

const (
	maxHolders = 200_000
	// stoppedMemory lets every node hear that a sidecar has stopped.
	stoppedMemory = 5 * time.Minute
	// expiredMemory is the longest that a silent sidecar of a registered application is listed after its expiry.
	expiredMemory = 7 * 24 * time.Hour
)

// HolderKind says where a Holder's certificate comes from.
type HolderKind string

// The kinds of Holder.
const (
	Issued HolderKind = "issued"
	// Supplied is a sidecar with files from another issuer. It takes no part in a rotation.
	Supplied HolderKind = "supplied"
	// Follower stands for all sidecars of another region, which trust this one's roots.
	Follower HolderKind = "region"
)

// Holder is a sidecar's account of what its Envoy has loaded.
type Holder struct {
	App string `json:"app,omitempty"`
	// Name tells it from the app's other sidecars. One that restarts keeps its name.
	Name string     `json:"name"`
	Kind HolderKind `json:"kind"`
	// TrustDomain is that of a Supplied certificate.
	TrustDomain string `json:"trustDomain,omitempty"`
	// Roots are the IDs of those that it trusts, and Root that of the one above its certificate.
	Roots []string `json:"roots,omitempty"`
	Root  string   `json:"root,omitempty"`
	// PartlyHeld are the roots that some of a Follower's sidecars trust, and others do not.
	PartlyHeld []string `json:"partlyHeld,omitempty"`
	// Overdue is when the certificate should long have been replaced.
	Overdue time.Time        `json:"overdue,omitzero"`
	Expires time.Time        `json:"expires"`
	Inbound *inbound.Sidecar `json:"inbound,omitempty"`
	Stopped bool             `json:"stopped,omitempty"`

	// The node sets the rest.
	Heard  time.Time `json:"heard,omitzero"`
	Silent bool      `json:"silent,omitempty"`
	// Unregistered, which only a Status has, says that no lease has its app at its address.
	Unregistered bool `json:"unregistered,omitempty"`
}

func (h Holder) String() string {
	if h.Kind == Follower {
		return "region " + h.Name
	}
	return h.App + " at " + h.Name
}

// verifies reports whether calls may depend on which of Rollcall's roots it holds.
func (h Holder) verifies() bool {
	return h.Kind != Supplied && !h.Stopped && (!h.Silent || h.Expires.After(time.Now()))
}

func (h Holder) lacks(rootID string) bool { return h.verifies() && !slices.Contains(h.Roots, rootID) }

// holders are the sidecars of the whole cluster, as each was last heard by any node.
type holders struct {
	silence time.Duration
	ports   *inbound.Ports
	changed func()

	mu   sync.Mutex
	byID map[string]Holder
}

// note takes a report that has just arrived.
func (hs *holders) note(h Holder) error {
	h.Heard = time.Now()
	hs.mu.Lock()
	defer hs.mu.Unlock()
	// A report always counts, even after this node's clock has stepped back.
	if known := hs.byID[h.String()].Heard; !h.Heard.After(known) {
		h.Heard = known.Add(time.Nanosecond)
	}
	if !hs.put(h) {
		return &jsonapi.Error{Status: http.StatusServiceUnavailable, Message: fmt.Sprintf("the server knows of %d sidecars, and takes no more", maxHolders)}
	}
	return nil
}

func (hs *holders) adopt(others []Holder) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, h := range others {
		if h.Heard.After(hs.byID[h.String()].Heard) && !hs.gone(h) {
			hs.put(h)
		}
	}
}

func (hs *holders) put(h Holder) (fits bool) {
	before, known := hs.byID[h.String()]
	if !known && len(hs.byID) >= maxHolders {
		return false
	}
	hs.byID[h.String()] = h
	if !before.Expires.Equal(h.Expires) || before.Stopped != h.Stopped || (before.Inbound == nil) != (h.Inbound == nil) ||
		!slices.Equal(before.Roots, h.Roots) {
		hs.changed()
	}
	return true
}

// gone is true of a silent sidecar only once its certificate has expired, since until then it may be taking calls.
func (hs *holders) gone(h Holder) bool {
	unheard := time.Since(h.Heard)
	if h.Stopped {
		return unheard > stoppedMemory
	}
	expired := time.Since(h.Expires)
	return unheard > hs.silence && expired > 0 && (expired > expiredMemory || !hs.serves(h))
}

// serves reports whether callers are being sent to a sidecar.
func (hs *holders) serves(h Holder) bool {
	return h.Inbound != nil && hs.ports.Leased(h.App, *h.Inbound)
}

// answering returns the applications that have a sidecar which is not silent.
func answering(list []Holder) map[inbound.Target]bool {
	targets := map[inbound.Target]bool{}
	for _, h := range list {
		if h.Inbound != nil && !h.Silent {
			for _, target := range h.Inbound.Targets(h.App) {
				targets[target] = true
			}
		}
	}
	return targets
}

// all includes those that have lately stopped, and is in no order.
func (hs *holders) all() []Holder {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	all := make([]Holder, 0, len(hs.byID))
	for id, h := range hs.byID {
		if hs.gone(h) {
			delete(hs.byID, id)
		} else {
			h.Silent = time.Since(h.Heard) > hs.silence
			all = append(all, h)
		}
	}
	return all
}

func (hs *holders) list() []Holder {
	return slices.DeleteFunc(hs.all(), func(h Holder) bool { return h.Stopped })
}

func (hs *holders) anyVerifies() bool { return slices.ContainsFunc(hs.all(), Holder.verifies) }

func sortHolders(list []Holder) []Holder {
	slices.SortFunc(list, func(a, b Holder) int { return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.Name, b.Name)) })
	return list
}

func (hs *holders) knows(h Holder) bool {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	_, known := hs.byID[h.String()]
	return known
}

func (hs *holders) count(kind HolderKind) int {
	return len(slices.DeleteFunc(hs.list(), func(h Holder) bool { return h.Kind != kind }))
}
