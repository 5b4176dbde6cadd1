package identity

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// DecisionPrefix starts the names of the decisions that the nodes share. None holds a private key.
const DecisionPrefix = "identity/"

const (
	rootPrefix   = DecisionPrefix + "root/"
	regionPrefix = DecisionPrefix + "region/"
	rotationName = DecisionPrefix + "rotation"

	recordFormat = 1
	// nameRest is how long a lapsed root keeps its name, in case its node is only cut off.
	nameRest = 24 * time.Hour
)

type stored[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

func decode[T any](decision registry.Decision) (value T, ok bool) {
	var record stored[T]
	if json.Unmarshal(decision.Value, &record) != nil || record.Format != recordFormat {
		return value, false
	}
	return record.Value, true
}

func decide[T any](ctx context.Context, decisions *registry.Decisions, name string, rank int64, value T) error {
	text, err := json.Marshal(stored[T]{recordFormat, value})
	if err != nil {
		return err
	}
	return decisions.Decide(ctx, registry.Decision{Name: name, Rank: uint64(rank), Value: text})
}

// decideAtOnce leaves the storing to the backend, so that a slow disk or an etcd that is down holds up no sidecar.
// What it decides is decided again if it is lost.
func decideAtOnce[T any](decisions *registry.Decisions, name string, rank int64, value T) error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if err := decide(ctx, decisions, name, rank, value); !errors.Is(err, registry.ErrNotKept) {
		return err
	}
	return nil
}

// rootRecord is a root as its node published it.
type rootRecord struct {
	Root
	Node string `json:"node"`
	// Held says that sidecars hold it, so that it may sign.
	Held bool `json:"held,omitempty"`

	name string
}

// records are the cluster's roots and rotation at one moment.
type records struct {
	// roots are by ID, and include those that have lapsed or been retired.
	roots    map[string]rootRecord
	rotation rotation
}

func readRecords(decisions *registry.Decisions) records {
	r := records{roots: map[string]rootRecord{}}
	for _, decision := range decisions.List(rootPrefix) {
		if root, ok := decode[rootRecord](decision); ok && root.Until.After(r.roots[root.ID].Until) {
			root.name = decision.Name
			r.roots[root.ID] = root
		}
	}
	decision, _ := decisions.Get(rotationName)
	r.rotation, _ = decode[rotation](decision)
	return r
}

func (r records) trusts(root rootRecord) bool {
	return root.Until.After(time.Now()) && root.Born >= r.rotation.retireBefore()
}

// trusted lists the roots that belong in the bundle, in no order.
func (r records) trusted() (roots []rootRecord) {
	for _, root := range r.roots {
		if r.trusts(root) {
			roots = append(roots, root)
		}
	}
	return roots
}

func (r records) anyHeld() bool {
	return slices.ContainsFunc(r.trusted(), func(root rootRecord) bool { return root.Held })
}

// nameFor reuses the name of a root that lapsed long ago, since decisions are never deleted. If two nodes pick the
// same one, the loser finds its root missing and publishes it again.
func (r records) nameFor(id string) string {
	if root, known := r.roots[id]; known {
		return root.name
	}
	var free []string
	for _, root := range r.roots {
		if time.Since(root.Until) > nameRest {
			free = append(free, root.name)
		}
	}
	if free == nil {
		return rootPrefix + id
	}
	return free[rand.N(len(free))]
}

// bundle has this region's roots alone.
func (r records) bundle(trustDomain string) Bundle {
	bundle := Bundle{TrustDomain: trustDomain, Roots: []Root{}, ReissueBefore: r.rotation.reissueBefore(), RetireBefore: r.rotation.retireBefore()}
	for _, root := range r.trusted() {
		bundle.Roots = append(bundle.Roots, root.Root)
	}
	bundle.Roots = distinct(bundle.Roots)
	return bundle
}
