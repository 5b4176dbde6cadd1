// Command demo starts Rollcall, Envoy and three backends, sends requests, freezes
// one backend, kills another, deploys a bad version, and shows what callers notice.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	service   = "orders"
	heartbeat = time.Second
	lease     = 5 * time.Second
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	d := &demo{screen: newScreen()}
	for _, step := range []func(context.Context){d.start, d.register, d.send, d.freeze, d.kill, d.evict, d.deployBadVersion, d.conclude} {
		if ctx.Err() == nil {
			step(ctx)
		}
	}
	d.Close()
	fmt.Println("\nEverything is stopped and cleaned up.")
	if d.Failed() {
		os.Exit(1)
	}
}

// instance is one backend of the service.
type instance struct {
	*harness.Backend
	process *harness.Process
	lease   *harness.Lease
}

type demo struct {
	harness.Session
	screen screen

	server    *harness.Server
	envoy     *harness.Envoy
	instances []instance
	load      *harness.Load
	shown     int // requests already in a row

	held                      int // requests that waited for the frozen backend
	killed, deadline, evicted time.Time
	calls                     harness.Calls // all that were sent before the deploy
	rolledBack                string
}

func (d *demo) victim() instance { return d.instances[1] }

func (d *demo) start(context.Context) {
	d.screen.heading("1. Start Rollcall and an Envoy sidecar")
	d.server = harness.NewServer(d).WriteConfig(config).Start()
	d.screen.item("Rollcall", "Eureka at %s, xDS at %s", d.server.EurekaURL(), d.server.XDSAddr)
	d.envoy = harness.StartEnvoy(d, harness.EnvoyOptions{XDS: []string{d.server.XDSAddr}})
	d.screen.item("Envoy", "listening at %s, from envoy-configs/sidecar.yaml", d.envoy.Addr)
	reply := d.envoy.Get(service, "/")
	d.screen.item("", "a request for %q gets: %d %s", service, reply.Status, reply.Body)
}

func (d *demo) register(context.Context) {
	d.screen.heading(fmt.Sprintf("2. Three backends register over the Eureka API (heartbeat %v, lease %v)", heartbeat, lease))
	var addrs []string
	for i := range 3 {
		backend := harness.NewBackend(d, fmt.Sprintf("%s-%d", service, i+1))
		process := backend.Spawn()
		start := time.Now()
		registered := d.server.Eureka().Register(versioned(backend.Addr, "v1"))
		addrs = append(addrs, backend.Addr)
		d.envoy.WaitHosts(service, addrs...)
		d.screen.item(backend.Name, "%s, in Envoy after %v", backend.Addr, since(start, time.Now()))
		d.instances = append(d.instances, instance{backend, process, registered})
	}
	d.envoy.WaitRoute(service)
}

func (d *demo) send(ctx context.Context) {
	d.screen.heading(fmt.Sprintf("3. GETs and POSTs flow through Envoy with Host: %s (a row a second)", service))
	d.screen.columns(d.names())
	d.load = harness.StartLoad(d, d.envoy.Request(service, "/"))
	d.showRows(ctx, 3)
}

func (d *demo) freeze(ctx context.Context) {
	frozen := d.instances[2]
	d.screen.heading(fmt.Sprintf("4. kill -STOP %s: it accepts connections and its heartbeats go on, but Envoy sees it hang", frozen.Name))
	frozen.process.Freeze()
	d.showRows(ctx, 3)
	frozen.process.Resume()
	d.screen.item("", "kill -CONT %s: it answers what it was holding, and gets its share again", frozen.Name)
	d.showRows(ctx, 2)
	d.held = len(d.load.Calls().FailedOrSlow(time.Second))
}

func (d *demo) kill(ctx context.Context) {
	victim := d.victim()
	d.screen.heading(fmt.Sprintf("5. kill -9 %s: it stays registered, but Envoy retries and steers around it", victim.Name))
	d.killed = victim.process.Kill()
	d.deadline, _ = victim.lease.Pause()
	d.showRows(ctx, int(time.Until(d.deadline).Seconds()))
}

func (d *demo) evict(ctx context.Context) {
	d.envoy.WaitHosts(service, d.instances[0].Addr, d.instances[2].Addr)
	d.evicted = time.Now()
	d.shown = len(d.load.Calls()) // so that each row is still one second
	d.screen.heading(fmt.Sprintf("6. Its lease ends: Rollcall evicts %s and pushes the change", d.victim().Name))
	d.showRows(ctx, 2)
}

func (d *demo) conclude(context.Context) {
	calls := d.calls
	d.screen.heading("Result")
	d.screen.item("Requests", "%d sent, %d failed", len(calls), len(calls.Failed()))
	if after := calls.Since(d.killed); after.OK() != nil {
		d.screen.item("", "after the kill, %v", after.OK())
	} else if calls.OK() != nil {
		d.screen.item("", "those were in progress at the kill, and Envoy repeats nothing that may have run")
	}
	d.screen.item("Freeze", "%d of them waited for %s while it was frozen", d.held, d.instances[2].Name)
	d.screen.item("Eviction", "%s left Envoy %v after the kill, %v after its lease ended",
		d.victim().Name, since(d.killed, d.evicted), since(d.deadline, d.evicted))
	d.screen.item("Rollout", "%s", d.rolledBack)
}

func (d *demo) showRows(ctx context.Context, seconds int) {
	for range seconds {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		calls := d.load.Calls()[d.shown:]
		d.shown += len(calls)
		clusters, err := d.envoy.Clusters()
		harness.Must(d, err)
		d.screen.row(d.names(), calls, len(clusters[service]))
	}
}

func (d *demo) names() []string {
	var names []string
	for _, instance := range d.instances {
		names = append(names, instance.Name)
	}
	return names
}

func since(from, to time.Time) time.Duration { return to.Sub(from).Round(time.Millisecond) }
