package identity_test

import (
	"context"
	"net/url"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/identity"
)

func TestHalfALifetimeIsAlwaysLeftForAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, m := newNode(t).start(), newMesh(t)
		s := m.start("orders", n)
		for end := time.Now().Add(2 * lifetime); time.Now().Before(end); time.Sleep(lifetime / 50) {
			synctest.Wait()
			if chain, roots := s.read(t); time.Until(chain[0].NotAfter) < lifetime/2 || len(roots) != 1 || n.Health().Expiring != nil {
				t.Fatalf("%v of the certificate is left, under %d roots", time.Until(chain[0].NotAfter), len(roots))
			}
		}
		_, before := s.read(t)
		n.stop()
		time.Sleep(lifetime / 2)
		m.check()
		n.start()
		time.Sleep(5 * time.Second)
		if chain, after := s.read(t); time.Until(chain[0].NotAfter) < lifetime*9/10 || len(after) != 1 || !after[0].Equal(before[0]) {
			t.Error("the node did not renew the certificate under the root that it had")
		}
		if info, err := os.Stat(n.keyFile); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the key file is %v, %v", info, err)
		}
	})
}

func TestNoKeyIsMadeUntilASidecarAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t).start()
		time.Sleep(time.Minute)
		if _, err := os.Stat(n.keyFile); err == nil || n.decisions.Sum() != 0 || n.Remembered() != nil {
			t.Error("a node with no sidecar has stored something")
		}
	})
}

func TestARotationWaitsForASilentSidecarAcrossARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, m := newNode(t).start(), newMesh(t)
		orders, away, stopped := m.start("orders", n), m.start("away", n), m.start("stopped", n)
		oldChain, _ := orders.read(t)
		m.include(stopped, false)
		stopped.stop()
		away.cut.Store(true)
		n.stop()
		n.start()
		if p := n.rotate(nil); p.Step != identity.Trusting || len(p.Sidecars) != 1 || p.Sidecars[0].App != "away" || !p.Sidecars[0].Silent {
			t.Fatalf("%+v", p)
		}
		m.start("late", n)
		away.cut.Store(false)
		if p := n.rotate(nil); p.Step != identity.Done || away.accepts(t, oldChain) == nil {
			t.Fatalf("the old root is still trusted: %+v", p)
		}
	})
}

func TestASidecarThatARotationSkippedComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, m := newNode(t).start(), newMesh(t)
		m.start("orders", n)
		away := m.start("away", n)
		oldChain, _ := away.read(t)
		m.include(away, false)
		away.cut.Store(true)
		if p := n.rotate(url.Values{"skip-silent": nil}); p.Step != identity.Done {
			t.Fatalf("%+v", p)
		}
		away.cut.Store(false)
		time.Sleep(2 * time.Second)
		if m.include(away, true); away.accepts(t, oldChain) == nil {
			t.Error("the old root is still trusted")
		}
	})
}

func TestANodeThatLosesItsDataBreaksNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, m := newNode(t).start(), newMesh(t)
		orders := m.start("orders", n)
		m.start("checkout", n)
		m.start("cart", n)
		n.rotate(nil)
		n.stop()
		n.loseData()
		time.Sleep(10 * time.Second)
		n.start()
		time.Sleep(10 * time.Second)
		m.start("late", n)
		time.Sleep(2*lifetime + time.Minute)
		if _, roots := orders.read(t); len(roots) != 1 {
			t.Errorf("%d roots are trusted, though the lost one has lapsed", len(roots))
		}
	})
}

func TestARotationWaitsForARegionThatTrustsThisOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		eu, us, m := newNode(t).start(), newNode(t).start(), newMesh(t)
		toEU := &link{to: eu, from: "127.0.0.1"}
		eu.KeepRegions([]string{"us"})
		us.KeepRegions([]string{"eu"})
		background(t, func(ctx context.Context) { us.FollowRegion(ctx, "us", "eu", toEU.servers()) })
		background(t, func(ctx context.Context) {
			eu.FollowRegion(ctx, "eu", "us", (&link{to: us, from: "127.0.0.1"}).servers())
		})
		time.Sleep(5 * time.Second)
		inEU, inUS := m.start("orders", eu), m.start("checkout", us)
		oldChain, _ := inEU.read(t)

		for _, cut := range []*link{toEU, &inUS.link} {
			cut.cut.Store(true)
			if p := eu.rotate(nil); p.Step != identity.Trusting || len(p.Sidecars) != 1 || p.Sidecars[0].String() != "region us" {
				t.Fatalf("%+v", p)
			}
			if failing := us.Health().Problems != nil; failing != (cut == toEU) {
				t.Errorf("the problems are %q", us.Health().Problems)
			}
			cut.cut.Store(false)
		}
		if p := eu.rotate(nil); p.Step != identity.Done || inUS.accepts(t, oldChain) == nil {
			t.Fatalf("the other region still trusts the old root: %+v", p)
		}

		m.include(inEU, false)
		us.KeepRegions(nil)
		synctest.Wait()
		if chain, _ := inEU.read(t); inUS.accepts(t, chain) == nil {
			t.Error("a region that is no longer trusted is accepted")
		}
	})
}
