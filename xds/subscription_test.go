package xds_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/rollcall-mesh/rollcall/xds"
)

func TestAChangeSendsItsResourceAloneToItsWatchersAlone(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(resource(eds, "a", "1"), resource(eds, "b", "1"))
		both, other := r.connect(aggregated), r.connect(eds)
		both.want(eds, "a", "b", "unknown")
		both.accept("EDS a@1 b@1 unknown@empty")
		other.want(eds, "b")
		other.accept("EDS b@1")

		r.set(resource(eds, "a", "2"), resource(eds, "b", "1"))
		both.accept("EDS a@2")
		both.expect()
		other.expect()
	})
}

func TestChangesMergeBehindAnUnansweredResponse(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.connect(eds)
		c.want(eds, "a", "b")
		first := c.expect("EDS a@empty b@empty")[0]
		for i := range 100 {
			r.set(resource(eds, "a", fmt.Sprint(i)), resource(eds, "b", fmt.Sprint(i)))
		}
		c.expect()
		c.ack(eds)
		c.expect("EDS a@99 b@99")

		r.set(resource(eds, "a", "100"))
		c.send(eds, message{names: c.names[eds], nonce: first.nonce})
		c.send(eds, message{names: c.names[eds], nonce: first.nonce, failure: "stale"})
		c.expect()
		c.ack(eds)
		c.expect("EDS a@100")
	})
}

func TestNamesComeAndGo(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.connect(aggregated)
		c.want(eds)
		c.expect()
		c.want(eds, "a")
		c.expect("EDS a@empty")
		c.want(eds, "a", "b") // before the answer, and so with a stale nonce
		c.ack(eds)
		c.accept("EDS b@empty")
		c.want(eds, "b")
		c.expect()
		r.set(resource(eds, "a", "1"))
		c.expect()
		c.want(eds, "a", "b")
		c.expect("EDS a@1")

		// Envoy leaves a response unanswered if its last watch has gone.
		c.want(eds)
		c.want(eds, "c")
		c.expect("EDS c@empty")
	})
}

func TestAWildcardFollowsClusters(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.connect(cds)
		c.want(cds)
		c.accept("CDS")
		r.set(cluster("a", "1"), cluster("lazy", "1"))
		c.accept("CDS a@1")
		r.set(cluster("b", "1"))
		c.accept(r.either("CDS a@1 b@1", "CDS b@1"))
		r.set(gone(cds, "a"))
		c.accept(r.either("CDS b@1", "CDS -a"))
		c.expect()
	})
}

func TestAnEmptyListIsAWildcardOnlyUntilSomethingIsNamed(t *testing.T) {
	withServer(t, xds.StateOfTheWorld, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(cluster("a", "1"), cluster("b", "1"), cluster("lazy", "1"))
		c := r.connect(aggregated)
		c.want(cds)
		c.accept("CDS a@1 b@1")
		c.want(cds, "*", "lazy")
		c.accept("CDS a@1 b@1 lazy@1")
		c.want(cds, "a")
		c.accept("CDS a@1")
		c.want(cds, "a", "b", "missing")
		c.accept("CDS a@1 b@1")
		c.want(cds)
		c.expect()
		r.set(cluster("a", "2"))
		c.expect()
	})
}

func TestClustersOnDemand(t *testing.T) {
	withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(cluster("a", "1"), cluster("lazy1", "1"))
		c := r.connect(aggregated)
		c.want(cds)
		c.accept("CDS a@1")
		c.want(cds, "lazy1", "lazy2")
		c.accept("CDS -lazy2 lazy1@1")
		must(t, c.stream.SendMsg(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: cds.URL(), ResourceNamesSubscribe: c.names[cds]}))
		c.accept("CDS -lazy2 lazy1@1")
		r.set(cluster("lazy2", "1"), cluster("a", "2"))
		c.settle()
		r.set(gone(cds, "lazy2"))
		c.accept("CDS -lazy2")
		c.want(cds, "a")
		c.accept("CDS -lazy1 -lazy2 a@2")
		c.want(cds)
		c.accept("CDS a@2")
	})
}

func TestMadeUpHostsDoNotLockOutAnOnDemandProxy(t *testing.T) {
	withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(cluster("lazy", "1"))
		c := r.connect(aggregated)
		names := []string{strings.Repeat("long", 1000)}
		c.want(cds, names...)
		c.accept("CDS -" + names[0])
		c.names[cds] = nil
		c.want(cds, numbered("junk", 26_000)...)
		c.settle()
		c.names[cds] = nil
		c.want(cds, "lazy")
		c.accept("CDS lazy@1")
		c.expect()
		if kept := r.Proxies()[0].Types[0].Resources; kept != 25_001 {
			t.Errorf("the server keeps %d names, want the first 25,000 and the one that exists", kept)
		}
	})
}

func TestAReconnectingDeltaClientGetsDifferencesAndAllEndpoints(t *testing.T) {
	withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(cluster("same", "1"), cluster("changed", "2"), cluster("new", "1"), resource(eds, "same", "1"), resource(lds, "in", "1"))
		c := r.connect(aggregated)
		c.send(cds, message{holds: map[string]string{"same": "1", "changed": "1", "deleted": "1"}})
		c.accept("CDS changed@2 new@1")
		time.Sleep(xds.DefaultMaxHold) // it asks for no routes
		c.accept("CDS -deleted")
		c.send(eds, message{names: []string{"same"}, holds: map[string]string{"same": "1"}})
		c.accept("EDS same@1")
		c.send(lds, message{holds: map[string]string{"in": "1"}})
		c.accept("LDS")
		r.set(gone(cds, "same"))
		c.accept("CDS -same")
	})
}

func TestAMissingRouteComesWhenItExists(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.connect(rds)
		c.want(rds, "table")
		if r.variant == xds.Delta {
			c.accept("RDS -table")
		}
		c.expect()
		r.set(resource(rds, "table", "1"))
		c.expect("RDS table@1")
	})
}

func TestVersionsComeFromContent(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		version := func(names ...string) string {
			c := r.connect(eds)
			c.want(eds, names...)
			return c.drain()[0].version
		}
		r.set(resource(eds, "a", "1"), resource(eds, "b", "2"))
		before := version("a", "b")
		if other := version("b", "a"); other != before {
			t.Errorf("two streams have versions %q and %q", before, other)
		}
		r.set(resource(eds, "a", "3"))
		if version("a", "b") == before {
			t.Error("the version outlived a change")
		}
	})
}

func TestEndpointsPastAClientsMessageLimitAreSplit(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		names := strings.Fields("a b c d e f g h i j k")
		for _, name := range names {
			r.set(padded(resource(eds, name, "1"), 500_000))
		}
		r.set(padded(resource(eds, "c", "1"), 2<<20))
		c := r.connect(eds)
		c.want(eds, names...)
		for _, want := range []string{"a@1 b@1", "c@1", "d@1 e@1", "f@1 g@1", "h@1 i@1", "j@1 k@1"} {
			c.accept("EDS " + want)
		}
		c.expect()
	})
}
