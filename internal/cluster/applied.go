package cluster

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/words"
)

// Acks answers "has every proxy applied this change?". Count each proxy that the change concerns, on one node or
// on several, and note each node whose proxies are unknown. views.json stores it, so a tag may not change.
type Acks struct {
	Accepted  int `json:"accepted"`
	Pending   int `json:"pending"`
	Rejecting int `json:"rejecting"`
	// Rejection names one of those that reject the change, with its reason.
	Rejection string `json:"rejection,omitempty"`

	// Waiting names what was counted here and stands in the way.
	Waiting []Obstacle `json:"-"`
	// Lost proxies disconnected without the change and have outstayed the grace. They are presumed to have stopped.
	Lost []Obstacle `json:"-"`
}

// Obstacle is a proxy or a node that keeps a change from being known to be applied.
type Obstacle struct {
	// Kind is proxy or node.
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

func (o Obstacle) String() string { return o.Kind + " " + o.Name + " " + o.Reason }

// Done reports whether nothing stands in the way.
func (a Acks) Done() bool { return a.Pending+a.Rejecting+len(a.Waiting) == 0 }

// Count takes in one proxy. One that has disconnected without the change is waited for until grace has passed.
func (a *Acks) Count(p Proxy, applied bool, grace time.Duration) {
	if applied {
		if p.State != Disconnected {
			a.Accepted++
		}
		return
	}
	obstacle := Obstacle{"proxy", fmt.Sprintf("%.100s (%s, on %s)", p.ID, p.Address, p.Node), cmp.Or(p.Trouble(), "still has the earlier configuration")}
	switch {
	case p.State == Disconnected && p.Away.Duration() >= grace:
		a.Lost = append(a.Lost, obstacle)
		return
	case p.State == Rejecting:
		a.Rejecting, a.Rejection = a.Rejecting+1, cmp.Or(a.Rejection, obstacle.String())
	default:
		a.Pending++
	}
	a.Waiting = append(a.Waiting, obstacle)
}

// Add takes in the proxies that another node counted.
func (a *Acks) Add(other Acks) {
	a.Accepted, a.Pending, a.Rejecting = a.Accepted+other.Accepted, a.Pending+other.Pending, a.Rejecting+other.Rejecting
	a.Rejection = cmp.Or(a.Rejection, other.Rejection)
}

// WaitForNode notes a node that stands in the way. The reason follows the node's name in a sentence.
func (a *Acks) WaitForNode(name, reason string) {
	a.Waiting = append(a.Waiting, Obstacle{"node", name, reason})
}

// WaitForMissing notes the nodes whose proxies are unknown: those that did not answer, and those that left
// less than grace ago.
func (a *Acks) WaitForMissing(unanswered []Unanswered, left []Departure, grace time.Duration) {
	for _, node := range unanswered {
		a.WaitForNode(node.Node, "did not answer, so its proxies are unknown: "+node.Reason)
	}
	for _, node := range left {
		if time.Since(node.At) < grace {
			a.WaitForNode(node.Node, "has just left, and its proxies may not have reached another")
		}
	}
}

// Reason says what stands in the way, or is empty if a is Done.
func (a Acks) Reason() string {
	switch {
	case len(a.Waiting) > 0:
		return a.Waiting[0].String()
	case a.Rejecting > 0:
		return a.Rejection
	case a.Pending > 0:
		return "the update is not yet accepted by " + words.Share(a.Pending, a.Pending+a.Accepted, "proxy")
	}
	return ""
}
