package registry_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

func TestAnAbandonedCancelUndoesNoRegistrationThatWaitedWithIt(t *testing.T) {
	for shared, want := range map[bool]error{false: nil, true: registry.ErrAbandoned} {
		synctest.Test(t, func(t *testing.T) {
			r, key, origin := registry.New(registry.Options{Shared: shared}), registry.NewKey("orders", "a"), registry.Origin{Source: registry.FromClient}
			register := func() {
				if err := r.Register(t.Context(), &registry.Instance{Key: key}, "", origin); err != nil {
					t.Error(err)
				}
			}
			register()
			time.Sleep(10 * time.Second) // a freeze, since nothing runs the registry

			var patient sync.WaitGroup
			patient.Go(register)
			synctest.Wait()
			hungUp, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			if err := r.Cancel(hungUp, key, origin); !errors.Is(err, want) {
				t.Errorf("shared %v: the cancel got %v, want %v", shared, err, want)
			}
			if patient.Wait(); r.Get(key) == nil {
				t.Errorf("shared %v: the instance is gone", shared)
			}
		})
	}
}
