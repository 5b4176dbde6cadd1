//go:build interop

package clients

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

func TestEachClientLivesItsWholeLife(t *testing.T) {
	t.Parallel()
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server := startGuardedServer(t)
			eureka := server.operator
			registerAwkwardNeighbours(t, eureka)
			first := eureka.Register(harness.Instance{App: "catalog", Addr: harness.FreeAddr(t), Metadata: catalogMetadata})
			requests := startRecorder(t, server.EurekaAddr)
			service := c.start(t, "shop", harness.WithUser(requests.EurekaURL, "shop", server.shopToken))

			// It registers, renews and discovers.
			requests.wait(0, registered, renewed, renewed)
			self := waitListed(t, eureka, "SHOP", service.Addr)
			if agent, _, _ := strings.Cut(requests.lastUserAgent(), "/"); agent != c.userAgent {
				t.Errorf("requests come from %q, want %q", agent, c.userAgent)
			}
			waitSees(t, service.Service, "shop", service.Addr)
			waitMetadata(t, service.Service, first.Addr, catalogMetadata)

			// It follows changes.
			if c.deltas {
				requests.waitPolls()
			}
			mark := requests.mark()
			followChanges(t, eureka, service.Service, first)
			if c.deltas {
				requests.expectOnlyDeltas(mark)
			}
			requests.expectNoErrors(mark)

			// It registers again when the server has lost it.
			mark = requests.mark()
			harness.Must(t, eureka.Do(http.MethodDelete, "apps/SHOP/"+url.PathEscape(self.ID), "").OK())
			requests.wait(mark, exchange{heartbeat, http.StatusNotFound}, registered, renewed)
			waitListed(t, eureka, "SHOP", service.Addr)

			// It is gone by the time it has exited.
			mark = requests.mark()
			service.Stop()
			requests.wait(mark, exchange{cancel, http.StatusOK})
			expectUnlisted(t, eureka, self.ID)
		})
	}
}

var catalogMetadata = map[string]string{"zone": "Zürich", "management.port": "9000", "team": "search & browse"}

// followChanges makes each kind of change to the catalog and waits for the client to see it.
func followChanges(t *testing.T, eureka *harness.Eureka, client programs.Service, first *harness.Lease) {
	t.Helper()
	second := eureka.Register(harness.Instance{App: "catalog", Addr: harness.FreeAddr(t)})
	waitSees(t, client, "catalog", first.Addr, second.Addr)
	first.Override("OUT_OF_SERVICE")
	waitSees(t, client, "catalog", second.Addr)
	first.RemoveOverride()
	second.Cancel()
	waitSees(t, client, "catalog", first.Addr)
	harness.Must(t, eureka.Do(http.MethodPut, first.Path()+"/metadata?version=canary", "").OK())
	waitMetadata(t, client, first.Addr, map[string]string{"version": "canary", "zone": "Zürich"})
}

// registerAwkwardNeighbours adds instances that must not spoil the list for any client.
func registerAwkwardNeighbours(t *testing.T, eureka *harness.Eureka) {
	t.Helper()
	for i, fields := range []map[string]any{
		{"instanceId": `a b/c#d<"é">`},
		{"metadata": map[string]any{"1st key": "<&\u0001]]>", "a:b": true, "under_score$": 7, "": "x", "nested": map[string]int{"a": 1}}},
		{"vipAddress": nil, "securePort": nil, "leaseInfo": nil, "instanceId": nil},
		{"port": nil, "status": "STARTING", "vipAddress": "http://127.0.0.1:1"},
		{"asgName": "odd-v001", "dataCenterInfo": map[string]any{
			"@class": "com.netflix.appinfo.AmazonInfo", "name": "Amazon",
			"metadata": map[string]string{"instance-id": "i-0123", "availability-zone": "us-east-1a"},
		}},
		{"dataCenterInfo": map[string]any{"name": "Amazon"}},
	} {
		eureka.Register(harness.Instance{App: fmt.Sprint("odd", i), Addr: harness.FreeAddr(t), Duration: time.Hour, Fields: fields})
	}
}

func waitSees(t *testing.T, client programs.Service, service string, addrs ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return client.Sees(service, addrs...) })
}

// waitMetadata waits until the catalog's one instance, at addr, has at least this metadata.
func waitMetadata(t *testing.T, client programs.Service, addr string, want map[string]string) {
	t.Helper()
	harness.Eventually(t, func() error {
		seen, err := client.Discover("catalog")
		if err != nil {
			return err
		}
		if len(seen) != 1 || seen[0].ID != addr {
			return fmt.Errorf("the client sees %v, want %s alone", seen, addr)
		}
		for key, value := range want {
			// fargo turns what looks like a number into one.
			if fmt.Sprint(seen[0].Metadata[key]) != value {
				return fmt.Errorf("the client sees the metadata %v, want %v", seen[0].Metadata, want)
			}
		}
		return nil
	})
}

// waitListed waits until the server lists an instance of app as UP at addr.
func waitListed(t *testing.T, eureka *harness.Eureka, app, addr string) (found harness.Listed) {
	t.Helper()
	harness.Eventually(t, func() error {
		instances, err := eureka.Instances()
		if err != nil {
			return err
		}
		for _, found = range instances {
			if found.App == app && found.Status == "UP" && fmt.Sprint(found.IPAddr, ":", found.Port.Number) == addr {
				return nil
			}
		}
		return fmt.Errorf("%s is not UP at %s in %v", app, addr, instances)
	})
	return found
}

func expectUnlisted(t *testing.T, eureka *harness.Eureka, id string) {
	t.Helper()
	instances, err := eureka.Instances()
	harness.Must(t, err)
	if instance, listed := instances[id]; listed {
		t.Errorf("still listed after its shutdown: %+v", instance)
	}
}
