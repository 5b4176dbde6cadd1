package mirror_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/backend/mirror"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

var asJSON = codec.Style{Format: codec.JSON}

// upstream is a Eureka cluster in memory, whose lists a test sets as it likes.
type upstream struct {
	sync.Mutex
	live  map[string]codec.Item
	delta []codec.Item
	// cachedFull, if set, is served in place of live.
	cachedFull  []codec.Item
	noDeltas    bool
	down        map[string]bool
	fullFetches atomic.Int32
	writes      []string
	// writeStatus, if set, answers writes in place of 404.
	writeStatus int
}

const upstreamIP = "198.51.100.1"

// upstreamConn only has an address.
type upstreamConn struct{ net.Conn }

func (upstreamConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(upstreamIP), Port: 80} }

func item(id int, action codec.Action) codec.Item {
	instance := &registry.Instance{Key: key(id), HostName: "127.0.0.1", IPAddr: "127.0.0.1", Status: registry.Up, LastDirty: 1}
	return codec.Item{Entry: &registry.Entry{Instance: instance, Status: registry.Up}, Action: action}
}

func key(id int) registry.Key { return registry.NewKey("cart", fmt.Sprint(id)) }

func (u *upstream) change(items ...codec.Item) {
	for _, it := range items {
		if u.live[it.ID] = it; it.Action == codec.Deleted {
			delete(u.live, it.ID)
		}
	}
	u.delta = append(u.delta, items...)
}

func (u *upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	u.Lock()
	defer u.Unlock()
	if u.down[r.URL.Host] {
		return nil, errors.New("unreachable")
	}
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
		trace.GotConn(httptrace.GotConnInfo{Conn: upstreamConn{}})
	}
	counts := map[registry.Status]int{}
	for _, it := range u.live {
		counts[it.Status]++
	}
	w, header := httptest.NewRecorder(), codec.Header{Hash: lists.Hash(counts)}
	switch {
	case r.Method != http.MethodGet:
		user, _, _ := r.BasicAuth()
		u.writes = append(u.writes, fmt.Sprint(user, " ", r.Method, " ", r.URL))
		w.WriteHeader(cmp.Or(u.writeStatus, http.StatusNotFound))
		_, _ = io.WriteString(w, "an error page")
	case r.URL.Path == "/eureka/apps/":
		u.fullFetches.Add(1)
		full := u.cachedFull
		if full == nil {
			full = slices.Collect(maps.Values(u.live))
		}
		_, _ = w.Write(asJSON.AppendList(nil, header, full))
	case u.noDeltas:
		w.WriteHeader(http.StatusForbidden)
	default:
		_, _ = w.Write(asJSON.AppendList(nil, header, u.delta))
	}
	return w.Result(), nil
}

type rig struct {
	*mirror.Mirror
	t        *testing.T
	upstream *upstream
	registry *registry.Registry
	gate     readiness.Gate
	logs     *observer.ObservedLogs
}

// withMirror runs a test on a mirror of twenty instances.
func withMirror(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, upstream: &upstream{live: map[string]codec.Item{}}, registry: registry.New(registry.Options{NoLeases: true})}
		for id := range 20 {
			r.upstream.live[key(id).ID] = item(id, codec.Added)
		}
		servers, err := client.NewAll([]string{"http://mirror:secret@one", "http://mirror:secret@two"}, r.upstream)
		if err != nil {
			t.Fatal(err)
		}
		core, logs := observer.New(zap.WarnLevel)
		r.Mirror, r.logs = mirror.New(mirror.Options{Servers: servers, Log: zap.New(core)}), logs
		r.Attach(r.registry, &r.gate)
		if r.gate.Ready() {
			t.Fatal("the mirror serves before it has a copy")
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() { _ = r.Run(ctx) }() // it has no error
		if err := r.gate.Wait(ctx); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		test(t, r)
	})
}

// after changes the server, lets time pass, and checks how many instances the mirror then has.
func (r *rig) after(period time.Duration, want int, change func(*upstream)) {
	r.t.Helper()
	if change != nil {
		r.upstream.Lock()
		change(r.upstream)
		r.upstream.Unlock()
	}
	time.Sleep(period)
	synctest.Wait()
	if got := r.registry.Len(); got != want {
		r.t.Fatalf("the mirror has %d instances, want %d", got, want)
	}
}

func restart(u *upstream) { u.live, u.delta = map[string]codec.Item{}, nil }

func TestDeltasAreEnoughAndRepeatsChangeNothing(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		events := 0
		r.registry.Follow(nil, func(registry.Event) { events++ })
		drained := item(1, codec.Modified)
		drained.Status, drained.Override = registry.OutOfService, registry.OutOfService
		r.after(time.Second, 21, func(u *upstream) { u.change(item(20, codec.Added), drained) })
		r.after(time.Second, 11, func(u *upstream) {
			for id := range 10 {
				u.change(item(10+id, codec.Deleted))
			}
		})
		if r.upstream.fullFetches.Load() != 1 {
			t.Errorf("%d full fetches, want 1", r.upstream.fullFetches.Load())
		}
		r.after(3*time.Minute, 11, nil)
		if entry := r.registry.Get(key(1)); events != 12 || entry.Override != registry.OutOfService || !entry.StatusMasked {
			t.Errorf("%d events, want 12; the drained instance is %+v", events, entry)
		}
	})
}

func TestAMissedChangeShowsInTheHashAndASwapAtTheNextReconciliation(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		r.after(time.Second, 19, func(u *upstream) { delete(u.live, "0") })
		r.after(mirror.DefaultReconcileInterval, 19, func(u *upstream) {
			delete(u.live, "1")
			u.live["20"] = item(20, codec.Added)
		})
		if r.registry.Get(key(1)) != nil || r.registry.Get(key(20)) == nil {
			t.Error("the swap was missed")
		}
	})
}

func TestAnOlderFullListUndoesNoDelta(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		r.after(time.Second, 22, func(u *upstream) {
			u.cachedFull = slices.Collect(maps.Values(u.live))
			u.change(item(20, codec.Added), item(21, codec.Added))
		})
		r.registry.Follow(nil, func(event registry.Event) { t.Errorf("%s was %s", event.Key, event.Kind) })
		r.after(2*mirror.DefaultReconcileInterval, 22, nil)
	})
}

func TestInstancesThatVanishTogetherAreKeptForFifteenMinutes(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		r.after(14*time.Minute, 20, restart)
		if problem := r.Status().Problem; !strings.Contains(problem, "keeping 20") {
			t.Errorf("the status says %q", problem)
		}
		r.after(time.Second, 19, func(u *upstream) { u.change(item(0, codec.Deleted)) })
		if err := r.Cancel(t.Context(), key(1), registry.Origin{}); err != nil {
			t.Fatal(err)
		}
		r.after(time.Second, 18, func(u *upstream) { u.change(item(2, codec.Added)) })
		r.after(time.Minute, 1, nil)
	})
}

func TestAStragglerGoesSoonerOnceTheRestAreBack(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		r.after(time.Second, 20, restart)
		r.after(2*time.Minute, 20, func(u *upstream) {
			for id := range 19 {
				u.change(item(id, codec.Added))
			}
		})
		r.after(2*time.Minute, 19, nil)
	})
}

func TestAnotherServerIsTriedAndTheLastViewOutlivesBoth(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		r.after(time.Second, 21, func(u *upstream) {
			u.down = map[string]bool{"one": true}
			u.change(item(20, codec.Added))
		})
		if status := r.Status(); status.Problem != "" || status.Members[0].Problem == "" {
			t.Errorf("with one server down the status is %+v", status)
		}
		r.after(20*time.Minute, 21, func(u *upstream) { u.down["two"] = true })
		if status := r.Status(); status.Problem == "" || strings.Contains(status.Problem, "secret") || time.Since(status.SyncedAt) < 20*time.Minute ||
			!r.gate.Ready() {
			t.Errorf("with both down the status is %+v", status)
		}
	})
}

func TestAServerWithoutDeltasIsFetchedInFull(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		r.after(time.Second, 21, func(u *upstream) {
			u.noDeltas = true
			u.change(item(20, codec.Added))
		})
	})
}

func TestAnUnreadableInstanceHidesNoOtherAndCausesNoStormOfFetches(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		broken := item(99, codec.Added)
		broken.IPAddr = ""
		r.after(time.Second, 20, func(u *upstream) { u.change(broken) })
		for id := range 5 {
			r.after(time.Second, 21+id, func(u *upstream) { u.change(item(20+id, codec.Added)) })
		}
		if r.upstream.fullFetches.Load() != 2 {
			t.Errorf("%d full fetches, want 2", r.upstream.fullFetches.Load())
		}
	})
}

func TestEveryCopiedInstanceCountsAsRegisteredFromTheServer(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		r.after(time.Second, 21, func(u *upstream) { u.change(item(20, codec.Added)) })
		r.after(mirror.DefaultReconcileInterval, 22, func(u *upstream) { u.live[key(21).ID] = item(21, codec.Added) })
		for _, entry := range r.registry.Entries() {
			if entry.Registrant != upstreamIP {
				t.Errorf("%s is from %q, want the server's address", entry.Key, entry.Registrant)
			}
		}
	})
}

func TestDrainingAKeptInstanceSaysWhyItFails(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		r.after(time.Minute, 20, restart)
		drain := func(id int) error {
			return r.SetOverride(t.Context(), key(id), registry.OutOfService, registry.Origin{})
		}
		if err := drain(1); err == nil || !strings.Contains(err.Error(), "only this mirror keeps it") {
			t.Errorf("draining a kept instance: %v", err)
		}
		if err := drain(99); !errors.Is(err, registry.ErrNotFound) {
			t.Errorf("draining an unknown instance: %v", err)
		}
	})
}

func TestWritesArePassedOnWithTheMirrorsCredentials(t *testing.T) {
	withMirror(t, func(t *testing.T, r *rig) {
		handler := eureka.NewHandler(eureka.Options{Registry: r.registry, Forward: r.Forward})
		expect := func(want int, method, path, body string) {
			t.Helper()
			request, w := httptest.NewRequest(method, "/eureka/apps/"+path, strings.NewReader(body)), httptest.NewRecorder()
			request.Header.Set("Content-Type", "application/json")
			request.SetBasicAuth("caller", "theirs")
			if handler.ServeHTTP(w, request); w.Code != want || want == http.StatusNotFound && w.Body.Len() > 0 {
				t.Errorf("%s %s: status %d, %q; want %d", method, path, w.Code, w.Body, want)
			}
		}
		r.after(0, 20, func(u *upstream) { u.down = map[string]bool{"one": true} })
		expect(http.StatusNotFound, "PUT", "CART/a%20b?lastDirtyTimestamp=5", "")
		for _, path := range []string{"CART/../PAYMENTS/1", "CART/%2e%2e/PAYMENTS/1", "CART/..;/PAYMENTS/1", "PAYMENTS;CART/1"} {
			expect(http.StatusBadRequest, "DELETE", path, "")
		}
		if want := []string{"mirror PUT http://two/eureka/apps/CART/a%20b?lastDirtyTimestamp=5"}; !slices.Equal(r.upstream.writes, want) {
			t.Errorf("the server got %q, want %q", r.upstream.writes, want)
		}

		// Otherwise a remote caller could pass off a loopback address as the mirrored server's.
		expect(http.StatusNotFound, "POST", "CART", string(asJSON.AppendInstance(nil, item(20, codec.Added))))
		r.after(time.Second, 21, func(u *upstream) { u.change(item(20, codec.Added)) })
		if from := r.registry.Get(key(20)).Registrant; from != "192.0.2.1" {
			t.Errorf("the instance is from %q, want its caller's address", from)
		}

		for _, refusal := range []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusFound} {
			r.after(0, 21, func(u *upstream) { u.writeStatus = refusal })
			expect(http.StatusBadGateway, "PUT", "CART/1", "")
		}
		r.after(0, 21, func(u *upstream) { u.writeStatus, u.down["two"] = 0, true })
		expect(http.StatusBadGateway, "PUT", "CART/1", "")
		if logged := r.logs.FilterMessageSnippet("did not take the write").Len(); logged != 1 {
			t.Errorf("a burst of failed writes was logged %d times, want once", logged)
		}
	})
}
