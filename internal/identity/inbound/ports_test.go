package inbound

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry"
)

var sidecar = Sidecar{Addresses: []netip.Addr{netip.MustParseAddr("127.0.0.5")}, AppPort: 8080, Port: 17080}

type node struct {
	*Ports
	t        *testing.T
	registry *registry.Registry
}

func startNode(t *testing.T) node {
	n := node{Ports: New(func() {}), t: t}
	n.registry = registry.New(registry.Options{Label: n.Label})
	n.Follow(n.registry)
	go n.Run(t.Context(), n.registry)
	return n
}

func (n node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n node) declare(s Sidecar) {
	_, err := n.Declare("orders", s)
	n.must(err)
}

func (n node) register(id string, change func(*registry.Instance)) registry.Key {
	instance := &registry.Instance{Key: registry.NewKey("orders", id), IPAddr: "127.0.0.5", Status: registry.Up, Port: registry.Port{Number: 8080, Enabled: true}}
	if change != nil {
		change(instance)
	}
	n.must(n.registry.Register(n.t.Context(), instance, "", registry.Origin{Source: registry.FromClient}))
	return instance.Key
}

func (n node) expect(key registry.Key, want string) {
	n.t.Helper()
	time.Sleep(time.Second)
	if got := n.registry.Get(key).Metadata.Get(workload.InboundPortLabel); got != want {
		n.t.Errorf("%s has the inbound port %q, want %q", key, got, want)
	}
}

func TestCallersNeverSeeADeclaredInstanceWithoutItsPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		neverPlain := func(n node) {
			n.registry.Watch(func(change workload.Change) {
				if change.Workload != nil && change.Workload.InboundPort() != sidecar.Port {
					t.Errorf("%s was offered in plain text", change.Key)
				}
			})
		}
		a, b := startNode(t), startNode(t)
		neverPlain(a)
		neverPlain(b)
		a.declare(sidecar)
		key := a.register("first", nil)
		a.register("first", nil)

		// The other node has heard only of the lease, as one does after a restart.
		b.registry.Apply(a.registry.Record(key), registry.Origin{Source: registry.FromStore})
		b.must(b.registry.Cancel(t.Context(), key, registry.Origin{}))
		time.Sleep(unusedLife - 2*time.Hour)
		b.expect(b.register("second", nil), "17080")
	})
}

func TestAPortReachesALeaseThatBeganEarlierAndLeavesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := startNode(t), startNode(t)
		key := a.register("one", nil)
		a.declare(sidecar)
		a.expect(key, "17080")
		moved := sidecar
		moved.Port++
		a.declare(moved)
		a.expect(key, "17081")
		stale := a.All()
		b.Adopt(stale)

		a.Withdraw("orders", func(Target) bool { return true })
		a.Adopt(stale)
		a.expect(key, "")
		b.registry.Apply(a.registry.Record(key), registry.Origin{Source: registry.FromPeer})
		b.expect(b.register("one", nil), "")
	})
}

func TestOnlyTheDeclaredAppAndAddressGetThePort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startNode(t)
		n.declare(sidecar)
		n.expect(n.register("app", func(i *registry.Instance) { i.App = "PAYMENTS" }), "")
		n.expect(n.register("host", func(i *registry.Instance) { i.IPAddr = "127.0.0.6" }), "")
		n.expect(n.register("port", func(i *registry.Instance) { i.Port.Number += 1 << 16 }), "")
		n.expect(n.register("tls", func(i *registry.Instance) { i.SecurePort = registry.Port{Number: 8443, Enabled: true} }), "")

		time.Sleep(unusedLife + 2*time.Hour)
		n.expect(n.register("reused", nil), "")
	})
}

func TestAPortThatAnApplicationRegistersItselfIsItsOwnAffair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startNode(t)
		n.expect(n.register("one", func(i *registry.Instance) {
			i.Metadata = registry.MetadataOf(map[string]string{workload.InboundPortLabel: "9443"})
		}), "9443")
		n.expect(n.register("one", nil), "")
	})
}
