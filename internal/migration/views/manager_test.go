package views_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/xds"
)

var (
	listed   = config.Views{"canary": {Services: map[string]uint16{"orders": 15101}}}
	unlisted = config.Views{"canary": {}}
)

// oneSidecar has accepted everything. A second one is connected while second is set.
type oneSidecar struct{ second *atomic.Bool }

func (oneSidecar) Absent() []xds.Holding { return nil }

func (s oneSidecar) Proxies() (proxies []xds.ProxyStatus) {
	if s.second.Load() {
		identity := xds.Identity{ID: 2, Node: "second", Address: "127.0.0.7:1", Profile: snapshot.Profile{Role: snapshot.Sidecar}}
		proxies = append(proxies, xds.ProxyStatus{Identity: identity, Types: []xds.TypeStatus{{Type: snapshot.Listeners}}})
	}
	return proxies
}

func (oneSidecar) Watchers(snapshot.Ref) []xds.Watcher {
	profile := snapshot.Profile{Role: snapshot.Sidecar, Listen: snapshot.DefaultListen(snapshot.Sidecar)}
	return []xds.Watcher{{Identity: xds.Identity{Address: "127.0.0.1:1", Profile: profile}, Version: "v"}}
}

type unreachable struct{}

func (unreachable) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("unreachable")
}

type rig struct {
	*views.Manager
	t              *testing.T
	reg            *registry.Registry
	guard          *auth.Guard
	gate           readiness.Gate
	silent, second atomic.Bool
}

// start runs a manager in the test's bubble, with one instance of orders.
func start(t *testing.T, listed config.Views, naming registry.Naming, dir string) *rig {
	guard, err := auth.New(auth.Options{EurekaAddr: "127.0.0.1:0", XDSAddr: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, guard: guard, reg: registry.New(registry.Options{NoLeases: true, Naming: naming})}
	r.register("first", "127.0.0.2", "orders")
	mesh := catalog.New(catalog.Options{Lookup: func(context.Context, string) ([]netip.Addr, error) {
		time.Sleep(500 * time.Millisecond)
		return []netip.Addr{netip.MustParseAddr("127.0.0.2")}, nil
	}}, r.reg)
	nodes := cluster.New(cluster.Options{Name: "a", Guard: guard, Transport: unreachable{}, Backend: func() (status registry.BackendStatus) {
		if r.silent.Load() {
			status.Members = []registry.Member{{Name: "b", URL: "http://127.0.0.1"}}
		}
		return status
	}})
	r.Manager = views.New(views.Options{
		Config: listed, Cluster: nodes, Dir: dir, Registry: r.reg, Gate: &r.gate, Mesh: mesh, Proxies: oneSidecar{&r.second},
		Eureka: eureka.Options{Registry: r.reg, Gate: &r.gate, Authorize: func(*http.Request, eureka.Need) (string, error) { return "", nil }},
		Lookup: func(context.Context, string, string) ([]netip.Addr, error) { return nil, errors.New("no such host") },
	})
	go mesh.Run(t.Context())
	go r.Run(t.Context())
	t.Cleanup(synctest.Wait)
	return r
}

func (r *rig) register(id, hostName, vip string) {
	r.reg.Replace(&registry.Instance{
		Key: registry.NewKey("orders", id), HostName: hostName, IPAddr: "127.0.0.2", VIPAddress: vip, Status: registry.Up,
		Port: registry.Port{Number: 8000 + len(id), Enabled: true},
	}, "", registry.Origin{})
}

func (r *rig) fetch(agent string) *httptest.ResponseRecorder { return r.get("apps", agent) }

func (r *rig) get(path, agent string) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequest(http.MethodGet, "http://localhost/views/canary/eureka/"+path, nil), httptest.NewRecorder()
	request.RemoteAddr = "[::1]:1"
	request.Header.Set("User-Agent", agent)
	r.guard.Authenticate(r).ServeHTTP(reply, request)
	return reply
}

// after lets time pass and checks the state of orders, which is Direct once it has no port.
func (r *rig) after(period time.Duration, want views.State, reason string) {
	r.t.Helper()
	time.Sleep(period)
	synctest.Wait()
	got := views.PortState{State: views.Direct}
	if all := r.Local().Views; len(all) > 0 && len(all[0].Ports) > 0 {
		got = all[0].Ports[0]
	}
	if got.State != want || !strings.Contains(got.Reason, reason) {
		r.t.Fatalf("orders is %s (%s), want %s (%s)", got.State, got.Reason, want, reason)
	}
	if named := strings.Contains(r.fetch("curl/8").Body.String(), "rollcall-view:orders"); r.gate.Ready() && named != (want == views.Moved) {
		r.t.Fatalf("orders is %s, and whether the view lists the sidecar is %v", want, named)
	}
}

func TestACallerThatIsGoneHoldsNothingForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, listed, registry.ByVIP, "")
		r.fetch("Java")
		r.after(time.Second, views.Moved, "")
		r.Update(nil)
		r.after(14*time.Minute, views.Closing, "not fetched since")
		r.after(5*time.Minute, views.Closing, "callers' caches")
		r.after(2*time.Minute, views.Direct, "")
		if reply := r.fetch("Java"); reply.Code != http.StatusNotFound {
			t.Errorf("the view outlived its config and its callers: status %d", reply.Code)
		}
	})
}

func TestOnlyAClientThatFetchesAListIsACaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, unlisted, registry.ByVIP, "")
		for _, agent := range []string{"PostmanRuntime/7.43.0", "insomnia/10.3", "Mozilla/5.0", eureka.CommandAgent} {
			r.fetch(agent)
		}
		r.get("status", "ELB-HealthChecker/2.0")
		r.get("apps/orders/first", "Java")
		if callers := r.Local().Views[0].Callers; len(callers) != 0 {
			t.Errorf("the callers are %v", callers)
		}
		r.get("apps/delta", "Java")
		if got := fmt.Sprint(r.Local().Views[0].Callers); got != "[{127.0.0.1 Java 0s}]" {
			t.Errorf("the callers are %s", got)
		}
		for _, want := range []int{1, 1, 0} {
			if got := r.Summary()[0].Callers; got != want {
				t.Errorf("%d callers are present, want %d", got, want)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestASilentNodeHoldsAMoveButNoRollback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, unlisted, registry.ByVIP, "")
		r.silent.Store(true)
		r.Update(listed)
		r.after(time.Hour, views.Waiting, "node b")
		r.silent.Store(false)
		r.after(2*time.Second, views.Moved, "")
		r.silent.Store(true)
		r.Update(unlisted)
		r.after(0, views.Closing, "")
		r.after(14*time.Minute, views.Closing, "node b")
		r.after(7*time.Minute, views.Direct, "")
	})
}

func TestTimeWithReadsWithheldDoesNotCountTowardALinger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, listed, registry.ByVIP, "")
		r.after(time.Second, views.Moved, "")
		release := r.gate.Hold("syncing")
		r.Update(unlisted)
		r.after(time.Hour, views.Closing, "")
		release()
		r.after(4*time.Minute, views.Closing, "")
		r.after(2*time.Minute, views.Direct, "")
	})
}

func TestASlowLookupUndoesNoMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, listed, registry.ByVIP, "")
		r.after(time.Second, views.Moved, "")
		for n := range 4 {
			renamed := *r.reg.Entries()[0].Instance
			renamed.IPAddr = fmt.Sprintf("host-%d.test", n)
			r.reg.Replace(&renamed, "", registry.Origin{})
			for range 13 {
				r.after(100*time.Millisecond, views.Moved, "")
			}
		}
	})
}

func TestNamingByAppRefusesToMergeVIPs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, listed, registry.ByApp, "")
		r.after(time.Second, views.Moved, "")
		r.register("second", "127.0.0.2", "orders-next")
		r.after(2*time.Second, views.Refused, "different VIPs")
	})
}

func TestANameThatCannotBeLookedUpIsOnlyFlagged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, unlisted, registry.ByVIP, "")
		r.register("second", "pod.invalid", "orders")
		r.Update(listed)
		r.after(time.Second, views.Moved, "")
		report, err := r.Report(t.Context(), "", nil)
		if err != nil || !slices.ContainsFunc(report.Problems, func(p string) bool { return strings.Contains(p, "may disagree for ORDERS/second") }) {
			t.Errorf("the problems are %q, with error %v", report.Problems, err)
		}
	})
}

// cartAfterOrders waits, with the port of orders given to cart, until cart is in a state.
func (r *rig) cartAfterOrders(period time.Duration, want views.State, reason string) {
	r.t.Helper()
	r.register("cart", "127.0.0.2", "cart")
	r.Update(config.Views{"canary": {Services: map[string]uint16{"cart": 15101}}})
	time.Sleep(period)
	synctest.Wait()
	if got := r.Local().Views[0].Ports[0]; got.Service != "cart" || got.State != want || !strings.Contains(got.Reason, reason) {
		r.t.Fatalf("got %+v, want cart %s (%s)", got, want, reason)
	}
}

func TestAPortIsNotReusedWhileASidecarThatHadItIsAway(t *testing.T) {
	const held = "may still lead this port to orders: second at 127.0.0.7"
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		r := start(t, listed, registry.ByVIP, dir)
		r.second.Store(true)
		r.after(3*time.Second, views.Moved, "")
		r.second.Store(false)
		r.cartAfterOrders(10*time.Minute, views.Waiting, held)
	})
	// This is the node's next run.
	synctest.Test(t, func(t *testing.T) {
		r := start(t, unlisted, registry.ByVIP, dir)
		r.cartAfterOrders(time.Minute, views.Waiting, held)
		r.second.Store(true)
		r.cartAfterOrders(3*time.Second, views.Moved, "")
	})
}

func TestASidecarThatHasBeenAwayForADayHoldsNoPort(t *testing.T) {
	dir := t.TempDir()
	stored := fmt.Sprintf(`{"history":{"sidecars":[{"id":"gone","address":"127.0.0.7","ago":%d}],
		"offers":[{"service":"orders","port":15101,"firstAgo":%d,"lastAgo":0}]}}`, 24*time.Hour-time.Minute, 48*time.Hour)
	if err := os.WriteFile(filepath.Join(dir, "views.json"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		r := start(t, unlisted, registry.ByVIP, dir)
		r.cartAfterOrders(55*time.Second, views.Waiting, "gone at 127.0.0.7")
		r.cartAfterOrders(10*time.Second, views.Moved, "")
	})
}

func TestASidecarThatIsKnownToHaveStoppedHoldsNoPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, listed, registry.ByVIP, "")
		r.second.Store(true)
		r.after(3*time.Second, views.Moved, "")
		r.second.Store(false)
		r.cartAfterOrders(10*time.Minute, views.Waiting, "second at 127.0.0.7")
		r.NoteStopped("second", "127.0.0.7:2")
		r.cartAfterOrders(3*time.Second, views.Moved, "")
	})
}

func TestASidecarThatLeftBeforeAPortOpenedDoesNotHoldItsReuse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, config.Views{"canary": {Services: map[string]uint16{"orders": 15102}}}, registry.ByVIP, "")
		r.second.Store(true)
		r.after(3*time.Second, views.Moved, "")
		r.second.Store(false)
		time.Sleep(time.Minute)
		r.Update(listed)
		time.Sleep(10 * time.Minute)
		r.cartAfterOrders(10*time.Minute, views.Moved, "")
	})
}

func TestStoredState(t *testing.T) {
	const firstFormat = `{"node":"a","views":[{"name":"canary","configured":true,"callers":[{"address":"127.0.0.9","ago":1000000000}],
		"ports":[{"service":"orders","port":15101,"state":"moved","open":true,
		"use":{"identity":{"app":"ORDERS","vips":["orders"]},"linger":300000000000,"namedAgo":0,"heldAgo":0}}]}]}`
	for name, c := range map[string]struct {
		text   string
		listed config.Views
		want   views.State
		reason string
	}{
		"still listed": {firstFormat, listed, views.Moved, ""},
		"removed":      {firstFormat, nil, views.Closing, "127.0.0.9"},
		"damaged":      {firstFormat[:100], listed, views.Moved, ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.WriteFile(filepath.Join(dir, "views.json"), []byte(c.text), 0o600); err != nil {
				t.Fatal(err)
			}
			synctest.Test(t, func(t *testing.T) { start(t, c.listed, registry.ByVIP, dir).after(time.Second, c.want, c.reason) })
		})
	}
}
