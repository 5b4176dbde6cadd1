package xds_test

import (
	"fmt"
	"slices"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

func TestOneBadResourceDoesNotKeepBackTheOthers(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		var names []string
		for i := range 64 {
			names = append(names, fmt.Sprint("s", i))
		}
		r.set(resource(eds, "s40", "bad"))
		c := r.connect(eds)
		c.want(eds, names...)
		applied, responses := 0, 0
		for replies := c.drain(); len(replies) > 0 && responses < 100; replies = c.drain() {
			responses++
			if slices.Contains(replies[0].items, "s40@bad") {
				c.nack(eds, "bad port")
			} else {
				applied += len(replies[0].items)
				c.ack(eds)
			}
		}
		if applied != 63 || responses != 13 {
			t.Fatalf("%d resources were applied after %d responses, want 63 after 13", applied, responses)
		}

		r.set(resource(eds, "s1", "2"), resource(eds, "s40", "bad"))
		c.accept("EDS s1@2")
		r.set(resource(eds, "s40", "good"))
		c.accept("EDS s40@good")
	})
}

func TestFreshChangesTakeTurnsWithRejectedOnes(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.connect(eds)
		c.want(eds, "fresh")
		c.settle()
		c.want(eds, "fresh", "a", "b")
		c.expect("EDS a@empty b@empty")
		r.set(resource(eds, "fresh", "1"))
		c.nack(eds, "no")
		c.accept("EDS a@empty")
		c.accept("EDS fresh@1")
		c.accept("EDS b@empty")
		c.expect()
	})
}

func TestARejectedClusterIsNotSentAgainAndHoldsNoRoute(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		r.set(cluster("b", "bad"), resource(rds, "table", "2", "a", "b"))
		c.expect(r.either("CDS a@1 b@bad", "CDS b@bad"))
		c.nack(cds, "no")
		c.accept("RDS table@2")
		c.expect()
		r.set(cluster("b", "good"))
		c.expect(r.either("CDS a@1 b@good", "CDS b@good"))
	})
}

func TestOnlyTheClustersThatEnvoyNamesCountAsRejected(t *testing.T) {
	const envoy = "Error adding/updating cluster(s) "
	for reason, want := range map[string]string{
		envoy + "b: Invalid path: /ca.pem":              "[in sync rejecting in sync]",
		envoy + "a: no such file, b/v1: no such file":   "[rejecting in sync rejecting]",
		envoy + "b: no such file, ...(truncated)":       "[rejecting rejecting rejecting]",
		"Proto constraint validation failed, name b: x": "[rejecting rejecting rejecting]",
	} {
		withServer(t, xds.StateOfTheWorld, xds.Options{}, func(t *testing.T, r *rig) {
			r.set(cluster("a", "1"), cluster("b", "1"), cluster("b/v1", "1"))
			c := r.connect(cds)
			c.want(cds)
			c.expect("CDS a@1 b/v1@1 b@1")
			c.nack(cds, reason)
			c.expect()
			var states []string
			for _, name := range []string{"a", "b", "b/v1"} {
				states = append(states, r.Watchers(snapshot.Ref{Type: cds, Name: name})[0].State.String())
			}
			if got := fmt.Sprint(states); got != want {
				t.Errorf("%s: got %s, want %s", reason, got, want)
			}
		})
	}
}

func TestAStandInNeverReplacesAClusterFromAnEarlierStream(t *testing.T) {
	secure := func(name string) *snapshot.Resource {
		body, err := proto.Marshal(&clusterv3.Cluster{Name: name, TransportSocketMatches: []*clusterv3.Cluster_TransportSocketMatch{{Name: "tls"}}})
		must(t, err)
		return snapshot.NewResource(snapshot.Ref{Type: cds, Name: name}, "2", body)
	}
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(secure("old"))
		c := r.connect(cds)
		c.send(cds, message{holds: map[string]string{"old": "1"}})
		reject := func(names string) (furtherResponses int) {
			c.drain()
			c.nack(cds, "Error adding/updating cluster(s) "+names)
			return len(c.drain())
		}
		if reject("old: no such file") != 0 {
			t.Error("the version that the proxy had was replaced")
		}
		r.set(secure("new"))
		if reject("old: no such file, new: no such file") != 1 {
			t.Error("a cluster that the proxy cannot have had got no stand-in")
		}
	})
}
