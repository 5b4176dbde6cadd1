package xds_test

import (
	"fmt"
	"slices"
	"testing"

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
