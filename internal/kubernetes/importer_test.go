package kubernetes

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

func TestOnlyReadyPodsAreUp(t *testing.T) {
	simulate(t, func(s *scene) {
		const down = "ORDERS/a.orders.shop 127.0.0.1:8080 DOWN"
		for _, spoil := range []func(*endpoint){
			func(e *endpoint) { e.Conditions.Ready = new(false) },
			func(e *endpoint) { e.Conditions.Ready, e.Conditions.Serving = new(true), new(false) },
			func(e *endpoint) { e.Conditions.Ready, e.Conditions.Terminating = new(true), true },
		} {
			e := podAt("a", "127.0.0.1")
			spoil(&e)
			s.putSlice("orders", "orders-1", e)
			s.expect(down)
		}
		s.putSlice("orders", "orders-2", podAt("a", "127.0.0.1"), podAt("b", "127.0.0.2"))
		s.expect(podA, "ORDERS/b.orders.shop 127.0.0.2:8080 DOWN")
		s.putPod("b", "v2")
		a := s.putPod("a", "v1")
		a.DeletionTimestamp = new(metav1.Now())
		s.send("pods", "MODIFIED", a)
		s.expect(down, "ORDERS/b.orders.shop 127.0.0.2:8080 UP")
		if b := s.opts.Registry.Get(registry.NewKey("orders", "b.orders.shop")); b.Zone() != "a" || b.Metadata.Get("version") != "v2" {
			s.t.Errorf("metadata = %s", b.Metadata)
		} else if !IsImported(b.Instance) || IsImported(&registry.Instance{Key: registry.NewKey("orders", "own"), Metadata: b.Metadata}) {
			s.t.Error("a pod is not told from a registration that has its labels")
		}
	})
}

func TestTheConfigSaysWhoMayServeAName(t *testing.T) {
	simulate(t, func(s *scene) {
		s.Configure(config.Namespaces{"shop": {Names: []string{"Ord*"}}})
		s.putService("thief", "import", "true", "name", "payments")
		s.putSlice("thief", "thief-1", podAt("a", "127.0.0.1"))
		s.expect(podA)
		s.expectProblem(0, "shop/thief: its namespace may not serve payments")

		s.putService("thief")
		s.putService("orders")
		portless := s.putService("outside")
		portless.Spec.Ports = nil
		s.send("services", "MODIFIED", portless)
		s.expect()
		s.Configure(config.Namespaces{"shop": {Names: []string{"o*"}, Import: config.ImportAll}})
		s.expect(podA)
		s.expectProblem(0, "")

		s.endWatches("", refuse)
		s.Configure(config.Namespaces{"shop": {Names: []string{"other"}, Import: config.ImportAll}})
		s.expect()
		s.endWatches("", nil)
		s.Configure(config.Namespaces{"shop": {Names: []string{"orders"}, Import: config.ImportAll}})
		s.expect(podA)
		s.Configure(config.Namespaces{})
		s.expect()
	})
}

func TestWhatAFleetPublishesIsNotImported(t *testing.T) {
	simulate(t, func(s *scene) {
		s.Configure(config.Namespaces{"shop": {Names: []string{"*"}, Import: config.ImportAll}})
		s.send("services", "ADDED", publishedService("billing", "another", 80))
		s.putSlice("billing", "billing-1", podAt("a", "127.0.0.1"))
		left := s.putSlice("orders", "orders-2")
		left.Labels[sliceManagerLabel], left.Labels[ownerLabel] = manager, "rollcall"
		left.Endpoints = []endpoint{{Addresses: []string{"127.0.0.2"}}}
		s.send("endpointslices", "MODIFIED", left)
		s.expect(podA)
		if imported := s.Status().Services; imported != 1 {
			s.t.Errorf("%d Services are imported", imported)
		}
	})
}

func TestAWrongAnnotationEmptiesNothing(t *testing.T) {
	simulate(t, func(s *scene) {
		for _, wrong := range [][2]string{{"import", "yes"}, {"port", "web"}, {"name", "a b"}, {"address", "nodes"}} {
			s.putService("orders", "import", "True", wrong[0], wrong[1])
			s.expect(podA)
			s.expectProblem(0, annotationPrefix+wrong[0])
		}
		s.putService("orders", "import", "true", "port", "9090", "name", "Order_Book")
		s.expect("ORDER_BOOK/a.orders.shop 127.0.0.1:9090 UP")
		s.expectProblem(0, "")
	})
}

func TestALoadBalancerStandsForPods(t *testing.T) {
	simulate(t, func(s *scene) {
		orders := s.putService("orders", "import", "true", "address", "load-balancer")
		s.expectProblem(0, "no load balancer address")
		orders.Status.LoadBalancer.Ingress = []struct{ IP, Hostname string }{{IP: "127.0.0.9"}}
		s.send("services", "MODIFIED", orders)
		s.expect("ORDERS/127.0.0.9.orders.shop 127.0.0.9:80 UP")
		s.putSlice("orders", "orders-1")
		s.expect("ORDERS/127.0.0.9.orders.shop 127.0.0.9:80 DOWN")
	})
}

func TestATroubledAPIServerEmptiesNothing(t *testing.T) {
	simulate(t, func(s *scene) {
		stop := s.opts.Registry.Follow(nil, func(e registry.Event) { s.t.Errorf("%s was %s", e.Key, e.Kind) })
		for problem, trouble := range map[string]func(){
			"connection refused": func() { s.endWatches("", refuse) },
			"took over":          func() { s.endWatches(`{"type": "ERROR", "object": {"code": 410}}`, hang) },
			"cannot follow":      func() { s.endWatches(`{"type": "MODIFIED", "obj`, refuse) },
		} {
			trouble()
			s.expectProblem(time.Hour, problem)
			s.endWatches("", nil)
			s.expectProblem(listTimeout+2*lastRelistPause, "")
		}
		stop()

		s.endWatches("", refuse)
		s.putSlice("orders", "orders-1")
		s.expectProblem(time.Minute, "connection refused")
		s.endWatches("", nil)
		s.expectProblem(2*lastRelistPause, "")
		s.expect()
	})
}

func TestAWipedClusterGetsTimeToRecover(t *testing.T) {
	simulate(t, func(s *scene) {
		s.endWatches("", refuse)
		s.expectProblem(time.Minute, "connection refused")
		s.objects, s.version = newFakeAPI().objects, 1
		s.endWatches("", nil)
		s.expectProblem(time.Minute, "history has gone back")
		s.expect(podA)
		s.expectProblem(distrustFor, "")
		s.expect()
	})
}

func TestTheLastViewStandsInUntilTheAPIServerAnswers(t *testing.T) {
	simulate(t, func(s *scene) {
		view := s.LastView()
		s.endWatches("", refuse)
		s.Bridge = s.bridge(anyName)
		go s.Run(s.t.Context())
		if err := s.Recall(view); err != nil {
			s.t.Fatal(err)
		}
		s.expect(podA)
		s.send("services", "DELETED", s.putService("orders"))
		s.send("endpointslices", "DELETED", s.putSlice("orders", "orders-1"))
		s.endWatches("", nil)
		s.expectProblem(time.Minute, "")
		if err := s.Recall(view); err != nil {
			s.t.Fatal(err)
		}
		s.expect()
	})
}

func TestChangesOneByOneListWhatAFreshStartDoes(t *testing.T) {
	random := seed.Rand(0)
	simulate(t, func(s *scene) {
		s.putService("cart", "import", "true")
		pick := func(names ...string) string { return names[random.IntN(len(names))] }
		for range 100 {
			var endpoints []endpoint
			for range random.IntN(4) {
				e := podAt(pick("a", "b", "c", ""), pick("127.0.0.1", "127.0.0.2"))
				e.Conditions.Terminating = random.IntN(3) == 0
				endpoints = append(endpoints, e)
			}
			slice := s.putSlice(pick("orders", "cart"), pick("x", "y", "z"), endpoints...)
			switch pod := s.putPod(pick("a", "b", "c"), pick("v1", "v2")); random.IntN(4) {
			case 0:
				s.send("pods", "DELETED", pod)
			case 1:
				s.send("endpointslices", "DELETED", slice)
			}
			synctest.Wait()
			fresh := s.bridge(nil)
			ctx, stop := context.WithCancel(s.t.Context())
			go fresh.Run(ctx)
			synctest.Wait()
			stop()
			s.fakeAPI.mu.Lock()
			for kind, watches := range s.watches {
				s.watches[kind] = watches[:1] // nothing reads the others now
			}
			s.fakeAPI.mu.Unlock()
			s.expect(listedBy(fresh)...)
			if !bytes.Equal(s.LastView(), fresh.LastView()) {
				s.t.Fatal("the saved views differ")
			}
		}
	})
}

// BenchmarkReadiness times one pod's change in a single Service of each size, from the watch to the registry.
func BenchmarkReadiness(b *testing.B) {
	for _, size := range []int{100, 10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			api := newFakeAPI()
			api.putService("orders", "import", "true")
			var slice *endpointSlice
			for first := 0; first < size; first += 100 {
				endpoints := make([]endpoint, 100)
				for i := range endpoints {
					n := first + i
					endpoints[i] = podAt(api.putPod(fmt.Sprint("pod-", n), "v1").Name, fmt.Sprintf("127.%d.%d.%d", n>>16, n>>8&255, n&255))
				}
				slice = api.putSlice("orders", fmt.Sprint("orders-", first), endpoints...)
			}
			bridge, changed := api.bridge(anyName), make(chan struct{}, 1)
			go bridge.Run(b.Context())
			bridge.AwaitLoad(b.Context())
			bridge.opts.Registry.Follow(nil, func(registry.Event) { wait.Wake(changed) })
			for b.Loop() {
				slice.Endpoints[0].Conditions.Terminating = !slice.Endpoints[0].Conditions.Terminating
				api.send("endpointslices", "MODIFIED", slice)
				<-changed
			}
		})
	}
}
