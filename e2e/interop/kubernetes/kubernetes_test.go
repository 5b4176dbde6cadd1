//go:build interop && linux

// Package kubernetes installs the Helm chart on a real API server, and follows services between VMs and pods.
// EndpointSlices refuse loopback addresses, so it runs in a network namespace of its own.
package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

const inside = "KUBERNETES_TEST_IN_NAMESPACE"

var imported = map[string]string{"rollcall/import": "true"}

func TestKubernetes(t *testing.T) {
	if os.Getenv(inside) == "" {
		runInNamespaces(t)
		return
	}
	// The mounts are this process's own: a pod's token goes in /var/run.
	command(t, "ip link set lo up", "ip route add local 10.9.0.0/16 dev lo", "mount -t tmpfs tmpfs /var/run")
	r := install(t, startCluster(t))
	caller := programs.NewSpringService(t, programs.SpringOptions{Name: "checkout", EurekaURL: r.nodes[0].EurekaURL()})
	caller.Launch()
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{r.nodes[1].XDSAddr}})
	caller.WaitReady()

	// The steps share one cluster, and each leaves what the next needs.
	for _, step := range []struct {
		name string
		run  func(*testing.T, *release)
	}{
		{"a service moves from VMs to pods", func(t *testing.T, r *release) { move(t, r, envoy, caller) }},
		{"pods are drained, and count once", podsAsInstances},
		{"services are published", publish},
		{"a namespace leaves the config", withdraw},
		{"the roles allow no more", rolesAllowNoMore},
		{"a node outside the cluster", nodeOutsideTheCluster},
		{"the chart takes other values", otherValues},
		{"a frozen API server empties nothing", func(t *testing.T, r *release) { freeze(t, r, envoy) }},
	} {
		started := time.Now()
		step.run(t, r)
		t.Logf("%s: %v", step.name, time.Since(started).Round(time.Millisecond))
	}
}

// runInNamespaces first installs what the test needs, since nothing can be fetched from inside.
func runInNamespaces(t *testing.T) {
	self, err := os.Executable()
	harness.Must(t, err)
	program(t, "helm")
	harness.EtcdBinary(t)
	programs.NewSpringService(t, programs.SpringOptions{})
	child := harness.Start(t, harness.Command{
		Path: "unshare", Args: []string{"--map-root-user", "--net", "--mount", self, "-test.v"},
		Env: []string{inside + "=1", "ROLLCALL_BIN=" + harness.Binary(t), "ENVOY=" + harness.EnvoyBinary(t), "KUBECONFIG=" + os.DevNull},
	})
	harness.Within(t, 10*harness.Patience, func() error {
		if child.Running() {
			return errors.New("the test is still running")
		}
		return nil
	})
	t.Log(child.Log())
	if code := child.Wait(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
}

func command(t *testing.T, lines ...string) {
	t.Helper()
	for _, line := range lines {
		words := strings.Fields(line)
		harness.Expect(t, harness.Run(t, harness.Command{Path: words[0], Args: words[1:]}), 0)
	}
}

func move(t *testing.T, r *release, envoy *harness.Envoy, caller *programs.SpringService) {
	vm := serve(t, "vm", "10.9.1.1")
	lease := r.nodes[0].Eureka().Register(harness.Instance{App: "orders", Addr: vm.Addr, Metadata: map[string]string{"version": "v1"}})
	envoy.WaitRoute("orders")
	spring, proxied := caller.Call(programs.RestTemplate, "orders", "/"), envoy.Request("orders", "/")
	harness.Eventually(t, func() error { return spring.Send().OK() })
	loads := map[string]*harness.Load{"Spring": harness.StartLoad(t, spring), "Envoy": harness.StartLoad(t, proxied)}
	// Spring's balancer has a cache of its own, so only its calls show that it has moved.
	reach := func(request harness.Request, names ...string) {
		t.Helper()
		harness.Eventually(t, func() error {
			var answered []string
			for range 40 {
				reply := request.Send()
				harness.Must(t, reply.OK())
				answered = append(answered, strings.TrimSpace(reply.Body))
			}
			if slices.Sort(answered); !slices.Equal(slices.Compact(slices.Clone(answered)), names) {
				return fmt.Errorf("calls were answered by %q, want %q", answered, names)
			}
			return nil
		})
	}

	r.addService("shop", "orders", imported)
	first, second := r.addPod("shop", "orders", "pod-1", "10.9.2.1"), r.addPod("shop", "orders", "pod-2", "10.9.2.2")
	reach(spring, "pod-1", "pod-2", "vm")
	envoy.WaitHosts("orders", vm.Addr, first.Addr, second.Addr)
	reach(proxied, "vm")
	r.upgrade("billing: 80, taken: 80", 50)
	reach(proxied, "pod-1", "pod-2", "vm")

	lease.Cancel()
	reach(spring, "pod-1", "pod-2")
	reach(proxied, "pod-1", "pod-2")
	vm.Close()

	first.setReady("False")
	reach(proxied, "pod-2")
	first.setReady("True")
	reach(proxied, "pod-1", "pod-2")
	r.must(http.MethodDelete, second.path, "")
	reach(proxied, "pod-1")
	harness.Eventually(t, func() error { return caller.Sees("orders", first.Addr) })
	reach(spring, "pod-1")
	second.Close()
	loads["Spring"].Next(30)

	for name, load := range loads {
		calls := load.Stop()
		harness.Must(t, calls.OK())
		t.Logf("%s made %d calls", name, len(calls))
	}
	discovered, err := caller.Discover("orders")
	if harness.Must(t, err); discovered[0].Metadata["zone"] != "east" || discovered[0].Metadata["version"] != "v2" {
		t.Errorf("Spring sees %+v", discovered)
	}
	caller.Kill()
	resolver := net.Resolver{PreferGo: true, Dial: func(_ context.Context, network, _ string) (net.Conn, error) { return net.Dial(network, "10.9.0.10:53") }}
	if ips, err := resolver.LookupHost(t.Context(), "orders.rollcall.internal."); !slices.Equal(ips, []string{"10.9.2.1"}) {
		t.Errorf("DNS answers %v, %v", ips, err)
	}
}

// lists waits until every node lists exactly some instances of an app, each as its id and status.
func (r *release) lists(app string, want ...string) {
	r.t.Helper()
	for _, node := range r.nodes {
		harness.Eventually(r.t, func() error {
			instances, err := node.Eureka().Instances()
			var got []string
			for id, instance := range instances {
				if strings.EqualFold(instance.App, app) {
					got = append(got, id+" "+instance.Status)
				}
			}
			if slices.Sort(got); err == nil && !slices.Equal(got, want) {
				err = fmt.Errorf("%s lists %q, want %q", node.URL, got, want)
			}
			return err
		})
	}
}

func podsAsInstances(t *testing.T, r *release) {
	const id = "cart-1.cart-api.shop"
	node := r.nodes[0]
	r.addService("shop", "cart-api", imported)
	cart := r.addPod("shop", "cart-api", "cart-1", "10.9.2.3")
	r.lists("cart-api", id+" UP")
	harness.Must(t, says(t, node, "evict CART-API/"+id, "is imported, not registered"))
	harness.Succeed(t, "drain", "CART-API/"+id, "--server", node.URL)
	r.lists("cart-api", id+" OUT_OF_SERVICE")

	lease := node.Eureka().Register(harness.Instance{App: "cart-api", ID: "own", Addr: cart.Addr})
	r.lists("cart-api", "own OUT_OF_SERVICE")
	lease.RemoveOverride()
	r.lists("cart-api", "own UP")
	cart.setReady("False")
	r.lists("cart-api", "own DOWN")
	cart.setReady("True")
	lease.Cancel()
	r.lists("cart-api", id+" UP")

	r.must(http.MethodPatch, core("shop", "services/cart-api"), `{"metadata": {"annotations": {"rollcall/address": "load-balancer"}}, "spec": {"type": "LoadBalancer"}}`)
	r.must(http.MethodPatch, core("shop", "services/cart-api/status"), `{"status": {"loadBalancer": {"ingress": [{"ip": "10.9.3.1"}]}}}`)
	r.lists("cart-api", "10.9.3.1.cart-api.shop UP")

	r.addService("shop", "thief", map[string]string{"rollcall/import": "true", "rollcall/name": "billing"})
	r.addPod("shop", "thief", "thief-1", "10.9.2.4")
	harness.Eventually(t, func() error { return says(t, node, "status", "shop/thief: its namespace may not serve billing") })
	r.lists("billing")
}

// published returns the addresses in a Service's slices, and the slices' versions.
func (r *release) published(service string) (addrs, versions []string) {
	var list struct {
		Items []struct {
			Metadata  struct{ ResourceVersion string }
			Ports     []struct{ Port int }
			Endpoints []struct{ Addresses []string }
		}
	}
	harness.Must(r.t, r.get(slicesIn("front")+"?labelSelector=kubernetes.io/service-name="+service).JSON(&list))
	for _, slice := range list.Items {
		versions = append(versions, slice.Metadata.ResourceVersion)
		for _, e := range slice.Endpoints {
			addrs = append(addrs, fmt.Sprint(e.Addresses[0], ":", slice.Ports[0].Port))
		}
	}
	slices.Sort(addrs)
	return addrs, versions
}

func (r *release) publishes(service string, want ...string) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		if got, _ := r.published(service); !slices.Equal(got, want) {
			return fmt.Errorf("the slices of %s have %q, want %q", service, got, want)
		}
		return nil
	})
}

func publish(t *testing.T, r *release) {
	register := func(app, addr string) *harness.Lease {
		return harness.NewEureka(t, r.nodes[0].EurekaURL(), r.nodes[1].EurekaURL()).Register(harness.Instance{App: app, Addr: addr})
	}
	first := register("billing", "10.9.1.2:8080")
	register("billing", "10.9.1.3:8081")
	register("taken", "10.9.1.4:8080")
	r.publishes("billing", "10.9.1.2:8080", "10.9.1.3:8081")
	r.publishes("taken", "10.9.1.4:8080")
	_, before := r.published("billing")

	// A team takes a Service over by giving it a selector.
	taken := r.must(http.MethodPatch, core("front", "services/taken"), `{"spec": {"selector": {"app": "taken"}}}`)
	r.publishes("taken")
	harness.Eventually(t, func() error { return says(t, r.nodes[1], "status", "front/taken: a Service with that name exists") })
	if _, after := r.published("billing"); !slices.Equal(before, after) {
		t.Errorf("slices were rewritten with no change, from versions %q to %q", before, after)
	}

	first.Override("OUT_OF_SERVICE")
	r.publishes("billing", "10.9.1.3:8081")
	r.must(http.MethodDelete, slicesIn("front")+"?labelSelector=kubernetes.io/service-name=billing", "")
	r.publishes("billing", "10.9.1.3:8081")

	var lease struct {
		Spec struct{ HolderIdentity string }
	}
	harness.Must(t, r.get("/apis/coordination.k8s.io/v1/namespaces/front/leases/rollcall-publisher").JSON(&lease))
	leader := r.nodes[slices.Index([]string{"rollcall-0", "rollcall-1"}, lease.Spec.HolderIdentity)]
	leader.Stop()
	first.RemoveOverride()
	r.publishes("billing", "10.9.1.2:8080", "10.9.1.3:8081")
	leader.Start()

	r.upgrade("", 50)
	r.publishes("billing")
	harness.Eventually(t, func() error { return r.get(core("front", "services/billing")).HasStatus(http.StatusNotFound) })
	if now := r.get(core("front", "services/taken")); now.Body != taken.Body {
		t.Errorf("another's Service was %s and is %s", taken.Body, now.Body)
	}
}

func withdraw(t *testing.T, r *release) {
	node := harness.NewServer(t, "--kubernetes", "--kubeconfig", r.kubeconfig, "--kubernetes-owner=second")
	node.WriteConfig("namespaces: {front: {publish: {ledger: 80}}}").Start()
	node.Eureka().Register(harness.Instance{App: "ledger", Addr: "10.9.1.5:8080"})
	r.publishes("ledger", "10.9.1.5:8080")
	node.WriteConfig("namespaces: {other: {names: [search]}}")
	r.publishes("ledger")
	harness.Must(t, r.get(core("front", "services/ledger")).HasStatus(http.StatusNotFound))
	harness.Eventually(t, func() error { return says(t, node, "status", "from 1 namespace") })
	node.Stop()
}

func freeze(t *testing.T, r *release, envoy *harness.Envoy) {
	load := harness.StartLoad(t, envoy.Request("orders", "/"))
	r.Freeze()
	r.nodes[1].Stop()
	r.nodes[1].Start()
	for _, node := range r.nodes {
		harness.Eventually(t, func() error { return says(t, node, "status", "kubernetes stale cannot follow namespace") })
	}
	r.lists("orders", "pod-1.orders.shop UP", "pod-2.orders.shop DOWN")
	r.Resume()
	r.must(http.MethodDelete, core("shop", "pods/pod-2?gracePeriodSeconds=0"), "")
	r.lists("orders", "pod-1.orders.shop UP")
	harness.Must(t, load.Stop().OK())
}
