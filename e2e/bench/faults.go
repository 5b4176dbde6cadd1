//go:build interop && linux

package main

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

//go:embed istio.yaml
var istioDefaults string

const (
	slowCall = 400 * time.Millisecond
	giveUp   = 3 * time.Second
)

// fault starts a healthy backend. It returns the way to make it go bad, and the way to free the callers afterwards.
type fault struct {
	name  string
	start func(*harness.Backend) (strike, end func())
	// bodyMiB makes each call an upload, which the Spring callers cannot send.
	bodyMiB int
}

var faults = []fault{
	{name: "Refuses connections", start: refusing},
	{name: "Refuses connections; uploads of 2 MiB", start: refusing, bodyMiB: 2},
	{name: "Frozen", start: func(b *harness.Backend) (strike, end func()) {
		process := b.Spawn()
		return process.Freeze, func() { process.Kill() }
	}},
	{name: "Answers 500", start: answering(func(w http.ResponseWriter) { w.WriteHeader(http.StatusInternalServerError) })},
	{name: "Answers 503", start: answering(func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) })},
	{name: "Takes 500 ms", start: answering(func(http.ResponseWriter) { time.Sleep(500 * time.Millisecond) })},
	{name: "Its machine vanishes", start: func(b *harness.Backend) (strike, end func()) { return b.Serve(nil).Vanish, b.Close }},
}

func refusing(b *harness.Backend) (strike, end func()) { return b.Serve(readsBody).Close, b.Close }

var readsBody = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // a broken upload fails at its caller
	fmt.Fprint(w, "ok")
})

func answering(bad func(http.ResponseWriter)) func(*harness.Backend) (strike, end func()) {
	return func(b *harness.Backend) (strike, end func()) {
		var struck atomic.Bool
		b.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if struck.Load() {
				bad(w)
			}
			readsBody(w, r)
		}))
		return func() { struck.Store(true) }, b.Close
	}
}

// balancer is one way of calling a service.
type balancer struct {
	name    string
	request harness.Request
	bad     float64
}

// faults has all balancers call the same three instances at the same time. Each fault gets a new service.
func (b *bench) faults() {
	server := harness.StartServer(b)
	sidecar := harness.StartEnvoy(b, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})
	springs := map[string]*programs.SpringService{}
	if b.java {
		for name, release := range map[string]programs.Release{"Spring Cloud LoadBalancer": programs.Spring2026, "Ribbon": programs.Hoxton} {
			springs[name] = programs.StartSpringService(b, programs.SpringOptions{Name: "caller", EurekaURL: server.EurekaURL(), Release: release})
		}
	}
	for i, f := range faults {
		service := fmt.Sprint("service-", i)
		victim := harness.NewBackend(b, "victim")
		strike, end := f.start(victim)
		backends := []*harness.Backend{victim, harness.NewBackend(b, "a").Serve(readsBody), harness.NewBackend(b, "b").Serve(readsBody)}
		for _, backend := range backends {
			server.Eureka().Register(harness.Instance{App: service, Addr: backend.Addr})
		}
		istio := b.startIstioDefaults(backends)
		balancers := []*balancer{{request: sidecar.Request(service, "/")}, {name: "Istio's defaults", request: istio.Request(service, "/")}}
		for name, spring := range springs {
			if f.bodyMiB == 0 {
				balancers = append(balancers, &balancer{name: name, request: spring.Call(programs.Feign, service, "/")})
			}
		}
		for _, each := range balancers {
			b.reachAll(each.request, backends)
		}
		strike()
		b.callThroughAll(balancers, f.bodyMiB)
		end()
		istio.Kill()
		b.add(faultLines(f.name, balancers[0], balancers[1:])...)
	}
}

func (b *bench) startIstioDefaults(backends []*harness.Backend) *harness.Envoy {
	var endpoints []any
	for _, backend := range backends {
		endpoint := harness.Object{}
		socket := harness.Dig(endpoint, "endpoint", "address", "socket_address")
		socket["address"], socket["port_value"] = harness.SplitAddr(b, backend.Addr)
		endpoints = append(endpoints, endpoint)
	}
	return harness.StartEnvoy(b, harness.EnvoyOptions{Bootstrap: istioDefaults, Edit: func(bootstrap harness.Object) {
		harness.Dig(bootstrap, "static_resources", "clusters", 0, "load_assignment", "endpoints", 0)["lb_endpoints"] = endpoints
	}})
}

// reachAll waits until a balancer knows every backend, and leaves it with a connection to each.
func (b *bench) reachAll(request harness.Request, backends []*harness.Backend) {
	harness.Eventually(b, func() error {
		start := time.Now()
		calls := request.Repeat(30)
		for _, backend := range backends {
			if received := backend.Received(); len(received) == 0 || received[len(received)-1].At.Before(start) {
				return fmt.Errorf("%s has not reached %s", request.URL, backend.Name)
			}
		}
		return calls.OK()
	})
}

func (b *bench) callThroughAll(balancers []*balancer, bodyMiB int) {
	var callers sync.WaitGroup
	for _, each := range balancers {
		request := each.request.GivingUpAfter(giveUp)
		request.Method = http.MethodGet
		if bodyMiB > 0 {
			request.Method, request.Body = http.MethodPost, strings.Repeat("x", bodyMiB<<20)
		}
		callers.Go(func() { each.bad = float64(len(request.Pace(30, b.count(600)).FailedOrSlow(slowCall))) })
	}
	callers.Wait()
}

// faultLines sets the target against the best of the others, unless that one had no bad call.
func faultLines(name string, ours *balancer, others []*balancer) (lines []report.Line) {
	slices.SortFunc(others, func(a, b *balancer) int { return cmp.Or(cmp.Compare(a.bad, b.bad), cmp.Compare(a.name, b.name)) })
	for _, other := range others {
		lines = append(lines, report.Line{Work: name, Unit: report.Calls, Ours: report.Series{ours.bad}, Peer: other.name, Theirs: report.Series{other.bad}})
	}
	lines[0].Times = 5
	return lines
}
