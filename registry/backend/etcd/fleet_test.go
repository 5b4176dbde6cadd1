package etcd

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/registry"
)

var fromClient = registry.Origin{Source: registry.FromClient}

// join runs a node, with no URL, until the test ends.
func join(t *testing.T, addr string, retention time.Duration) (*Fleet, *registry.Registry) {
	f, err := New(Options{Connection: Connection{Endpoints: []string{addr}}, Retention: retention, Transport: &http.Transport{}})
	harness.Must(t, err)
	var options registry.Options
	f.Configure(&options)
	reg := registry.New(options)
	f.Attach(reg)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go reg.Run(ctx)
	go func() { ended <- f.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		harness.Must(t, <-ended)
	})
	<-f.Loaded()
	return f, reg
}

func register(t *testing.T, reg *registry.Registry, id string) registry.Key {
	instance := &registry.Instance{Key: registry.NewKey("orders", id), Status: registry.Up, LeaseDuration: time.Hour}
	harness.Must(t, reg.Register(t.Context(), instance, "", fromClient))
	return instance.Key
}

func wantCount(what string, count func() int, want int) func() error {
	return func() error {
		if got := count(); got != want {
			return fmt.Errorf("%d %s, want %d", got, what, want)
		}
		return nil
	}
}

func TestTombstonesAreRemovedAndANodeThatMissedThemStillEndsTheirLeases(t *testing.T) {
	t.Parallel()
	const retention, count = 2 * time.Second, 3 * maxBatchKeys
	server := harness.StartEtcd(t)
	link := harness.StartRelay(t, server.Addr)
	present, reg := join(t, server.Addr, retention)
	_, away := join(t, link.Addr, retention)
	for i := range count {
		register(t, reg, fmt.Sprint(i))
	}
	kept := register(t, reg, "kept")
	harness.Eventually(t, wantCount("instances", away.Len, count+1))

	link.Cut()
	for i := range count {
		harness.Must(t, reg.Cancel(t.Context(), registry.NewKey("orders", fmt.Sprint(i)), fromClient))
	}
	harness.Eventually(t, wantCount("keys", func() int { return len(present.rows.all()) }, 1))
	client, err := present.opts.dial(t.Context())
	harness.Must(t, err)
	defer client.Close()
	_, err = client.Compact(t.Context(), present.session.Load().applied.get())
	harness.Must(t, err)

	link.Heal()
	harness.Eventually(t, wantCount("instances", away.Len, 1))
	harness.Consistently(t, time.Second, wantCount("instances", reg.Len, 1))
	if away.Get(kept) == nil {
		t.Error("the live instance is gone")
	}
}

// Replication to Java peers sends on only what this node's own callers did.
func TestAnOverrideKeepsItsOriginThoughItsEchoComesFirst(t *testing.T) {
	t.Parallel()
	_, reg := join(t, harness.StartEtcd(t).Addr, 0)
	key, operator := register(t, reg, "1"), registry.Origin{Source: registry.FromOperator, Actor: "deployer"}
	var origins []registry.Origin
	stop := reg.Follow(nil, func(event registry.Event) { origins = append(origins, event.Origin) })
	const count = 200
	for i := range count {
		harness.Must(t, reg.SetOverride(t.Context(), key, []registry.Status{registry.OutOfService, ""}[i%2], operator))
	}
	stop()
	if len(origins) != count {
		t.Errorf("%d events, want %d", len(origins), count)
	}
	for i, origin := range origins {
		if origin != operator {
			t.Fatalf("event %d came from %+v", i, origin)
		}
	}
}

func TestDecisionsReachEveryNodeAndAWipedEtcd(t *testing.T) {
	t.Parallel()
	server := harness.StartEtcd(t)
	_, a := join(t, server.Addr, 0)
	_, b := join(t, server.Addr, 0)
	harness.Must(t, a.Decisions().Decide(t.Context(), registry.Decision{Name: "x", Rank: 2, Value: []byte("1")}))
	harness.Must(t, b.Decisions().Decide(t.Context(), registry.Decision{Name: "x", Rank: 1, Value: []byte("2")}))
	rankOn := func(reg *registry.Registry) func() int {
		return func() int {
			held, _ := reg.Decisions().Get("x")
			return int(held.Rank)
		}
	}
	harness.Eventually(t, wantCount("is the rank", rankOn(b), 2))

	server.Wipe()
	server.Launch().WaitReady()
	_, later := join(t, server.Addr, 0)
	harness.Eventually(t, wantCount("is the rank", rankOn(later), 2))
}
