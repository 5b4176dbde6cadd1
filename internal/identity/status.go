package identity

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/identity/inbound"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// issuerNotice is how long before the user's own issuer expires that this shows. It is cut to a third of its life.
const issuerNotice = 30 * 24 * time.Hour

// Health is what needs attention, as far as this node knows.
type Health struct {
	// Certificates counts the sidecars that have one.
	Certificates int `json:"certificates"`
	// Expiring are the sidecars whose certificates should have been replaced by now, the most urgent first.
	Expiring []Holder `json:"expiring,omitempty"`
	// Unattended are registered with an inbound port whose sidecar has stopped or is silent.
	Unattended []inbound.Target `json:"unattended,omitempty"`
	// IssuerExpires is for the user's own issuer, or this node's root. IssuerExpiring says that it is near.
	IssuerExpires  time.Time `json:"issuerExpires,omitzero"`
	IssuerExpiring bool      `json:"issuerExpiring,omitempty"`
	// Problems say why this node cannot issue, or keep up with its files or with another region.
	Problems []string `json:"problems,omitempty"`
	// Rotation is set while one is under way.
	Rotation Step `json:"rotation,omitempty"`
}

// Health waits for no network.
func (a *Authority) Health() (health Health) {
	now, _ := a.current()
	list := a.holders.list()
	running := sync.OnceValue(func() map[inbound.Target]bool { return answering(list) })
	replaced := func(h Holder) bool {
		return running()[h.Inbound.Targets(h.App)[0]]
	}
	for _, h := range list {
		if h.Kind == Follower {
			continue
		}
		health.Certificates++
		// A silent sidecar has most likely been killed, unless its application is still registered.
		if !h.Overdue.IsZero() && h.Overdue.Before(time.Now()) && (!h.Silent || a.holders.serves(h) && !replaced(h)) {
			health.Expiring = append(health.Expiring, h)
		}
	}
	slices.SortFunc(health.Expiring, func(a, b Holder) int { return a.Expires.Compare(b.Expires) })
	// It takes this long to hear of a sidecar that reports to another node.
	if heardOf := time.Now().Add(-a.holders.silence); a.started.Before(heardOf) {
		health.Unattended = slices.DeleteFunc(a.opts.Ports.InForce(heardOf), func(target inbound.Target) bool { return running()[target] })
		slices.SortFunc(health.Unattended, func(a, b inbound.Target) int { return cmp.Or(cmp.Compare(a.App, b.App), a.Address.Compare(b.Address)) })
	}
	if now.rotation.underWay() {
		health.Rotation = now.rotation.Step
	}

	a.mu.Lock()
	newest, faults := cmp.Or(a.supplied, now.newest), []error{a.suppliedErr, now.problem}
	a.mu.Unlock()
	if newest != nil {
		health.IssuerExpires = newest.expires()
		health.IssuerExpiring = time.Until(newest.expires()) < min(issuerNotice, newest.expires().Sub(newest.chain[0].NotBefore)/3)
	}
	if now.newest != nil && now.signer == nil && now.problem == nil {
		faults = append(faults, a.whyNotSigning(now))
	}
	for name, err := range a.regionFaults.Range {
		faults = append(faults, fmt.Errorf("cannot fetch the roots of region %s: %w", name, err.(error)))
	}
	for _, fault := range faults {
		if fault != nil {
			health.Problems = append(health.Problems, fault.Error())
		}
	}
	slices.Sort(health.Problems)
	return health
}

// Status is the answer to StatusRoute.
type Status struct {
	TrustDomain string       `json:"trustDomain"`
	Now         time.Time    `json:"now"`
	Roots       []RootStatus `json:"roots"`
	Sidecars    []Holder     `json:"sidecars"`
	Health
	Unanswered []cluster.Unanswered `json:"unanswered"`
}

// RootStatus is a root of the bundle, and who uses it.
type RootStatus struct {
	Root
	// Node last published it, and Signers sign under it now.
	Node    string   `json:"node,omitempty"`
	Signers []string `json:"signers,omitempty"`
	// TrustedBy counts the sidecars that hold it, and Certificates those whose certificate is under it.
	TrustedBy    int `json:"trustedBy"`
	Certificates int `json:"certificates"`
}

// Status answers StatusRoute for the whole cluster.
func (a *Authority) Status(ctx context.Context, _ url.Values) (Status, error) {
	if err := a.opts.Gate.Err(); err != nil {
		return Status{}, err
	}
	reports, unanswered := a.survey(ctx, nil)
	now, _ := a.current()
	status := Status{
		TrustDomain: a.opts.TrustDomain, Now: time.Now(), Roots: []RootStatus{}, Sidecars: sortHolders(a.holders.list()),
		Health: a.Health(), Unanswered: unanswered,
	}
	trustedBy, certificates := map[string]int{}, map[string]int{}
	for i, h := range status.Sidecars {
		status.Sidecars[i].Unregistered = h.Inbound != nil && !h.Inbound.SelfRegistered && !a.holders.serves(h)
		if h.Kind == Issued {
			certificates[h.Root]++
			for _, id := range h.Roots {
				trustedBy[id]++
			}
		}
	}
	for _, root := range now.bundle.Roots {
		row := RootStatus{Root: root, Node: now.roots[root.ID].Node, TrustedBy: trustedBy[root.ID], Certificates: certificates[root.ID]}
		for _, report := range reports {
			if report.Signer == root.ID {
				row.Signers = append(row.Signers, report.Node)
			}
		}
		status.Roots = append(status.Roots, row)
	}
	slices.SortStableFunc(status.Roots, func(a, b RootStatus) int { return cmp.Or(cmp.Compare(a.Region, b.Region), cmp.Compare(a.Born, b.Born)) })
	return status, nil
}

// Expiry puts a certificate's end in words.
func Expiry(expires, now time.Time) string {
	if expires.Before(now) {
		return "expired " + words.Span(now.Sub(expires)) + " ago"
	}
	return "expires in " + words.Span(expires.Sub(now))
}
