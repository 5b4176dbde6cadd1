package region_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/region"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/follow"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

type linkState int

const (
	up linkState = iota
	cut
	stalled
)

// remote is another region's cluster, behind a balancer that takes its nodes in turn.
type remote struct {
	mu          sync.Mutex
	registry    *registry.Registry
	nodes       []http.Handler
	link        linkState
	requests    int
	fullFetches int
	// sent counts the instances in all replies.
	sent int
}

// start replaces the cluster with an empty one.
func (r *remote) start(nodes int, gate *readiness.Gate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.registry, r.nodes = registry.New(registry.Options{}), nil
	for range nodes {
		r.nodes = append(r.nodes, eureka.NewHandler(eureka.Options{Registry: r.registry, Gate: gate, Regions: eureka.Regions{Own: "us"}}))
	}
}

func (r *remote) set(link linkState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.link = link
}

func (r *remote) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mu.Lock()
	if r.link == stalled {
		r.mu.Unlock()
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	defer r.mu.Unlock()
	if r.link == cut {
		return nil, errors.New("unreachable")
	}
	w := httptest.NewRecorder()
	r.requests++
	r.nodes[r.requests%len(r.nodes)].ServeHTTP(w, request)
	if strings.HasSuffix(request.URL.Path, "/apps/") {
		r.fullFetches++
	}
	r.sent += strings.Count(w.Body.String(), `"instanceId"`)
	return w.Result(), nil
}

func (r *remote) cost() (fullFetches, instances int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fullFetches, r.sent
}

func key(id int) registry.Key { return registry.NewKey("cart", fmt.Sprint(id)) }

func (r *remote) register(ids ...int) {
	for _, id := range ids {
		instance := &registry.Instance{Key: key(id), HostName: "127.0.0.1", IPAddr: "127.0.0.1", Status: registry.Up, DataCenter: registry.DataCenter{Name: "MyOwn"}}
		_ = r.registry.Register(context.Background(), instance, "", registry.Origin{}) // the registry has room
	}
}

func (r *remote) cancel(ids ...int) {
	for _, id := range ids {
		_ = r.registry.Cancel(context.Background(), key(id), registry.Origin{}) // the copy shows whether it worked
	}
}

type rig struct {
	*region.Region
	t       *testing.T
	started chan struct{}
}

func followAs(t *testing.T, own string, from *remote) rig {
	servers, err := client.NewAll([]string{"http://eu:secret@us.test"}, from)
	if err != nil {
		t.Fatal(err)
	}
	r := rig{region.New(region.Options{Name: "abroad", Own: own, Servers: servers}), t, make(chan struct{})}
	go r.Run(t.Context(), func() { close(r.started) })
	synctest.Wait()
	return r
}

func (r rig) after(span time.Duration, problem string, ids ...int) {
	r.t.Helper()
	time.Sleep(span)
	synctest.Wait()
	status := r.Status()
	missing := slices.ContainsFunc(ids, func(id int) bool { return r.Listed().Get(key(id)) == nil })
	if missing || status.Instances != len(ids) || !strings.Contains(status.Problem, problem) || problem == "" && status.Problem != "" ||
		strings.Contains(fmt.Sprint(status), "secret") {
		r.t.Fatalf("got %+v, want instances %v and the problem %q", status, ids, problem)
	}
}

func TestEachChangeCrossesOnceAndWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var us remote
		us.start(1, nil)
		us.register(1, 2, 3)
		r := followAs(t, "eu", &us)
		r.after(0, "", 1, 2, 3)
		us.register(4)
		us.cancel(1)
		r.after(500*time.Millisecond, "", 2, 3, 4)
		r.after(2*follow.DefaultReconcileInterval, "", 2, 3, 4)

		us.set(cut)
		us.cancel(2)
		r.after(2*lists.Retention, "unreachable", 2, 3, 4)
		if age := time.Since(r.Status().SyncedAt); age < 2*lists.Retention {
			t.Errorf("the copy is said to be %v old", age)
		}
		us.set(up)
		r.after(time.Second, "", 3, 4)
		if fullFetches, instances := us.cost(); fullFetches != 1 || instances != 6 {
			t.Errorf("that took %d full fetches and %d instances, want 1 and 6", fullFetches, instances)
		}
	})
}

func TestAFollowerThatIsTooFarBehindKeepsNothingThatHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var us remote
		us.start(1, nil)
		us.register(1, 2)
		r := followAs(t, "eu", &us)
		us.set(cut)
		us.cancel(1, 2)
		for range 20_000 {
			us.register(3)
		}
		us.register(4) // the hash is as it was
		r.after(2*lists.Retention, "unreachable", 1, 2)
		us.set(up)
		r.after(time.Second, "", 3, 4)
	})
}

func TestARegionThatRestartsEmptyIsBelievedOnlyOnceItIsSure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var us remote
		us.start(1, nil)
		us.register(1, 2, 3)
		r := followAs(t, "eu", &us)
		gate := &readiness.Gate{WarmUp: time.Hour, Loopback: true}
		source := gate.AddSource("loading")
		us.start(1, gate)
		r.after(time.Second, "503", 1, 2, 3)
		source.Unconfirmed(readiness.Doubt{Reason: "it is empty"})
		us.register(1)
		r.after(2*time.Second, "keeping 2", 1, 2, 3)
		if gate.State() != readiness.Provisional {
			t.Error("the follower was taken for a client of an earlier run")
		}
		source.Synced()
		r.after(time.Second, "", 1)
	})
}

func TestABalancerInFrontOfARegionCausesNoStormOfFetches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var us remote
		us.start(2, nil)
		us.register(1, 2)
		r := followAs(t, "eu", &us)
		for id := 3; id < 30; id++ {
			us.register(id)
			us.cancel(id - 2)
			r.after(time.Second, "", id-1, id)
		}
		if fullFetches, _ := us.cost(); fullFetches != 1 {
			t.Errorf("%d full fetches", fullFetches)
		}
	})
}

func TestARegionThatHangsHoldsUpTheStartBrieflyAndIsNeverCalledCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		us := remote{link: stalled}
		us.start(1, nil)
		us.register(1)
		r := followAs(t, "eu", &us)
		if r.after(time.Second, "waiting for a reply"); wait.Closed(r.started) {
			t.Error("the node did not wait for the first copy")
		}
		if r.after(time.Second, "waiting for a reply"); !wait.Closed(r.started) {
			t.Error("the node is still waiting")
		}
		us.set(up)
		r.after(time.Minute, "", 1)
		us.set(stalled)
		r.after(6*time.Second, "waiting for a reply", 1)
	})
}

func TestAURLThatLeadsBackToTheOwnRegionIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var us remote
		us.start(1, nil)
		us.register(1)
		followAs(t, "us", &us).after(0, "leads to a server of this region")
	})
}

func TestFallbackCanBeSwitchedOffAndSetsOfRegionsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var us remote
		us.start(1, nil)
		us.register(1)
		var regions eureka.Regions
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			regions.Remote = append(regions.Remote, eureka.RemoteRegion{Name: name, Part: lists.Part{Cache: lists.New()}})
		}
		regions.Remote = append(regions.Remote, followAs(t, "eu", &us).Listed())
		handler := eureka.NewHandler(eureka.Options{Registry: registry.New(registry.Options{}), Regions: regions})
		expect := func(path string, status, instances int) {
			t.Helper()
			w, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/eureka/"+path, nil)
			request.Header.Set("Accept", codec.JSON.ContentType())
			if handler.ServeHTTP(w, request); w.Code != status || strings.Count(w.Body.String(), `"instanceId"`) != instances {
				t.Errorf("%s: %d %s", path, w.Code, w.Body)
			}
		}
		expect("apps", http.StatusOK, 0)
		expect("apps/cart", http.StatusNotFound, 0)
		expect("apps/cart/1", http.StatusOK, 1)
		expect("apps/delta?regions=abroad", http.StatusOK, 1)
		for set := 1; set < 16; set++ {
			path := "apps?regions="
			for bit, name := range []string{"a", "b", "c", "d"} {
				if set&(1<<bit) != 0 {
					path += name + ","
				}
			}
			expect(path, http.StatusOK, 0)
		}
		expect("apps?regions=e", http.StatusServiceUnavailable, 0)
		expect("apps?regions=abroad", http.StatusOK, 1)
		time.Sleep(3 * lists.Retention)
		expect("apps?regions=e", http.StatusOK, 0)
		expect("apps?regions=abroad", http.StatusOK, 1)
	})
}

func TestOnlyACopyOfARemoteInstanceIsTakenForOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		us := &remote{}
		us.start(1, nil)
		us.register(1)
		r := followAs(t, "eu", us)
		r.after(time.Second, "", 1)
		all, sent := region.Regions{r.Region}, *r.Listed().Get(key(1)).Instance
		if !all.Hold(&sent) {
			t.Error("a copy is not recognised")
		}
		if sent.LastDirty++; all.Hold(&sent) {
			t.Error("a local instance with the same id and address is taken for a copy")
		}
	})
}
