package peer_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/backend/peer"
)

// repair is long enough for a link to be tried again, and for a change to pass through a third node.
const repair = 5 * time.Second

func TestADeadInstanceIsEvictedOnceAndOnTime(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, n *network) {
		key := n.nodes[0].register(t, "a")
		n.nodes[0].renewFor(5*time.Minute, key)
		n.nodes[1].Renew(key, fromClient)
		for _, node := range n.nodes {
			defer node.Follow(nil, func(event registry.Event) {
				if event.Kind == registry.Registered {
					t.Errorf("%s was handed the instance back", node.ip)
				}
			})()
		}
		pass(registry.DefaultLeaseDuration - time.Second)
		expect(t, key, registry.Up, n.nodes...)
		pass(2 * time.Second)
		expect(t, key, absent, n.nodes...)
		pass(time.Minute)
	})
}

func TestANodeThatThawsKeepsNoDeadInstanceAliveElsewhere(t *testing.T) {
	for _, freeze := range []time.Duration{time.Minute, 5 * time.Minute} {
		withCluster(t, 2, func(t *testing.T, n *network) {
			awake, frozen := n.nodes[0], n.nodes[1]
			dead, alive := awake.register(t, "dead"), awake.register(t, "alive")
			pass(time.Second)
			n.setCut(awake, frozen, true)
			frozen.stopClock()
			awake.renewFor(freeze, alive)
			frozen.startClock()
			n.setCut(awake, frozen, false)
			awake.renewFor(registry.DefaultRenewalInterval, alive)
			expect(t, dead, absent, awake)
			awake.renewFor(registry.DefaultLeaseDuration, alive)
			expect(t, dead, absent, n.nodes...)
			expect(t, alive, registry.Up, n.nodes...)
		})
	}
}

func TestWritesAndLeasesPassThroughAThirdNode(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, n *network) {
		n.setCut(n.nodes[0], n.nodes[1], true)
		key := n.nodes[0].register(t, "a")
		pass(repair)
		expect(t, key, registry.Up, n.nodes...)
		defer n.nodes[1].Follow(nil, func(event registry.Event) {
			if event.After == nil {
				t.Error("a lease that another peer had heard was evicted")
			}
		})()
		n.nodes[0].renewFor(10*time.Minute, key)
	})
}

func TestAWrongEvictionEndsNoLeaseOrDrainElsewhere(t *testing.T) {
	for name, drainAt := range map[string]int{"drained where it renews": 0, "drained where it is evicted": 1} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, 2, func(t *testing.T, n *network) {
				a, b := n.nodes[0], n.nodes[1]
				key := a.register(t, "a")
				n.setCut(a, b, true)
				n.nodes[drainAt].drain(t, key)
				a.renewFor(5*time.Minute, key)
				expect(t, key, absent, b)
				n.setCut(a, b, false)
				pass(repair)
				expect(t, key, registry.OutOfService, a, b)
			})
		})
	}
}

func TestADrainOutlastsRegisteringAgainAtANodeThatWasCutOff(t *testing.T) {
	for name, restarts := range map[string]bool{"its holder runs on": false, "its holder restarts briefly": true} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, 2, func(t *testing.T, n *network) {
				a, b := n.nodes[0], n.nodes[1]
				key := a.register(t, "a")
				a.drain(t, key)
				n.setCut(a, b, true)
				a.renewFor(5*time.Minute, key)
				b.register(t, "a")
				if restarts {
					stored := n.kill(a)
					pass(time.Second)
					n.start(a, stored, time.Second)
					a.Renew(key, fromClient)
				}
				n.setCut(a, b, false)
				pass(repair)
				expect(t, key, registry.OutOfService, a, b)
			})
		})
	}
}

func TestCancelsAndLapsedDrainsOutliveTheNodesThatSawThem(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, n *network) {
		a := n.nodes[0]
		cancelled, drained, other := a.register(t, "cancelled"), a.register(t, "drained"), a.register(t, "other")
		stored := n.kill(a)
		n.nodes[1].drain(t, drained)
		n.nodes[1].renewFor(2*time.Minute, cancelled, other)
		must(t, n.nodes[1].Cancel(t.Context(), cancelled, fromClient))
		for _, replaced := range n.nodes[1:] {
			pass(time.Second)
			n.kill(replaced)
			n.start(replaced, nil, 0)
			pass(repair)
		}
		n.start(a, stored, time.Second)
		pass(repair)
		expect(t, cancelled, absent, n.nodes...)
		expect(t, a.register(t, "drained"), registry.OutOfService, n.nodes...)
	})
}

func TestALateRegistrationBringsNoCancelledInstanceBack(t *testing.T) {
	withCluster(t, 2, func(t *testing.T, n *network) {
		a, b := n.nodes[0], n.nodes[1]
		key := a.register(t, "a")
		n.setCut(a, b, true)
		a.register(t, "a")
		must(t, b.Cancel(t.Context(), key, fromClient))
		defer b.Follow(nil, func(event registry.Event) {
			if event.After != nil {
				t.Error("the instance came back")
			}
		})()
		a.renewFor(10*time.Minute, key)
		n.setCut(a, b, false)
		pass(repair)
		expect(t, key, absent, a, b)
	})
}

func TestAStaleStoreIsCorrectedBeforeItIsServed(t *testing.T) {
	withCluster(t, 2, func(t *testing.T, n *network) {
		a, b := n.nodes[0], n.nodes[1]
		alive, cancelled, crashed := a.register(t, "alive"), a.register(t, "cancelled"), a.register(t, "crashed")
		stored := n.kill(b)
		must(t, a.Cancel(t.Context(), cancelled, fromClient))
		a.drain(t, alive)
		a.renewFor(peer.TombstoneTTL+5*time.Minute, alive) // past the tombstones
		defer a.Follow(nil, func(event registry.Event) { t.Errorf("the stale node changed its peer: %+v", event) })()

		n.start(b, stored, peer.TombstoneTTL+5*time.Minute)
		must(t, b.gate.Wait(t.Context()))
		expect(t, alive, registry.OutOfService, b)
		expect(t, cancelled, absent, b)
		expect(t, crashed, absent, b)
		pass(repair)
	})
}

func TestAWriteThatOnlyAKilledNodeHadSpreadsWhenItReturns(t *testing.T) {
	withCluster(t, 2, func(t *testing.T, n *network) {
		a, b := n.nodes[0], n.nodes[1]
		a.register(t, "other")
		n.setCut(a, b, true)
		key := b.register(t, "a")
		b.drain(t, key)
		stored := n.kill(b)
		n.setCut(a, b, false)
		n.start(b, stored, time.Second)
		pass(repair)
		expect(t, key, registry.OutOfService, a, b)
	})
}

func TestAColdClusterPoolsItsStoresAndWaitsForNobody(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, n *network) {
		key := n.nodes[0].register(t, "a")
		stored := n.kill(n.nodes[0])
		n.kill(n.nodes[1])
		n.kill(n.nodes[2])
		pass(10 * time.Minute)

		n.start(n.nodes[1], nil, 0)
		n.start(n.nodes[2], nil, 0)
		pass(3 * time.Second)
		if n.nodes[1].gate.Ready() {
			t.Fatal("a node served before it had heard from every peer")
		}
		n.start(n.nodes[0], stored, 10*time.Minute)
		pass(2 * time.Second)
		for _, node := range n.nodes {
			if !node.gate.Ready() {
				t.Errorf("%s is still %s", node.ip, node.gate.Reason())
			}
		}
		expect(t, key, registry.Up, n.nodes...)
	})
}

func TestAStoreReachesANodeThatStoppedWaitingForIt(t *testing.T) {
	withCluster(t, 2, func(t *testing.T, n *network) {
		a, b := n.nodes[0], n.nodes[1]
		key := a.register(t, "a")
		stored := n.kill(a)
		n.kill(b)
		pass(10 * time.Minute)

		n.start(b, nil, 0)
		pass(time.Minute)
		if !b.gate.Ready() {
			t.Fatal("a node waited for ever for a peer that is down")
		}
		b.gate.Hold("warming up, as an empty node does")
		n.start(a, stored, 11*time.Minute)
		<-b.cluster.Synced()
		expect(t, key, registry.Up, a, b)
	})
}

func TestALoopbackRegistrantIsRemoteOnOtherHosts(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, n *network) {
		a, pushed, pulled := n.nodes[0], n.nodes[1], n.nodes[2]
		n.kill(pulled)
		sent := instance("a")
		must(t, a.Register(t.Context(), sent, "", registry.Origin{Source: registry.FromClient, Addr: "127.0.0.1"}))
		pass(time.Second)
		n.kill(a)
		n.start(pulled, nil, 0)
		pass(repair)
		for _, node := range []*node{pushed, pulled} {
			if from := node.Get(sent.Key).Registrant; from != a.ip {
				t.Errorf("%s takes it to be registered from %q, want %s", node.ip, from, a.ip)
			}
		}
	})
}

func TestAStalledPeerHoldsUpNoOther(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, n *network) {
		a, b, stalled := n.nodes[0], n.nodes[1], n.nodes[2]
		n.serve(stalled, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
		for i := range 1000 {
			key := a.register(t, fmt.Sprint(i%10))
			a.Renew(key, fromClient)
			if !b.Record(key).Same(a.Record(key)) {
				t.Fatalf("write %d was late", i)
			}
		}
		pass(10 * time.Second)
		peers := a.cluster.Peers()
		if len(peers) != 2 || peers[0].Problem != "" || peers[1].Problem == "" {
			t.Errorf("want one healthy peer, one stalled, and not the node itself: %+v", peers)
		}
	})
}

func TestStoppingDeliversWhatIsQueued(t *testing.T) {
	withCluster(t, 2, func(t *testing.T, n *network) {
		a, b := n.nodes[0], n.nodes[1]
		key := a.register(t, "a")
		pass(30 * time.Second)
		a.Renew(key, fromClient)
		a.stop()
		if lease, _ := b.Lease(key); lease.RenewedAgo > time.Second {
			t.Errorf("the last heartbeat was lost: the lease is %v old", lease.RenewedAgo)
		}
	})
}
