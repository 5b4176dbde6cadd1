package registry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/registry"
)

func TestNodesAgreeOnDecisionsInAnyOrder(t *testing.T) {
	random := seed.Rand(0)
	var made []registry.Decision
	for i := range 200 {
		made = append(made, registry.Decision{
			Name: fmt.Sprint("n", random.IntN(20)), Rank: random.Uint64N(4), Value: json.RawMessage(fmt.Sprint(i)),
			Version: registry.Version{Time: 1 + random.Int64N(3), Node: fmt.Sprint(i)},
		})
	}
	a, b := registry.New(registry.Options{}).Decisions(), registry.New(registry.Options{}).Decisions()
	_, errA := a.Adopt(made...)
	random.Shuffle(len(made), func(i, j int) { made[i], made[j] = made[j], made[i] })
	_, errB := b.Adopt(append(made, made...)...)
	if errA != nil || errB != nil || a.Sum() != b.Sum() || !reflect.DeepEqual(a.List(""), b.List("")) {
		t.Fatalf("the nodes differ: %v, %v\n%v\n%v", errA, errB, a.List(""), b.List(""))
	}
	for _, decision := range made {
		if held, _ := a.Get(decision.Name); held.Rank < decision.Rank {
			t.Errorf("rank %d beat rank %d", held.Rank, decision.Rank)
		}
	}
}

func TestADecisionAppliesEvenIfItCannotBeStored(t *testing.T) {
	d := registry.New(registry.Options{CommitDecisions: func(context.Context) error { return errors.New("full") }}).Decisions()
	err := d.Decide(t.Context(), registry.Decision{Name: "a", Value: []byte("1")})
	if _, held := d.Get("a"); !held || !errors.Is(err, registry.ErrNotKept) {
		t.Errorf("held %v, with error %v", held, err)
	}
}

func TestDecisionsAreBounded(t *testing.T) {
	d := registry.New(registry.Options{}).Decisions()
	for _, bad := range []registry.Decision{{Value: []byte("1")}, {Name: "a", Value: []byte("{")}, {Name: "a", Value: []byte(strings.Repeat("1", 65<<10))}} {
		if d.Decide(t.Context(), bad) == nil {
			t.Errorf("took %.40v", bad)
		}
	}
	var err error
	for i := range 100 {
		err = d.Decide(t.Context(), registry.Decision{Name: fmt.Sprint(i), Value: []byte(strings.Repeat("1", 64<<10))})
	}
	if held := len(d.List("")); err == nil || held != 63 {
		t.Errorf("holds %d, with error %v", held, err)
	}
}
