package store_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/backend/store"
)

// idle is a backend that keeps nothing. Like the store's, its Run returns at once.
type idle struct{ registry.Backend }

func (idle) Configure(*registry.Options)                              {}
func (idle) Attach(*registry.Registry, *readiness.Gate) registry.Load { return registry.Load{} }
func (idle) Run(context.Context) error                                { return nil }

func TestADecisionIsOnDiskWhenDecideReturns(t *testing.T) {
	dir := t.TempDir()
	start := func() *registry.Decisions {
		file, err := store.ReadDecisions(dir, nil)
		if err != nil {
			t.Fatal(err)
		}
		backend, options, stopped := file.Beside(idle{}), registry.Options{}, make(chan error)
		backend.Configure(&options)
		reg := registry.New(options)
		backend.Attach(reg, nil)
		go func() { stopped <- backend.Run(t.Context()) }()
		t.Cleanup(func() {
			if err := <-stopped; err != nil {
				t.Error(err)
			}
		})
		return reg.Decisions()
	}
	first := start()
	for rank := range uint64(3) {
		if err := first.Decide(t.Context(), registry.Decision{Name: "a", Rank: rank, Value: []byte(`"x"`)}); err != nil {
			t.Fatal(err)
		}
	}
	if held, _ := start().Get("a"); held.Rank != 2 || string(held.Value) != `"x"` {
		t.Errorf("the next start has %+v", held)
	}
}

func TestADecisionFileThatCannotBeReadIsRefused(t *testing.T) {
	for text, want := range map[string]error{`{"format":2}`: store.ErrNewerFormat, `{"format":1,"dec`: store.ErrDamaged, ``: store.ErrDamaged} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, store.DecisionsFileName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := store.ReadDecisions(dir, nil); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
}
