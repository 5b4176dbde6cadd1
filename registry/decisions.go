package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

const (
	maxDecisionName  = 1 << 10
	maxDecisionValue = 64 << 10
	// maxDecisionBytes lets all decisions share one file, one request between peers and one line of a backup.
	maxDecisionBytes = 4 << 20
	// maxKindBytes is where a kind may take no new name. The rest is for its decisions to grow, and for other kinds.
	maxKindBytes = 3 << 20
	// decisionOverhead is about what a decision's JSON adds to its name and value.
	decisionOverhead = 128
)

// ErrNotKept wraps the reason why decisions are not stored yet. They apply all the same, and the backend keeps trying.
var ErrNotKept = errors.New("it applies on this node, but could not be stored yet")

// Decision is something other than an instance that all nodes must agree on, such as a rollout's step. Eureka's
// clients never see it. Its JSON form is stored, so a field's tag may not change.
type Decision struct {
	// Name starts with its owner's prefix, as in "rollout/orders".
	Name string `json:"name"`
	// Rank settles a disagreement. An owner gives the safer of two outcomes the higher rank.
	Rank    uint64  `json:"rank"`
	Version Version `json:"version"`
	// Value may hold a secret.
	Value json.RawMessage `json:"value"`
}

// Supersedes is the merge of decisions: the higher rank wins, and then the later version. It does not read the value,
// so a node merges and passes on kinds that its release does not know.
func (d Decision) Supersedes(other Decision) bool {
	return d.Rank > other.Rank || d.Rank == other.Rank && d.Version.After(other.Version)
}

func (d Decision) kind() string {
	kind, _, _ := strings.Cut(d.Name, "/")
	return kind
}

func (d Decision) size() int {
	if d.Name == "" {
		return 0
	}
	return len(d.Name) + len(d.Version.Node) + len(d.Value) + decisionOverhead
}

func (d Decision) sum() uint64 {
	if d.Name == "" {
		return 0
	}
	hash := fnv.New64a()
	_, _ = fmt.Fprintf(hash, "%q %d %d %q", d.Name, d.Rank, d.Version.Time, d.Version.Node)
	return hash.Sum64()
}

func (d Decision) check() error {
	switch {
	case d.Name == "" || len(d.Name) > maxDecisionName || !utf8.ValidString(d.Name):
		return fmt.Errorf("its name must be 1 to %d bytes of UTF-8", maxDecisionName)
	case len(d.Value) > maxDecisionValue || !json.Valid(d.Value):
		return fmt.Errorf("its value must be JSON of at most %d KiB", maxDecisionValue>>10)
	case d.Version.Time <= 0 || d.Version.At().After(time.Now().Add(maxClockLead)):
		return errors.New("it has no version, or one over a century from now")
	}
	return nil
}

// Decisions holds the latest Decision of each name. It is safe for concurrent use.
type Decisions struct {
	node   string
	now    func() time.Time
	commit func(context.Context) error

	mu        sync.Mutex
	byName    map[string]Decision
	bytes     int
	kindBytes map[string]int
	sum       uint64
	changed   wait.Broadcast
	observers []func(Decision)
}

// Decisions returns the decisions that travel with this registry.
func (r *Registry) Decisions() *Decisions { return &r.decisions }

// Get returns the decision in force.
func (d *Decisions) Get(name string) (Decision, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	decision, ok := d.byName[name]
	return decision, ok
}

// List returns the decisions whose names have a prefix, sorted by name.
func (d *Decisions) List(prefix string) []Decision {
	var found []Decision
	d.mu.Lock()
	for name, decision := range d.byName {
		if strings.HasPrefix(name, prefix) {
			found = append(found, decision)
		}
	}
	d.mu.Unlock()
	slices.SortFunc(found, func(a, b Decision) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

// Sum is equal on nodes that hold the same decisions, and 0 for none.
func (d *Decisions) Sum() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sum
}

// Changed is closed by the next change. Call it before reading, so that no change is missed.
func (d *Decisions) Changed() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.changed.Next()
}

// Observe calls observer with every decision in force, and then with each new one. It runs under the lock, so it
// must be quick and must not call d.
func (d *Decisions) Observe(observer func(Decision)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.observers = append(d.observers, observer)
	for _, decision := range d.byName {
		observer(decision)
	}
}

// Decide gives decisions their versions, applies them and waits until they are stored. One that ranks below the
// decision in force changes nothing.
func (d *Decisions) Decide(ctx context.Context, decisions ...Decision) error {
	var refused error
	d.mu.Lock()
	for _, decision := range decisions {
		if _, known := d.byName[decision.Name]; !known && d.kindBytes[decision.kind()] >= maxKindBytes {
			refused = cmp.Or(refused, fmt.Errorf("decisions of the kind %.80q have filled their %d MiB", decision.kind(), maxKindBytes>>20))
			continue
		}
		decision.Version = Version{Time: max(d.now().UnixNano(), d.byName[decision.Name].Version.Time+1), Node: d.node}
		_, err := d.merge(decision)
		refused = cmp.Or(refused, err)
	}
	d.mu.Unlock()
	return cmp.Or(refused, d.Commit(ctx))
}

// Adopt merges decisions that were made elsewhere, and counts those that were news. It passes over any that is
// malformed or past the limits, and returns the first such error.
func (d *Decisions) Adopt(decisions ...Decision) (adopted int, refused error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, decision := range decisions {
		applied, err := d.merge(decision)
		if refused = cmp.Or(refused, err); applied {
			adopted++
		}
	}
	return adopted, refused
}

// Commit waits until every decision in force is stored. Its error wraps ErrNotKept.
func (d *Decisions) Commit(ctx context.Context) error {
	if d.commit == nil {
		return nil
	}
	if err := d.commit(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrNotKept, err)
	}
	return nil
}

func (d *Decisions) merge(next Decision) (applied bool, err error) {
	if err := next.check(); err != nil {
		return false, fmt.Errorf("decision %.80q: %w", next.Name, err)
	}
	current := d.byName[next.Name]
	if !next.Supersedes(current) {
		return false, nil
	}
	bytes := d.bytes - current.size() + next.size()
	if bytes > maxDecisionBytes {
		return false, fmt.Errorf("decision %.80q: all decisions together may take %d MiB", next.Name, maxDecisionBytes>>20)
	}
	d.kindBytes[next.kind()] += bytes - d.bytes
	d.byName[next.Name], d.bytes, d.sum = next, bytes, d.sum^current.sum()^next.sum()
	for _, observer := range d.observers {
		observer(next)
	}
	d.changed.Send()
	return true, nil
}
