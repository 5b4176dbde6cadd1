package identity

import (
	"context"
	"net/url"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
)

// Step is how far a rotation has come. Each is safe to stay in for any time.
type Step string

// The steps, in order.
const (
	// Trusting has each node publish a new root, and every sidecar trust it beside the old.
	Trusting Step = "trust"
	// Reissuing has every sidecar get a certificate under a new root.
	Reissuing Step = "reissue"
	// Retiring has every sidecar drop the old roots.
	Retiring Step = "retire"
	Done     Step = "done"
)

var steps = []Step{Trusting, Reissuing, Retiring, Done}

// rotation replaces the roots that were born before a time. The zero value has replaced none.
type rotation struct {
	Before int64 `json:"before"`
	Step   Step  `json:"step"`
	// Previous is the Before of the rotation that finished last.
	Previous int64 `json:"previous,omitempty"`
}

// rank lets a later rotation win over an earlier, and a later step likewise.
func (r rotation) rank() int64 {
	return r.Before*int64(len(steps)) + int64(slices.Index(steps, r.Step))
}

func (r rotation) underWay() bool { return r.Step != "" && r.Step != Done }

func (r rotation) reissueBefore() int64 { return r.from(Reissuing) }
func (r rotation) retireBefore() int64  { return r.from(Retiring) }

func (r rotation) from(step Step) int64 {
	if slices.Index(steps, r.Step) >= slices.Index(steps, step) {
		return r.Before
	}
	return r.Previous
}

// Progress is a rotation's step, and what holds it up.
type Progress struct {
	Step       Step                 `json:"step"`
	Nodes      []string             `json:"nodes,omitempty"`
	Sidecars   []Holder             `json:"sidecars,omitempty"`
	Unanswered []cluster.Unanswered `json:"unanswered,omitempty"`
}

// Rotate answers RotateRoute. It takes the rotation one step on if nothing holds it up. With start, it begins one
// if none is under way.
func (a *Authority) Rotate(ctx context.Context, query url.Values) (Progress, error) {
	if err := a.opts.Gate.Err(); err != nil {
		return Progress{}, err
	}
	r := readRecords(a.opts.Decisions)
	next := r.rotation
	switch {
	case next.underWay():
		progress := a.progress(ctx, r, query.Has("skip-silent"))
		if len(progress.Nodes)+len(progress.Sidecars)+len(progress.Unanswered) > 0 {
			return progress, nil
		}
		next.Step = steps[slices.Index(steps, next.Step)+1]
	case query.Has("start"):
		before, err := a.rotationStart(r)
		if err != nil {
			return Progress{}, err
		}
		next = rotation{Before: before, Step: Trusting, Previous: next.Before}
	default:
		return Progress{Step: next.Step}, nil
	}
	a.opts.Log.Info("rotating the root", zap.String("step", string(next.Step)))
	return Progress{Step: next.Step}, decide(ctx, a.opts.Decisions, rotationName, next.rank(), next)
}

// rotationStart is after the birth of every root, or at that of the user's own, which only the user can replace.
func (a *Authority) rotationStart(r records) (before int64, err error) {
	trusted := r.trusted()
	if len(trusted) == 0 {
		return 0, jsonapi.BadRequest("there is no root to rotate: the first is made when a sidecar asks for a certificate")
	}
	a.mu.Lock()
	supplied := a.supplied
	a.mu.Unlock()
	if supplied != nil {
		before = r.roots[supplied.rootID()].Born
		if !slices.ContainsFunc(trusted, func(root rootRecord) bool { return root.Born < before }) {
			return 0, jsonapi.BadRequest("the root is that of --issuer-cert; first give every node files under a new root")
		}
		return before, nil
	}
	before = max(time.Now().UnixMilli(), r.rotation.Before+1)
	for _, root := range trusted {
		before = max(before, root.Born+1)
	}
	return before, nil
}

func (a *Authority) progress(ctx context.Context, r records, skipSilent bool) Progress {
	reports, unanswered := a.survey(ctx, nil)
	progress := Progress{Step: r.rotation.Step}
	if !skipSilent {
		progress.Unanswered = unanswered
	}
	isNew := func(id string) bool { return r.trusts(r.roots[id]) && r.roots[id].Born >= r.rotation.Before }
	var newRoots []string
	for _, report := range reports {
		if isNew(report.Newest) {
			newRoots = append(newRoots, report.Newest)
		}
		if !isNew(report.Newest) || progress.Step != Trusting && !isNew(report.Signer) || report.Starting {
			progress.Nodes = append(progress.Nodes, report.Node)
		}
	}
	isOld := func(id string) bool { root, known := r.roots[id]; return known && root.Born < r.rotation.Before }
	for _, h := range a.holders.list() {
		if !h.verifies() || skipSilent && h.Silent {
			continue
		}
		if slices.ContainsFunc(newRoots, h.lacks) ||
			progress.Step != Trusting && h.Kind == Issued && !isNew(h.Root) ||
			progress.Step == Retiring && slices.ContainsFunc(slices.Concat(h.Roots, h.PartlyHeld), isOld) {
			h.Roots = nil
			progress.Sidecars = append(progress.Sidecars, h)
		}
	}
	sortHolders(progress.Sidecars)
	return progress
}
