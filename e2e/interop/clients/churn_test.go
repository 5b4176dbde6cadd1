//go:build interop

package clients

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
	"github.com/rollcall-mesh/rollcall/internal/seed"
)

// churn changes a few small apps at random, so that they often appear, empty
// and have their last instance replaced between two of a client's polls.
type churn struct {
	t      *testing.T
	eureka *harness.Eureka
	random *rand.Rand
	addrs  []string
	leases map[string][]*harness.Lease // by app
}

var churnedApps = []string{"red", "green", "blue", "amber"}

func (c *churn) step() {
	app := churnedApps[c.random.IntN(len(churnedApps))]
	leases := c.leases[app]
	if len(leases) == 0 {
		c.add(app)
		return
	}
	lease := leases[c.random.IntN(len(leases))]
	switch c.random.IntN(9) {
	case 0:
		c.add(app)
	case 1, 2:
		c.remove(lease)
	case 3:
		c.remove(lease)
		c.add(app)
	case 4:
		c.add(app)
		c.remove(lease)
	case 5:
		lease.SetStatus([]string{"UP", "UP", "DOWN", "STARTING"}[c.random.IntN(4)])
	case 6:
		lease.Override("OUT_OF_SERVICE")
	case 7:
		lease.RemoveOverride()
	case 8:
		harness.Must(c.t, c.eureka.Do(http.MethodPut, fmt.Sprint(lease.Path(), "/metadata?version=", c.random.Int()), "").OK())
	}
}

// add registers one of the addresses that the app is not using, so that ids come back.
func (c *churn) add(app string) {
	addr := c.addrs[c.random.IntN(len(c.addrs))]
	if !slices.ContainsFunc(c.leases[app], func(l *harness.Lease) bool { return l.Addr == addr }) {
		instance := harness.Instance{App: app, ID: app + "@" + addr, Addr: addr, Metadata: map[string]string{"version": "0"}}
		c.leases[app] = append(c.leases[app], c.eureka.Register(instance))
	}
}

func (c *churn) remove(lease *harness.Lease) {
	lease.Cancel()
	c.leases[lease.App] = slices.DeleteFunc(c.leases[lease.App], func(l *harness.Lease) bool { return l == lease })
}

// matches compares a client's copy with the registry by content, which the hash does not cover.
func (c *churn) matches(client programs.Service) error {
	instances, err := c.eureka.Instances()
	harness.Must(c.t, err)
	var got, want []string
	for _, i := range instances {
		if i.Status == "UP" && slices.Contains(churnedApps, i.VIP) {
			want = append(want, fmt.Sprint(i.ID, " ", i.Metadata["version"]))
		}
	}
	for _, app := range churnedApps {
		seen, err := client.Discover(app)
		if err != nil {
			return err
		}
		for _, i := range seen {
			got = append(got, fmt.Sprint(i.ID, " ", i.Metadata["version"]))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		return fmt.Errorf("the client has %v, the registry %v", got, want)
	}
	return nil
}

func TestJavaClientsUnderChurnNeverFetchInFull(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	c := &churn{t: t, eureka: server.Eureka(), random: seed.Rand(0), leases: map[string][]*harness.Lease{}}
	for range 6 {
		c.addrs = append(c.addrs, harness.FreeAddr(t))
	}
	type follower struct {
		programs.Service
		requests *recorder
		mark     int
	}
	var followers []follower
	for _, release := range []programs.Release{programs.Spring2026, programs.Hoxton} {
		requests := startRecorder(t, server.EurekaAddr)
		service := programs.StartSpringService(t, programs.SpringOptions{Name: "shop", EurekaURL: requests.EurekaURL, Release: release})
		requests.waitPolls()
		followers = append(followers, follower{service.Service, requests, requests.mark()})
	}
	settle := func() {
		t.Helper()
		for _, f := range followers {
			harness.Eventually(t, func() error { return c.matches(f.Service) })
		}
	}

	// An app's only instance is replaced within one poll, then across two.
	c.add("red")
	for _, pause := range []func(){func() {}, settle} {
		settle()
		c.remove(c.leases["red"][0])
		pause()
		c.add("red")
	}
	settle()

	// The pace spreads each round's changes over a poll, so that some race with it.
	pace := time.NewTicker(25 * time.Millisecond)
	defer pace.Stop()
	for range 8 {
		for range 50 {
			<-pace.C
			c.step()
		}
		settle()
	}
	for _, f := range followers {
		f.requests.expectOnlyDeltas(f.mark)
		f.requests.expectNoErrors(f.mark)
	}
}
