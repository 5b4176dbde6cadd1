package xds_test

import (
	"fmt"
	"testing"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

func TestARouteFollowsItsClusterAndEndpoints(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		// News of the route overtakes news of the cluster.
		r.setSilently(cluster("b", "1"))
		r.set(resource(rds, "table", "2", "a", "b"))
		c.accept(r.either("CDS a@1 b@1", "CDS b@1"))
		c.expect()

		r.set(resource(eds, "a", "2"))
		c.accept("EDS a@2")
		c.want(eds, "a", "b")
		c.accept("EDS b@empty")
		c.expect("RDS table@2")
	})
}

func TestAClusterOutlivesItsRouteAndDelaysNothing(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		r.set(gone(cds, "a"), resource(rds, "table", "2"))
		c.expect("RDS table@2")
		r.set(cluster("b", "1"))
		c.accept(r.either("CDS a@1 b@1", "CDS b@1"))
		c.nack(rds, "the old table stays in use")
		c.expect()
		r.set(resource(rds, "table", "3"))
		c.accept("RDS table@3")
		c.accept(r.either("CDS b@1", "CDS -a"))
	})
}

func TestAChangedParentIsFollowedByItsUnchangedChildren(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		// Envoy answers CDS only once the endpoints have come.
		r.set(cluster("a", "2"))
		c.accept("CDS a@2", "EDS a@1")
		r.set(resource(lds, "in", "2", "table"))
		c.accept("LDS in@2", "RDS table@1")
		c.expect()
	})
}

func TestEndpointsSentBeforeAClusterChangeDoNotCountAsWarmingIt(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		r.set(resource(rds, "table", "empty"))
		c.accept("RDS table@empty")
		r.set(resource(eds, "a", "2"))
		c.expect("EDS a@2")
		r.set(cluster("a", "2"), resource(rds, "table", "2", "a"))
		c.accept("CDS a@2")
		c.ack(eds)
		c.accept("EDS a@2")
		c.expect("RDS table@2")
	})
}

func TestARouteDoesNotWaitForAChangeToAClusterThatItAlreadyLeadsTo(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		r.set(cluster("a", "2"))
		c.expect("CDS a@2", "EDS a@1")
		r.set(resource(rds, "table", "2", "a"))
		c.expect("RDS table@2")
	})
}

func TestARouteWaitsOnlySoLong(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		r.set(cluster("b", "1"), resource(rds, "table", "2", "a", "b"))
		c.accept(r.either("CDS a@1 b@1", "CDS b@1"))
		time.Sleep(xds.DefaultMaxHold - time.Millisecond)
		c.expect()
		time.Sleep(time.Millisecond)
		c.accept("RDS table@2")
		r.set(resource(rds, "table", "3", "a", "b"))
		c.expect("RDS table@3")
	})
}

func TestARouteOutwaitsAClusterThatIsSlowToWarm(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		r.set(cluster("b", "1"), resource(rds, "table", "2", "a", "b"))
		c.expect(r.either("CDS a@1 b@1", "CDS b@1"))
		c.want(eds, "a", "b")
		c.accept("EDS b@empty")
		time.Sleep(10 * xds.DefaultMaxHold)
		c.expect()
		c.ack(cds)
		c.expect("RDS table@2")
	})
}

func TestAClusterFromAnEarlierStreamOutlivesItsRouteToo(t *testing.T) {
	withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(cluster("a", "1"), resource(rds, "table", "2", "a"))
		c := r.connect(aggregated)
		c.send(cds, message{holds: map[string]string{"a": "1", "old": "1"}})
		c.accept("CDS")
		c.send(rds, message{names: []string{"table"}, holds: map[string]string{"table": "1"}})
		c.expect("RDS table@2")
		time.Sleep(2 * xds.DefaultMaxHold)
		c.expect()
		c.ack(rds)
		c.expect("CDS -old")
	})
}

func TestARouteTableThatIsGoneKeepsNoCluster(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		r.set(gone(cds, "a"), gone(rds, "table"))
		if r.variant == xds.Delta {
			c.accept("RDS -table")
		}
		c.expect(r.either("CDS", "CDS -a"))
	})
}

func TestAFlowOfNewServicesDoesNotStarveRoutes(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		r.set(cluster("b", "1"), resource(rds, "table", "2", "a", "b"))
		c.settle()
		r.set(cluster("c", "1"), resource(rds, "table", "3", "a", "b", "c"))
		c.settle()
		c.want(eds, "a", "b")
		c.accept("EDS b@empty")
		c.accept("RDS table@2")
		c.want(eds, "a", "b", "c")
		c.accept("EDS c@empty")
		c.accept("RDS table@3")
	})
}

func TestARouteDoesNotWaitForClustersThatItWillMakeTheClientAskFor(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		onDemand := r.sidecar()
		proxyless := r.connect(aggregated)
		proxyless.want(rds, "table")
		proxyless.want(cds, "a")
		proxyless.want(eds, "a")
		proxyless.settle()

		r.set(cluster("lazy", "1"), resource(rds, "table", "2", "a", "lazy"))
		onDemand.expect("RDS table@2")
		proxyless.expect("RDS table@2")
	})
}

func TestGRPCLoadsAClusterBeforeAnyCallIsRoutedToIt(t *testing.T) {
	table := func(to string) *snapshot.Resource {
		r := resource(rds, "table", to, to)
		action := &routev3.RouteAction{ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: to}}
		host := &routev3.VirtualHost{Routes: []*routev3.Route{{Action: &routev3.Route_Route{Route: action}}}}
		must(t, r.Body.MarshalFrom(&routev3.RouteConfiguration{Name: "table", VirtualHosts: []*routev3.VirtualHost{host}}))
		return r
	}
	step := snapshot.Preload(table("a"), table("b"))
	if got := fmt.Sprint(step.Needs); got != "[{CDS a} {CDS b}]" {
		t.Fatalf("the step needs %s", got)
	}
	withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(cluster("a", "1"), table("a"))
		c := r.connect(aggregated)
		c.node.UserAgentName = snapshot.GRPC
		c.want(rds, "table")
		c.accept("RDS table@a")
		c.want(cds, "a")
		c.want(eds, "a")
		c.settle()

		r.set(cluster("b", "1"), gone(cds, "a"), table("b"))
		c.accept("RDS table@" + step.Version)
		c.expect()
		c.want(cds, "a", "b")
		c.accept("CDS b@1")
		c.want(eds, "a", "b")
		c.accept("EDS b@empty")
		c.accept("RDS table@b")
		c.accept("CDS -a")
	})
}

func TestAHeldListenerIsNeverLeftOutOfTheStateOfTheWorld(t *testing.T) {
	withServer(t, xds.StateOfTheWorld, xds.Options{}, func(t *testing.T, r *rig) {
		inline := resource(lds, "inline", "1")
		inline.Needs = []snapshot.Ref{{Type: cds, Name: "a"}}
		r.set(cluster("a", "1"), inline, resource(lds, "plain", "1"))
		c := r.connect(aggregated)
		c.want(cds)
		c.want(lds)
		c.accept("CDS a@1")
		c.want(eds, "a")
		c.accept("EDS a@empty")
		c.expect("LDS inline@1 plain@1")
	})
}

func TestSeparateStreamsOfOneProxyAreOrderedToo(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(resource(rds, "table", "1"))
		clusters, routes, stranger := r.connect(cds), r.connect(rds), r.connect(rds)
		stranger.node.Id = "another node"
		clusters.want(cds)
		clusters.accept("CDS")
		for _, c := range []*client{routes, stranger} {
			c.want(rds, "table")
			c.accept("RDS table@1")
		}

		r.set(resource(rds, "table", "2", "a"), cluster("a", "1"))
		stranger.accept("RDS table@2")
		clusters.accept("CDS a@1")
		routes.expect()
		endpoints := r.connect(eds)
		endpoints.want(eds, "a")
		endpoints.accept("EDS a@empty")
		routes.accept("RDS table@2")

		r.set(gone(cds, "a"), resource(rds, "table", "3"))
		routes.expect("RDS table@3")
		clusters.expect()
		routes.close()
		clusters.expect(r.either("CDS", "CDS -a"))
	})
}

func tcpListener(version, to string) *snapshot.Resource {
	listener := resource(lds, "tcp", version)
	listener.Needs = []snapshot.Ref{{Type: cds, Name: to}}
	return listener
}

func TestATCPListenerComesAfterItsClusterAndGoesBefore(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		r.set(tcpListener("1", "b"), cluster("b", "1"))
		c.accept(r.either("CDS a@1 b@1", "CDS b@1"))
		c.expect()
		c.want(eds, "a", "b")
		c.accept("EDS b@empty")
		c.accept(r.either("LDS in@1 tcp@1", "LDS tcp@1"))

		r.set(gone(cds, "b"), gone(lds, "tcp"))
		c.accept(r.either("LDS in@1", "LDS -tcp"))
		c.accept(r.either("CDS a@1", "CDS -b"))
	})
}

func TestAClusterFromAnEarlierStreamOutlivesItsTCPListener(t *testing.T) {
	withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(cluster("a", "1"), tcpListener("2", "a"), resource(rds, "table", "1"))
		c := r.connect(aggregated)
		c.send(cds, message{holds: map[string]string{"a": "1", "old": "1"}})
		c.accept("CDS")
		c.want(rds, "table")
		c.accept("RDS table@1")
		c.expect()
		c.send(lds, message{holds: map[string]string{"tcp": "1"}})
		c.expect("LDS tcp@2")
		c.nack(lds, "the old listener stays in use")
		time.Sleep(2 * xds.DefaultMaxHold)
		c.expect()
		r.set(tcpListener("3", "a"))
		c.accept("LDS tcp@3")
		c.expect("CDS -old")
	})
}
