package server

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
)

func TestOnlyANewInstanceCountsTowardTheWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loaded, began := make(chan struct{}), time.Now()
		n := &node{registry: registry.New(registry.Options{}), gate: &readiness.Gate{WarmUp: 90 * time.Second}, load: registry.Load{Done: loaded}}
		n.gate.AddSource("loading").Unconfirmed(readiness.Doubt{Reason: "new"})
		n.timeWarmUp()
		put := func(id string, source registry.Source) {
			n.registry.Replace(&registry.Instance{Key: registry.NewKey("orders", id)}, "", registry.Origin{Source: source})
		}
		put("stored", registry.FromEtcd)
		close(loaded)
		time.AfterFunc(10*time.Second, func() { put("new", registry.FromEtcd) })
		time.AfterFunc(44*time.Second, func() { put("new", registry.FromClient) })
		if n.gate.Run(t.Context()); time.Since(began) != 45*time.Second {
			t.Errorf("the warm-up took %v, want an interval and a sixth from the one new instance", time.Since(began))
		}
	})
}
